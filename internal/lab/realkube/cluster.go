// Package realkube starts etcd and kube-apiserver on loopback for a test. There is no
// node, so pods are admitted and stored but never run. Start with [Start].
package realkube

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"example.com/muster/internal/lab/needs"
)

// Cluster is a control plane that ends with its test. Its methods fail that
// test, so they must be called from the test's goroutine.
type Cluster struct {
	// URL is the API server's, and also the issuer of its tokens.
	URL string
	// CA is the PEM that verifies the API server.
	CA string
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string

	t          testing.TB
	dir        string
	adminToken string
	client     *http.Client
	server     *daemon
}

// Start returns once the API server is ready. It skips the test if etcd or
// kube-apiserver is not on PATH.
func Start(t testing.TB) *Cluster {
	t.Helper()
	etcd := needs.Program(t, "etcd")
	apiServer := needs.Program(t, "kube-apiserver")
	c := &Cluster{t: t, dir: t.TempDir(), adminToken: rand.Text()}
	c.write("tokens.csv", c.adminToken+",admin,1,system:masters\n")
	c.write("signing.key", c.newSigningKey())
	c.startAPIServer(apiServer, c.startEtcd(etcd))
	c.Kubeconfig = c.write("kubeconfig", fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: admin, user: {token: %q}}]
`, c.URL, c.CAFile(), c.adminToken))
	return c
}

// CAFile is the path of CA.
func (c *Cluster) CAFile() string { return filepath.Join(c.dir, "certs", "apiserver.crt") }

// Log is what the API server has logged so far.
func (c *Cluster) Log() string { return c.server.log() }

// StartControllers makes Deployments and Jobs create their pods, and namespaces
// their default service account. It needs kube-controller-manager.
func (c *Cluster) StartControllers() {
	c.t.Helper()
	c.spawn(needs.Program(c.t, "kube-controller-manager"), "--kubeconfig="+c.Kubeconfig,
		"--leader-elect=false", "--secure-port=0", "--controllers=deployment,replicaset,job,serviceaccount")
}

func (c *Cluster) startEtcd(program string) (url string) {
	c.t.Helper()
	c.onFreePorts(func() *daemon {
		url = "http://127.0.0.1:" + c.freePort()
		peer := "http://127.0.0.1:" + c.freePort()
		return c.spawn(program, "--data-dir="+c.t.TempDir(), "--listen-client-urls="+url, "--advertise-client-urls="+url,
			"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	}, func() error {
		reply, err := (&http.Client{Timeout: 5 * time.Second}).Get(url + "/health")
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return errors.New(reply.Status)
		}
		return nil
	})
	return url
}

func (c *Cluster) startAPIServer(program, etcdURL string) {
	c.t.Helper()
	c.server = c.onFreePorts(func() *daemon {
		port := c.freePort()
		c.URL = "https://127.0.0.1:" + port
		return c.spawn(program, "--etcd-servers="+etcdURL, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
			"--secure-port="+port, "--cert-dir=certs", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
			"--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-account-issuer="+c.URL,
			"--service-account-key-file=signing.key", "--service-account-signing-key-file=signing.key")
	}, func() error {
		if err := c.trustServer(); err != nil {
			return err
		}
		_, err := c.Try(http.MethodGet, "/readyz", nil, nil)
		return err
	})
}

// trustServer reads the certificate that the API server makes as it starts.
func (c *Cluster) trustServer() error {
	ca, err := os.ReadFile(c.CAFile())
	if err != nil || string(ca) == c.CA && c.client != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	c.CA = string(ca)
	c.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	return nil
}

func (c *Cluster) newSigningKey() string {
	c.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	c.must(err)
	der, err := x509.MarshalECPrivateKey(key)
	c.must(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}

func (c *Cluster) write(name, text string) (path string) {
	c.t.Helper()
	path = filepath.Join(c.dir, name)
	c.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}
