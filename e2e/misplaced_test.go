package e2e

import (
	"strings"
	"testing"

	"example.com/muster/internal/lab"
)

func TestAKeyInPlaceOfItsPathIsNeverPrinted(t *testing.T) {
	s := newSite(t, lab.Options{})
	// The site fails the test if any command prints "lab-secret".
	const key = "-----BEGIN PRIVATE KEY-----\nlab-secret\n-----END PRIVATE KEY"
	const temporal = "TEMPORAL_ADDRESS=127.0.0.1:1"
	for variable, others := range map[string][]string{
		"TEMPORAL_TLS_SERVER_CA_CERT_PATH": {temporal},
		"TEMPORAL_TLS_CLIENT_KEY_PATH":     {temporal, "TEMPORAL_TLS_CLIENT_CERT_PATH=" + s.write("client.pem", "x")},
		"OTEL_EXPORTER_OTLP_CERTIFICATE":   {"OTEL_EXPORTER_OTLP_ENDPOINT=https://127.0.0.1:1"},
	} {
		s.env = append([]string{variable + "=" + key}, others...)
		list := s.start("list")
		<-list.ended
		contains(t, list.output(), "not shown")
	}

	s.env = nil
	oneLine := strings.ReplaceAll(key, "\n", " ")
	for _, setting := range []string{"key_filename", "known_hosts_file", "sshkeys", "ssh_host"} {
		s.up(s.profile(cloudImage, setting+": '"+oneLine+"'"), "web").exits(2).says("custom.conf:3: " + setting + " must")
	}
}
