package control

import (
	"crypto/tls"
	"os"
)

// followClientCertificate makes config read the client certificate's files for each
// connection, since the certificate may be renewed while a worker runs.
func followClientCertificate(config *tls.Config) {
	certFile := os.Getenv("TEMPORAL_TLS_CLIENT_CERT_PATH")
	keyFile := os.Getenv("TEMPORAL_TLS_CLIENT_KEY_PATH")
	if config == nil || len(config.Certificates) == 0 || certFile == "" {
		return
	}
	first := config.Certificates[0]
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		current, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			current = first // the two files may be half replaced
		}
		return &current, nil
	}
}
