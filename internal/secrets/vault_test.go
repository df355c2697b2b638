package secrets_test

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/muster/internal/lab/realvault"
)

const stored = "sdb://vault/secret/muster/pve/password"

func startVault(t *testing.T) *realvault.Vault {
	t.Parallel()
	vault := realvault.Start(t)
	vault.Put("muster/pve", map[string]any{"password": "hunter2", "blank": "", "pin": 1234})
	return vault
}

// comesTo is gives, once the outcome starts so: an answer is shared for a moment.
func (f folder) comesTo(address, want string) {
	f.t.Helper()
	start, _, _ := strings.Cut(want, " … ")
	for deadline := time.Now().Add(time.Minute); !strings.HasPrefix(f.outcome(address), start) && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
	f.gives(address, want)
}

// tap stands before Vault, and counts the requests by namespace and path.
type tap struct {
	url string

	mu   sync.Mutex
	seen map[string]int
}

func newTap(t *testing.T, vault *realvault.Vault) *tap {
	target, err := url.Parse(vault.URL)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = vault.Root.CloneConfig().HttpClient.Transport
	tp := &tap{seen: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tp.mu.Lock()
		tp.seen[r.Header.Get("X-Vault-Namespace")+r.URL.Path]++
		tp.mu.Unlock()
		r.Header.Del("X-Vault-Namespace") // only Vault Enterprise has any
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	tp.url = server.URL
	return tp
}

func (tp *tap) count(request string) int {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	return tp.seen[request]
}

func TestTeamVaultSaysWhyItHasNoValue(t *testing.T) {
	vault := startVault(t)
	vault.Write("sys/mounts/team/old", map[string]any{"type": "kv", "options": map[string]string{"version": "1"}})
	vault.Write("team/old/pve", map[string]any{"password": "first"})
	vault.Write("sys/policies/acl/old", map[string]any{"policy": `path "team/old/*" { capabilities = ["read"] }`})
	vault.Put("other", map[string]any{"password": "hunter2"})
	for _, fate := range []string{"delete", "destroy"} {
		vault.Put("muster/"+fate, map[string]any{"password": "hunter2"})
		vault.Write("secret/"+fate+"/muster/"+fate, map[string]any{"versions": []int{1}})
	}
	token := vault.Write("auth/token/create", map[string]any{"policies": []string{realvault.Reader, "old"}}).Auth.ClientToken
	f := newFolder(t, vault.Config(map[string]string{"token": token}))
	for address, want := range map[string]string{
		"secret/muster/pve/password":      "<hunter2>",
		"secret/muster/pve?password":      "<hunter2>",
		"secret/data/muster/pve?password": "<hunter2>",
		"secret/muster/pve?pin":           "<1234>",
		"team/old/pve/password":           "<first>",
		"secret/muster/pve/pasword":       `final secret-missing … did you mean "password"?`,
		"secret/muster/pve/blank":         "final secret-missing … is empty",
		"secret/muster/pve":               "final secret-missing … is not text",
		"secret/muster/none/password":     "final secret-missing … has no secret at secret/muster/none",
		"team/old/none?password":          "final secret-missing … has no secret at team/old/none",
		"secret/muster/delete/password":   "final secret-missing … was deleted at … undelete -versions=1",
		"secret/muster/destroy/password":  "final secret-missing … is destroyed",
		"secret/other/password":           "final permission-denied … may read secret/other",
		"nowhere/x/password":              "final permission-denied … no such mount",
		"secret/../sys/x?password":        "is neither sdb://",
	} {
		f.gives("sdb://vault/"+address, want)
	}

	vault.Put("muster/pve", map[string]any{"password": "rotated"})
	f.comesTo(stored, "<rotated>")
	vault.Seal()
	f.comesTo(stored, "outage vault-unavailable … is sealed")
	vault.Unseal()
	f.comesTo(stored, "<rotated>")
	vault.Write("auth/token/revoke", map[string]any{"token": token})
	f.comesTo(stored, "final vault-login-failed … invalid token … has expired or was revoked")

	f.put("cloud", fmt.Sprintf("vault: {driver: vault, url: %q, auth: {token_file: %q}}", vault.URL, f.put("token", vault.Token())))
	f.gives(stored, "final tls-failed … vault.server.verify")
	f.put("cloud", fmt.Sprintf("vault: {driver: vault, url: %q, verify: False, auth: {token_file: token}}", vault.URL))
	f.gives(stored, "<rotated>")
	f.put("cloud", "vault: {driver: vault, url: 'http://vault.example.com', auth: {token: x}}")
	f.gives(stored, "final … plain http")
	f.put("cloud", fmt.Sprintf("vault: {driver: vault, url: %q, auth: {token: %q}}", vault.URL, stored))
	f.gives(stored, "final … cannot be kept in Vault itself")
}

func TestTeamVaultLoginIsSharedRenewedAndRepeated(t *testing.T) {
	const login, read = "team/v1/auth/approle/login", "team/v1/secret/data/muster/pve"
	vault := startVault(t)
	tp := newTap(t, vault)
	roleID, secretID := vault.AppRole()
	f := newFolder(t, "")
	f.put("cloud", fmt.Sprintf("vault:\n  driver: vault\n  server: {url: 'secret-file:%s', namespace: team}\n  auth: {method: approle, role_id: %s, secret_id: 'secret-file:%s'}",
		f.put("address", tp.url), roleID, f.put("id", "hunter2")))
	for range 20 {
		f.gives(stored, "final vault-login-failed … invalid role or secret ID")
	}
	if refused := tp.count(login); refused > 3 {
		t.Errorf("%d refused logins come close to locking the role", refused)
	}
	f.put("id", secretID)
	f.comesTo(stored, "<hunter2>")

	ref := f.password(stored)
	began := time.Now()
	logins := tp.count(login)
	reads := tp.count(read)
	var fleet sync.WaitGroup
	for range 5000 {
		fleet.Go(func() {
			if value, err := f.Resolve(t.Context(), ref); value != "hunter2" {
				t.Error(err)
			}
		})
	}
	fleet.Wait()
	reads = tp.count(read) - reads
	if reads > 1+int(time.Since(began)/time.Second) || tp.count(login) != logins {
		t.Errorf("5,000 lookups in %s made %d reads and %d logins", time.Since(began), reads, tp.count(login)-logins)
	}

	vault.Write("auth/approle/role/muster", map[string]any{"token_ttl": "6s"})
	vault.Write("sys/leases/revoke-prefix/auth/approle/login", map[string]any{"sync": true})
	vault.Put("muster/pve", map[string]any{"password": "rotated"})
	f.comesTo(stored, "<rotated>")
	if tp.count(login) == logins {
		t.Error("a revoked token was not replaced")
	}
	for deadline := time.Now().Add(time.Minute); tp.count("team/v1/auth/token/renew-self") == 0; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the token is not renewed")
		}
	}
	f.Close()
	if tp.count("team/v1/auth/token/revoke-self") != 1 {
		t.Error("the token was not given back")
	}
}

func TestTeamVaultThatCannotReachKubernetesIsWaitedFor(t *testing.T) {
	vault := startVault(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	ca, err := os.ReadFile(vault.CAFile)
	if err != nil {
		t.Fatal(err)
	}
	// Only the API server would check the signature.
	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{"alg":"RS256"}`)) + "." + encode(fmt.Appendf(nil, `{"aud":["vault"],"exp":%d,"iat":1,
		"kubernetes.io":{"namespace":"n","serviceaccount":{"name":"a","uid":"u"}}}`, time.Now().Add(time.Hour).Unix())) + "." + encode([]byte("x"))
	vault.Kubernetes(realvault.Cluster{URL: "https://" + silent.Addr().String(), CA: string(ca), ReviewerToken: token, Namespace: "n", ServiceAccount: "a"})
	f := newFolder(t, vault.Config(map[string]string{"method": "kubernetes", "role": "muster", "token_file": "token"}))
	f.gives(stored, "final vault-login-failed … nothing to log in to Vault with")
	f.put("token", token)
	f.comesTo(stored, "outage vault-unavailable … permission denied … cannot reach the Kubernetes API server")

	f.put("cloud", fmt.Sprintf("vault: {driver: vault, url: 'https://%s', auth: {token: x}}", silent.Addr()))
	f.gives(stored, "outage vault-unavailable … firewall or NetworkPolicy")
}
