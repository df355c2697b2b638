//go:build windows

package main

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// keyPair holds minion.pem and minion.pub, which may not match.
type keyPair struct {
	private *rsa.PrivateKey
	public  string
}

// loadKeys makes a new pair, over any minion.pub, if there is no minion.pem.
func loadKeys(folder string) (keyPair, error) {
	privatePath := filepath.Join(folder, "minion.pem")
	publicPath := filepath.Join(folder, "minion.pub")
	if !exists(privatePath) {
		if err := generateKeys(privatePath, publicPath); err != nil {
			return keyPair{}, err
		}
	}
	text, err := os.ReadFile(privatePath)
	if err != nil {
		return keyPair{}, fmt.Errorf("PermissionError: %w", err)
	}
	private, err := parsePrivate(text)
	if err != nil {
		return keyPair{}, fmt.Errorf("ValueError: RSA key format is not supported: %s: %w", privatePath, err)
	}
	public, err := os.ReadFile(publicPath)
	if err != nil {
		return keyPair{}, fmt.Errorf("FileNotFoundError: %w", err)
	}
	return keyPair{private, string(public)}, nil
}

func generateKeys(privatePath, publicPath string) error {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	if err != nil {
		return err
	}
	if err := writeFile(publicPath, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})); err != nil {
		return err
	}
	return writeFile(privatePath, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
}

func parsePrivate(text []byte) (*rsa.PrivateKey, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("not PEM")
	}
	if block.Type == "RSA PRIVATE KEY" {
		return x509.ParsePKCS1PrivateKey(block.Bytes)
	}
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if key, ok := parsed.(*rsa.PrivateKey); ok {
		return key, nil
	}
	return nil, errors.Join(errors.New("not an RSA key"), err)
}

// matched proves with a signature that the private key belongs to the public one.
func (k keyPair) matched() bool {
	block, _ := pem.Decode([]byte(strings.TrimPrefix(k.public, "\ufeff")))
	if block == nil {
		return false
	}
	parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
	public, ok := parsed.(*rsa.PublicKey)
	if !ok {
		return false
	}
	challenge := sha256.Sum256([]byte(rand.Text()))
	signature, err := rsa.SignPKCS1v15(nil, k.private, crypto.SHA256, challenge[:])
	return err == nil && rsa.VerifyPKCS1v15(public, crypto.SHA256, challenge[:], signature) == nil
}
