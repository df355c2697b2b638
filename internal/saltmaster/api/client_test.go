package api_test

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/muster/internal/lab/mastercontract"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/saltmaster/api"
	"example.com/muster/machine"
)

const password = "lab-secret"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newMaster returns a master on which any violation fails the test.
func newMaster(t *testing.T, config saltsim.Config, acl saltsim.ACL) *saltsim.Master {
	t.Helper()
	config.Users = []saltsim.User{{Name: "muster", Password: password, EAuth: "pam", ACL: acl}}
	config.Violations = new(sim.Violations)
	master, err := saltsim.New(config)
	must(t, err)
	t.Cleanup(func() {
		if seen := config.Violations.List(); len(seen) > 0 {
			t.Errorf("violations: %q", seen)
		}
	})
	return master
}

func usualMaster(t *testing.T) *saltsim.Master {
	return newMaster(t, saltsim.Config{Release: "3006"}, saltsim.ShippedACL())
}

func serve(t *testing.T, handler http.Handler) machine.Master {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return mastercontract.Account(server.URL+"/", "muster", "pam")
}

func connect(t *testing.T, settings machine.Master, secret string) *saltmaster.Client {
	t.Helper()
	client, err := api.New(settings, mastercontract.Password(secret))
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// expect compares err with "", "CODE" or "retry CODE", and looks for mentions.
func expect(t *testing.T, err error, want string, mentions ...string) {
	t.Helper()
	got := ""
	failure := &machine.Failure{}
	if outage, ok := errors.AsType[*machine.Outage](err); ok {
		got = "retry " + string(outage.Expiry.Code)
		failure = &outage.Expiry
	} else if errors.As(err, &failure) {
		got = string(failure.Code)
	}
	if got != want || err != nil && failure.Remedy == "" {
		t.Errorf("got %q (%v), want %q with a remedy", got, err, want)
	}
	text := failure.Message + " " + failure.Remedy
	if strings.Contains(text, password) {
		t.Errorf("the password is in %q", text)
	}
	for _, mention := range mentions {
		if !strings.Contains(text, mention) {
			t.Errorf("%q lacks %q", text, mention)
		}
	}
}

func TestBadSettings(t *testing.T) {
	for _, url := range []string{"", "salt:8000", "ftp://salt", "https://", "https://u:lab-secret@salt", "https://u:lab-secret@%", "https://salt?lab-secret"} {
		_, err := api.New(mastercontract.Account(url, "muster", "pam"), nil)
		expect(t, err, "bad-input", "url")
	}
	_, err := api.New(mastercontract.Account("https://salt", "muster", ""), nil)
	expect(t, err, "bad-input", "eauth")
}

func TestTokensThatDieInARowAreNoLackOfPermission(t *testing.T) {
	master := usualMaster(t)
	client := connect(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" && master.Logins() < 3 {
			master.ExpireTokens()
		}
		master.ServeHTTP(w, r)
	})), password)
	_, err := client.Keys(t.Context(), "web")
	expect(t, err, "")
}

func TestCallersShareOneLogin(t *testing.T) {
	master := usualMaster(t)
	client := connect(t, serve(t, master), password)
	for round, loseToken := range []func(){func() {}, master.ExpireTokens, master.RestartAPI} {
		loseToken()
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { expect(t, client.Announce(t.Context(), "some/tag", nil), "") })
		}
		callers.Wait()
		if master.Logins() != round+1 {
			t.Fatalf("%d logins, want %d", master.Logins(), round+1)
		}
	}
}

type changingSecret struct{ value string }

func (s *changingSecret) Resolve(context.Context, machine.SecretRef) (string, error) {
	return s.value, nil
}

func TestWrongPasswordIsSentOnce(t *testing.T) {
	master := usualMaster(t)
	secret := &changingSecret{password + "-old"}
	client, err := api.New(serve(t, master), secret)
	must(t, err)
	defer client.Close()
	for range 5 {
		expect(t, client.Check(t.Context()), "master-login-failed", "muster: masters:")
	}
	secret.value = password
	expect(t, client.Check(t.Context()), "")
	if master.Logins() != 2 {
		t.Errorf("%d logins, want 2", master.Logins())
	}
}

func TestCheck(t *testing.T) {
	least := saltsim.MinimalACL()
	rule := func(target string, functions ...string) saltsim.Rule {
		return saltsim.Rule{Target: target, Functions: functions}
	}
	for name, c := range map[string]struct {
		acl           saltsim.ACL
		clients       []string
		want, mention string
	}{
		"everything":   {acl: saltsim.FullACL()},
		"four":         {acl: least.Without("key.list_all", "key.master_key_str")},
		"prefixes":     {acl: saltsim.ACL{rule("", "test.*"), rule("@wheel", "key.print", "key.accept", "key.del.*")}},
		"by module":    {acl: saltsim.ACL{rule("web*", "test.ping"), rule("@key", "print", "accept_dict", "delete_dict")}},
		"no entry":     {nil, nil, "permission-denied", "- '@wheel': [key.print]"},
		"no ping":      {least.Without("test.ping"), nil, "permission-denied", "- '*': [test.ping]"},
		"no accept":    {least.Without("key.accept_dict"), nil, "permission-denied", "- '@wheel': [key.accept_dict]"},
		"no changes":   {least.Without("key.accept_dict", "key.delete_dict"), nil, "permission-denied", "[key.accept_dict, key.delete_dict]"},
		"unanchored":   {saltsim.ACL{rule("", ".*"), rule("@wheel", "key.print", "key.accept", "delete_dict")}, nil, "permission-denied", "[key.delete_dict]"},
		"wheel is off": {least, []string{"local"}, "master-refused", "Add wheel to netapi_enable_clients"},
		"local is off": {least, []string{"wheel"}, "master-refused", "Add local to"},
	} {
		t.Run(name, func(t *testing.T) {
			master := newMaster(t, saltsim.Config{Release: "3008", Clients: c.clients}, c.acl)
			expect(t, connect(t, serve(t, master), password).Check(t.Context()), c.want, c.mention)
			if master.KeyChanges() > 0 || master.Logins() > 3 {
				t.Errorf("%d key changes and %d logins", master.KeyChanges(), master.Logins())
			}
		})
	}
}

func TestOutageAndHang(t *testing.T) {
	master := usualMaster(t)
	settings := serve(t, master)
	client := connect(t, settings, password)
	master.SetFault(saltsim.Outage)
	expect(t, client.Check(t.Context()), "retry master-unreachable")
	master.SetFault(saltsim.Healthy)
	expect(t, client.Check(t.Context()), "")

	master.SetFault(saltsim.Hang)
	impatient, err := api.NewWithTimeout(settings, mastercontract.Password(password), 20*time.Millisecond)
	must(t, err)
	defer impatient.Close()
	expect(t, impatient.Check(t.Context()), "retry master-unreachable", "no answer", "salt-master")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := client.Keys(ctx, "m"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	time.AfterFunc(20*time.Millisecond, client.Close)
	if _, err := client.Keys(t.Context(), "m"); err == nil || !strings.Contains(err.Error(), "is closed") {
		t.Errorf("got %v, want a closed client", err)
	}
}

func TestTLS(t *testing.T) {
	master := usualMaster(t)
	server := httptest.NewTLSServer(master)
	defer server.Close()
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	check := func(url string, tls machine.TLS) error {
		settings := mastercontract.Account(url, "muster", "pam")
		settings.TLS = tls
		return connect(t, settings, password).Check(t.Context())
	}
	expect(t, check(server.URL, machine.TLS{}), "tls-failed", "ca_file", "verify_ssl")
	expect(t, check(server.URL, machine.TLS{CAFile: caFile}), "")
	expect(t, check(server.URL, machine.TLS{Insecure: true}), "")
	expect(t, check(strings.Replace(serve(t, master).URL, "http", "https", 1), machine.TLS{}), "tls-failed", "plain HTTP")
}

func TestOddServers(t *testing.T) {
	for _, c := range []struct {
		status              int
		body, want, mention string
	}{
		{200, "<html>", "master-refused", "JSON"},
		{200, `{"return": []}`, "master-refused", "JSON"},
		{200, `{"return": [{}]}`, "master-refused", "token"},
		{200, strings.Repeat(" ", 16<<20+1), "master-refused", "16 MiB"},
		{307, "", "master-refused", "redirect"},
		{400, "this server only speaks HTTPS on this port", "tls-failed", "https://"},
		{403, "", "master-refused", "api_acl"},
		{404, "", "master-refused", "404"},
		{500, "<p>" + password + "</p>", "retry master-unreachable", "500"},
	} {
		settings := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/login" {
				t.Errorf("a request for %s", r.URL.Path)
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		expect(t, connect(t, settings, password).Check(t.Context()), c.want, c.mention)
	}
}
