package tlsconfig_test

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/muster/internal/tlsconfig"
	"example.com/muster/machine"
)

func write(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestVerification(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	caFile := write(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for name, c := range map[string]struct {
		settings   machine.TLS
		serverName string
		trusted    bool
	}{
		"system roots":          {},
		"CA file":               {machine.TLS{CAFile: caFile}, "", true},
		"CA file, another name": {machine.TLS{CAFile: caFile}, "other.invalid", false},
		"insecure":              {machine.TLS{Insecure: true, CAFile: "unread"}, "", true},
	} {
		config, err := tlsconfig.Client(c.settings)
		if err != nil {
			t.Fatal(err)
		}
		config.ServerName = c.serverName
		connection, err := tls.Dial("tcp", server.Listener.Addr().String(), config)
		if err == nil {
			connection.Close()
		}
		if (err == nil) != c.trusted || tlsconfig.Untrusted(err) == c.trusted {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if tlsconfig.Untrusted(io.EOF) {
		t.Error("a lost connection counts as an untrusted certificate")
	}
}

func TestUnusableCAFile(t *testing.T) {
	for _, path := range []string{filepath.Join(t.TempDir(), "missing"), write(t, []byte("not PEM"))} {
		if _, err := tlsconfig.Client(machine.TLS{CAFile: path}); machine.CodeOf(err) != machine.TLSFailed {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestPEMInPlaceOfItsPathIsNotQuoted(t *testing.T) {
	_, err := tlsconfig.Client(machine.TLS{CAFile: "-----BEGIN PRIVATE KEY----- hunter2 -----END PRIVATE KEY-----"})
	if machine.CodeOf(err) != machine.TLSFailed || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want tls-failed without the value", err)
	}
}
