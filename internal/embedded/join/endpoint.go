package join

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"
)

// EndpointFile is where in a state folder its owner publishes an Endpoint.
const EndpointFile = "server.json"

// Format is that of the state folders that this release writes.
const Format = 2

const (
	serverName = "localhost"
	// maxEndpointSize is far more than an endpoint takes.
	maxEndpointSize = 64 << 10
)

// Endpoint is what an owner publishes so that others can join it. The server
// and its clients all present the one certificate, and trust no other.
type Endpoint struct {
	Format int    `json:"format"`
	Folder string `json:"folder"`
	PID    int    `json:"pid"`
	// Address had another name in format 1, whose chatops checks no format, and so
	// cannot connect to a later owner.
	Address     string `json:"frontend"`
	Certificate []byte `json:"certificate"` // DER
	Key         []byte `json:"key"`         // DER
}

// NewEndpoint makes credentials that are good for as long as one server runs.
// They end with it rather than on a date, so that neither a long-lived owner
// nor a step of the clock can lock everyone out.
func NewEndpoint(folderID string) (*Endpoint, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make the server's key: %w", err)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Muster embedded Temporal"},
		DNSNames:              []string{serverName},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), // "no expiry" in RFC 5280
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("make the server's certificate: %w", err)
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encode the server's key: %w", err)
	}
	return &Endpoint{
		Format:      Format,
		Folder:      folderID,
		PID:         os.Getpid(),
		Certificate: certDER,
		Key:         keyDER,
	}, nil
}

// TLSConfig serves both ends of a connection.
func (e *Endpoint) TLSConfig() (*tls.Config, error) {
	cert, err := x509.ParseCertificate(e.Certificate)
	if err != nil {
		return nil, fmt.Errorf("the certificate in %s: %w", EndpointFile, err)
	}
	key, err := x509.ParseECPrivateKey(e.Key)
	if err != nil {
		return nil, fmt.Errorf("the key in %s: %w", EndpointFile, err)
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(cert)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		NextProtos:   []string{"h2"},
		Certificates: []tls.Certificate{{Certificate: [][]byte{e.Certificate}, PrivateKey: key, Leaf: cert}},
		ServerName:   serverName,
		RootCAs:      trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    trusted,
	}, nil
}

// ReadEndpoint returns what the last owner of the folder published.
func ReadEndpoint(folder *os.Root) (*Endpoint, error) {
	file, err := folder.Open(EndpointFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var e Endpoint
	if err := json.NewDecoder(io.LimitReader(file, maxEndpointSize)).Decode(&e); err != nil {
		return nil, fmt.Errorf("%s: %w", EndpointFile, err)
	}
	return &e, nil
}
