// Package realvault starts a real Vault on loopback for a test, in memory and behind TLS.
// Start with [Start].
package realvault

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/vault/api"

	"example.com/muster/internal/lab/needs"
)

// RootToken may do anything.
const RootToken = "lab-secret-root"

// Reader is the policy that may read everything below secret/muster/.
const Reader = "muster"

// startTimeout is generous, because these tests do not measure speed.
const startTimeout = 5 * time.Minute

// Vault has KV version 2 at secret/, and ends with its test. Its methods fail that
// test, so they must be called from the test's goroutine.
type Vault struct {
	// URL is https://127.0.0.1:PORT, and CAFile verifies it.
	URL, CAFile string
	// Root is logged in with RootToken.
	Root *api.Client

	t         testing.TB
	dir       string
	unsealKey string
}

// Start returns once Vault is unsealed. It skips the test if vault is not on PATH.
func Start(t testing.TB) *Vault {
	t.Helper()
	program := needs.Program(t, "vault")
	v := &Vault{t: t}
	// Another process may take a port first.
	for output, up := v.start(program); !up; output, up = v.start(program) {
		if !strings.Contains(output, "address already in use") {
			t.Fatalf("vault does not start:\n%s", output)
		}
	}
	config := api.DefaultConfig()
	config.Address = v.URL
	v.must(config.ConfigureTLS(&api.TLSConfig{CACert: v.CAFile}))
	var err error
	v.Root, err = api.NewClient(config)
	v.must(err)
	v.Root.SetToken(RootToken)
	v.Root.ClearNamespace()
	v.Write("sys/policies/acl/"+Reader, map[string]any{"policy": `path "secret/data/muster/*" { capabilities = ["read"] }`})
	v.awaitEngine()
	return v
}

func (v *Vault) start(program string) (output string, up bool) {
	v.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	v.must(err)
	address := listener.Addr().String()
	v.must(listener.Close())
	v.dir = v.t.TempDir()
	v.URL = "https://" + address
	v.CAFile = filepath.Join(v.dir, "vault-ca.pem")
	log, err := os.Create(filepath.Join(v.dir, "log"))
	v.must(err)
	defer log.Close()

	command := exec.Command(program, "server", "-dev-tls", "-dev-tls-cert-dir="+v.dir, "-dev-no-store-token",
		"-dev-root-token-id="+RootToken, "-dev-listen-address="+address)
	command.Dir = v.dir
	command.Stdout = log
	command.Stderr = log
	command.Env = []string{"HOME=" + v.dir}
	v.must(command.Start())
	ended := make(chan struct{})
	go func() {
		_ = command.Wait() // the log says why it ended
		close(ended)
	}()
	v.t.Cleanup(func() {
		_ = command.Process.Kill() // it may have ended already
		<-ended
	})
	unsealKey := regexp.MustCompile(`Unseal Key: (\S+)\s`)
	for deadline, running := time.Now().Add(startTimeout), true; running && time.Now().Before(deadline); {
		select {
		case <-ended:
			running = false
		case <-time.After(50 * time.Millisecond):
		}
		text, err := os.ReadFile(log.Name())
		v.must(err)
		output = string(text)
		if key := unsealKey.FindStringSubmatch(output); key != nil && running {
			v.unsealKey = key[1]
			return output, true
		}
	}
	return output, false
}

// awaitEngine waits until the KV engine accepts requests, which a new one refuses at
// first.
func (v *Vault) awaitEngine() {
	v.t.Helper()
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(50 * time.Millisecond) {
		_, err := v.Root.Logical().Read("secret/config")
		if err == nil || time.Now().After(deadline) {
			v.must(err)
			return
		}
	}
}

// Write calls the API as root, and returns the answer, which may be nil.
func (v *Vault) Write(path string, data map[string]any) *api.Secret {
	v.t.Helper()
	answer, err := v.Root.Logical().Write(path, data)
	v.must(err)
	return answer
}

// Put replaces the secret that sdb://PROFILE/secret/PATH/FIELD reads.
func (v *Vault) Put(path string, fields map[string]any) {
	v.t.Helper()
	v.Write("secret/data/"+path, map[string]any{"data": fields})
}

// Token returns a token with the policy Reader.
func (v *Vault) Token() string {
	v.t.Helper()
	return v.Write("auth/token/create", map[string]any{"policies": []string{Reader}}).Auth.ClientToken
}

// AppRole enables that login, with the role "muster" and the policy Reader, and
// returns its credentials. Call it once.
func (v *Vault) AppRole() (roleID, secretID string) {
	v.t.Helper()
	v.Write("sys/auth/approle", map[string]any{"type": "approle"})
	v.Write("auth/approle/role/muster", map[string]any{"token_policies": Reader, "token_ttl": "1h"})
	role, err := v.Root.Logical().Read("auth/approle/role/muster/role-id")
	v.must(err)
	return fmt.Sprint(role.Data["role_id"]), fmt.Sprint(v.Write("auth/approle/role/muster/secret-id", nil).Data["secret_id"])
}

// Cluster says how Vault reaches a Kubernetes API server, and which service account may
// log in.
type Cluster struct {
	URL, CA, ReviewerToken    string
	Namespace, ServiceAccount string
}

// Kubernetes enables that login, with the role "muster", the audience "vault" and
// the policy Reader. Call it once.
func (v *Vault) Kubernetes(c Cluster) {
	v.t.Helper()
	v.Write("sys/auth/kubernetes", map[string]any{"type": "kubernetes"})
	v.Write("auth/kubernetes/config", map[string]any{
		"kubernetes_host": c.URL, "kubernetes_ca_cert": c.CA, "token_reviewer_jwt": c.ReviewerToken, "disable_local_ca_jwt": true,
	})
	v.Write("auth/kubernetes/role/muster", map[string]any{
		"bound_service_account_names": c.ServiceAccount, "bound_service_account_namespaces": c.Namespace,
		"audience": "vault", "token_policies": Reader,
	})
}

// Config returns a file for cloud.conf.d that defines the sdb profile "vault", with the
// given auth settings.
func (v *Vault) Config(auth map[string]string) string {
	v.t.Helper()
	login, err := json.Marshal(auth)
	v.must(err)
	return fmt.Sprintf("vault:\n  driver: vault\n  server: {url: %q, verify: %q}\n  auth: %s\n", v.URL, v.CAFile, login)
}

// Seal makes Vault answer 503 until Unseal.
func (v *Vault) Seal() {
	v.t.Helper()
	v.must(v.Root.Sys().Seal())
}

// Unseal returns once secrets can be read again.
func (v *Vault) Unseal() {
	v.t.Helper()
	_, err := v.Root.Sys().Unseal(v.unsealKey)
	v.must(err)
	v.awaitEngine()
}

func (v *Vault) must(err error) {
	v.t.Helper()
	if err != nil {
		v.t.Fatal(err)
	}
}
