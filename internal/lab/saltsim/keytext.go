package saltsim

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"example.com/muster/internal/lab/minionkey"
)

// NewPublicKey returns a new, well-formed RSA-2048 public key as PEM. It is cheap,
// because no private key is generated.
func NewPublicKey() string {
	modulus := make([]byte, 256)
	rand.Read(modulus)
	modulus[0] |= 0x80
	modulus[len(modulus)-1] |= 1
	return minionkey.EncodePublic(&rsa.PublicKey{N: new(big.Int).SetBytes(modulus), E: 65537})
}

// cleanKey normalizes a key as the master does before it compares two: it trims white
// space and unifies line endings. A BOM or another line width makes a different key.
func cleanKey(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimSpace(text))
}

// keyBody returns the lines between BEGIN and END, which Salt's classic fingerprint
// covers.
func keyBody(text string) string {
	lines := slices.DeleteFunc(strings.SplitAfter(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(lines) < 2 {
		return ""
	}
	return strings.ReplaceAll(strings.Join(lines[1:len(lines)-1], ""), "\r\n", "\n")
}

func digest(hashType, text string) string {
	hash := sha256.New()
	if hashType == "md5" {
		hash = md5.New()
	}
	hash.Write([]byte(text))
	return strings.ReplaceAll(fmt.Sprintf("% x", hash.Sum(nil)), " ", ":")
}
