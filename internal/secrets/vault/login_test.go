package vault

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/realvault"
	"example.com/muster/machine"
)

func TestWorkersWithAWrongSecretIDLeaveTheRoleUnlocked(t *testing.T) {
	c := &Client{settings: machine.Vault{Auth: machine.VaultAuth{Method: machine.VaultAppRole}}}
	refusal := machine.Fail(machine.VaultLoginFailed, "refused")
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	// mostCounted follows Vault's count through a day, for workers that start at these minutes.
	mostCounted := func(starts ...int) (most int) {
		var tries []time.Time
		for _, start := range starts {
			for at := noon.Add(time.Duration(start) * time.Minute); at.Sub(noon) < 24*time.Hour; at = c.nextTry(at, refusal, false) {
				tries = append(tries, at)
			}
		}
		slices.SortFunc(tries, time.Time.Compare)
		count := 0
		for i, at := range tries {
			if i > 0 && at.Sub(tries[i-1]) > 15*time.Minute {
				count = 0
			}
			count++
			most = max(most, count)
		}
		return most
	}
	for first := range 60 {
		if most := mostCounted(first, first, first, first); most >= 5 {
			t.Fatalf("four workers that start at minute %d are counted %d times", first, most)
		}
		for second := range 60 {
			if most := mostCounted(first, second); most >= 5 {
				t.Fatalf("workers that start at minutes %d and %d are counted %d times", first, second, most)
			}
		}
	}
	for _, method := range []machine.VaultAuth{{Method: machine.VaultAppRole}, {Method: machine.VaultKubernetes}} {
		c.settings.Auth = method
		if pause := c.nextTry(noon, refusal, true).Sub(noon); pause != refusalPause {
			t.Errorf("%s: a 403 is followed by a pause of %s", method.Method, pause)
		}
	}
}

func appRoleClient(t *testing.T, server *realvault.Vault, roleID, secretID string) *Client {
	t.Helper()
	c, err := New(machine.Vault{
		URL: server.URL, TLS: machine.TLS{CAFile: server.CAFile},
		Auth: machine.VaultAuth{Method: machine.VaultAppRole, Mount: "approle", Role: roleID},
	}, func(context.Context) (string, error) { return secretID, nil })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestTeamVaultLocksARoleAtTheFifthRefusal(t *testing.T) {
	t.Parallel()
	server := realvault.Start(t)
	roleID, _ := server.AppRole()
	for worker := 1; worker <= 6; worker++ {
		c := appRoleClient(t, server, roleID, "wrong")
		_, err := c.currentLogin(t.Context(), nil)
		locked := err != nil && strings.Contains(err.Error(), "permission denied")
		soon := time.Until(c.session.retryAt) <= refusalPause
		if machine.CodeOf(err) != machine.VaultLoginFailed || locked != (worker == 6) || soon != locked {
			t.Errorf("worker %d tries again in %s, after %v", worker, time.Until(c.session.retryAt), err)
		}
	}
}

func TestTeamVaultTokenOutlivesADenial(t *testing.T) {
	t.Parallel()
	server := realvault.Start(t)
	server.Put("muster/db", map[string]any{"host": "h"})
	roleID, secretID := server.AppRole()
	c := appRoleClient(t, server, roleID, secretID)
	// after reads with a token that is old enough to be doubted, and returns the one in use then.
	after := func(path, fallback string, want machine.Code) *login {
		t.Helper()
		current, err := c.currentLogin(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		current.trustedUntil.Store(0)
		if _, _, err := c.Read(t.Context(), path, fallback); machine.CodeOf(err) != want || want == "" && err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		return c.session.current
	}
	first := after("secret/muster/db", "", "")
	if after("secret/muster", "secret/muster/db", "") != first {
		t.Error("reading a whole secret took a new login")
	}
	second := after("secret/other", "secret/other/key", machine.PermissionDenied)
	if _, err := c.as(first.token).Auth().Token().LookupSelf(); second == first || !isInvalidToken(err) {
		t.Errorf("a doubted token was not replaced and revoked: %v", err)
	}
	server.Write("auth/approle/role/muster/secret-id/destroy", map[string]any{"secret_id": secretID})
	if after("secret/another", "", machine.PermissionDenied) != second || after("secret/muster/db", "", "") != second {
		t.Error("the token was given up, though no other can be had")
	}
	if _, _, err := c.Read(t.Context(), "secret/another", ""); err == nil || !strings.Contains(err.Error(), "a new login failed too") {
		t.Errorf("the failed login goes unmentioned: %v", err)
	}
}
