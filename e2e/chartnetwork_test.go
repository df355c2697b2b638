package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/winrmsim"
)

// Fixed ports are safe, because the test has its own network namespace.
const (
	temporalPodAddress   = "127.10.0.7"
	plainTemporalAddress = "127.0.0.1:7000"
)

// inOwnNetwork runs the test again in new network and process namespaces, with
// nothing but loopback, and reports whether this is that run.
func inOwnNetwork(t *testing.T) bool {
	t.Helper()
	const variable = "MUSTER_E2E_BUILT_FOR_OWN_NETWORK"
	if dir := os.Getenv(variable); dir != "" {
		binaries = func() (string, error) { return dir, nil }
		// Pods are not root, and must be able to read what the test gives them.
		syscall.Umask(0o022)
		launch(t, "ip", nil, "link", "set", "lo", "up").exits(0)
		return true
	}
	for _, program := range []string{"helm", "etcd", "kube-apiserver", "kube-controller-manager", "vault", "temporal", "nft", "ip", "unshare"} {
		needs.Program(t, program)
	}
	if os.Geteuid() != 0 {
		needs.Skip(t, "only root can run pods as other users")
	}
	t.Parallel()
	_, err := chatopsBinary()
	must(t, err)
	command := exec.Command("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc",
		os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=20m")
	command.Env = append(os.Environ(), variable+"="+filepath.Dir(binary(t, "starter")))
	output, err := command.CombinedOutput()
	t.Logf("%s", output)
	must(t, err)
	contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

// startTemporalBehindMutualTLS returns the files of a Secret that lets a client in.
func startTemporalBehindMutualTLS(t *testing.T, namespaces ...string) map[string]string {
	t.Helper()
	args := []string{"server", "start-dev", "--headless", "--ip=127.0.0.1", "--port=7000", "--dynamic-config-value=frontend.enableServerVersionCheck=false"}
	for _, namespace := range namespaces {
		args = append(args, "--namespace="+namespace)
	}
	launch(t, needs.Program(t, "temporal"), nil, args...).untilItSays("Server:")

	server, err := winrmsim.SelfSigned(netip.MustParseAddr(temporalPodAddress))
	must(t, err)
	client, err := winrmsim.SelfSigned(netip.IPv6Loopback())
	must(t, err)
	listener, err := tls.Listen("tcp", temporalPodAddress+":7233", &tls.Config{
		Certificates: []tls.Certificate{server}, NextProtos: []string{"h2"}, ClientAuth: tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].Raw, client.Certificate[0]) {
				return errors.New("an unknown client")
			}
			return nil
		},
	})
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for outer, err := listener.Accept(); err == nil; outer, err = listener.Accept() {
			go relayToTemporal(outer)
		}
	}()

	key, err := x509.MarshalPKCS8PrivateKey(client.PrivateKey)
	must(t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return map[string]string{
		"ca.crt": encode("CERTIFICATE", server.Certificate[0]), "tls.crt": encode("CERTIFICATE", client.Certificate[0]), "tls.key": encode("PRIVATE KEY", key),
	}
}

// relayToTemporal forwards a connection. It ignores errors, which the client sees anyway.
func relayToTemporal(outer net.Conn) {
	defer outer.Close()
	inner, err := net.Dial("tcp", plainTemporalAddress)
	if err != nil {
		return
	}
	go func() {
		defer inner.Close()
		_, _ = io.Copy(inner, outer)
	}()
	_, _ = io.Copy(outer, inner)
}
