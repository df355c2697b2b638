// Package tlsconfig turns a machine.TLS setting into a client configuration.
package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"

	"example.com/muster/internal/redact"
	"example.com/muster/machine"
)

// Client returns the configuration for connecting under settings.
func Client(settings machine.TLS) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: settings.Insecure}
	if settings.Insecure || settings.CAFile == "" {
		return config, nil
	}
	pem, err := os.ReadFile(settings.CAFile)
	if err != nil {
		return nil, machine.Fail(machine.TLSFailed, "the CA file cannot be read: %v", redact.PathError(err)).
			WithRemedy("Correct the path, or make the file readable to the worker.")
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, machine.Fail(machine.TLSFailed, "the CA file %s holds no PEM certificate", settings.CAFile).
			WithRemedy("Export the CA's certificate as PEM (base64).")
	}
	return config, nil
}

// Untrusted reports whether err means that the server's certificate was refused.
func Untrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}
