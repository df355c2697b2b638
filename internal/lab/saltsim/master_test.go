package saltsim_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/saltmaster"
)

const (
	accepted = saltmaster.Accepted
	pending  = saltmaster.Pending
	rejected = saltmaster.Rejected
	denied   = saltmaster.Denied
)

var keyA, keyB = saltsim.NewPublicKey(), saltsim.NewPublicKey()

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newMaster(t *testing.T, config saltsim.Config) *saltsim.Master {
	t.Helper()
	master, err := saltsim.New(config)
	must(t, err)
	return master
}

func minion(id, key string) sim.Minion { return sim.Minion{ID: id, PublicKey: key, AuthVersion: 3} }

func TestBadConfig(t *testing.T) {
	for want, config := range map[string]saltsim.Config{
		"3006 or 3008": {Release: "3007"},
		"eauth":        {Release: "3006", Users: []saltsim.User{{Name: "a"}}},
		"its ACL":      {Release: "3006", Users: []saltsim.User{{Name: "a", EAuth: "pam", ACL: saltsim.ACL{{Functions: []string{"("}}}}}},
	} {
		if _, err := saltsim.New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want mention of %q", err, want)
		}
	}
}

func TestAuthenticate(t *testing.T) {
	for name, c := range map[string]struct {
		holds      saltmaster.Bucket
		autoAccept bool
		minion     sim.Minion
		want       sim.AuthResult
	}{
		"new":                      {"", false, minion("m", keyA), sim.Pending},
		"new, auto_accept":         {"", true, minion("m", keyA), sim.Accepted},
		"other than pending":       {pending, true, minion("m", keyB), sim.Denied},
		"other than accepted":      {accepted, true, minion("m", keyB), sim.Denied},
		"other than rejected":      {rejected, true, minion("m", keyB), sim.Rejected},
		"denied before":            {denied, false, minion("m", keyA), sim.Pending},
		"CRLF":                     {accepted, false, minion("m", strings.ReplaceAll(keyA, "\n", "\r\n")), sim.Accepted},
		"BOM":                      {accepted, false, minion("m", "\ufeff"+keyA), sim.Denied},
		"wrapped otherwise":        {accepted, false, minion("m", strings.Replace(keyA, "MII", "MII\n", 1)), sim.Denied},
		"protocol below the least": {accepted, false, sim.Minion{ID: "m", PublicKey: keyA, AuthVersion: 2}, sim.Ignored},
	} {
		for _, release := range saltsim.Releases() {
			master := newMaster(t, saltsim.Config{Release: release, AutoAccept: c.autoAccept, MinimumAuthVersion: 3})
			if c.holds != "" {
				master.PutKey(c.holds, "m", keyA)
			}
			if got := master.Authenticate(c.minion); got != c.want {
				t.Errorf("%s on %s: got %s, want %s", name, release, got, c.want)
			}
		}
	}
}

func TestOnlyTheAcceptedKeyAnswers(t *testing.T) {
	master := newMaster(t, saltsim.Config{Release: "3006"})
	master.PutKey(accepted, "m", keyA)
	master.Subscribe(minion("m", keyB))
	if master.Answers("m") {
		t.Error("another key answers")
	}
	unsubscribe := master.Subscribe(sim.Minion{ID: "m", PublicKey: keyA, Grains: map[string]any{"os": "Windows"}})
	if !master.Answers("m") || master.Grains("m")["os"] != "Windows" {
		t.Error("the accepted key does not answer with its grains")
	}
	unsubscribe()
	if master.Answers("m") {
		t.Error("it answers after leaving")
	}
	master.Subscribe(minion("m", keyA))
	master.DeleteKey(accepted, "m")
	if master.Answers("m") {
		t.Error("it answers without a key")
	}
	none := []string{}
	if diff := cmp.Diff(saltsim.KeyList{Accepted: none, Pending: none, Denied: none, Rejected: none}, master.Keys()); diff != "" {
		t.Error(diff)
	}
}

func TestViolations(t *testing.T) {
	for call, want := range map[string]string{
		`"key.gen"`:                                    "private key",
		`"key.gen_accept","id_":"a"`:                   "private key",
		`"key.accept","match":"web*"`:                  "2 minions",
		`"key.delete","match":"a,web1"`:                "2 minions",
		`"key.delete","match":"ghost"`:                 "never had a key",
		`"key.delete_dict","match":{"minions":["no"]}`: "never had a key",
		`"key.accept_dict","match":{"minions_denied":["a"]},"include_denied":true`: "replaced",
		`"key.delete","match":"a"`:    "",
		`"key.accept","match":"web1"`: "",
	} {
		var violations sim.Violations
		master := newMaster(t, saltsim.Config{Release: "3008", Users: recordedUsers(), Violations: &violations})
		master.PutKey(accepted, "a", keyA)
		master.PutKey(denied, "a", keyB)
		master.PutKey(pending, "web1", keyA)
		master.PutKey(pending, "web2", keyB)
		server := httptest.NewServer(master)
		_, _, err := send(t.Context(), http.MethodPost, server.URL, logIn(t, server.URL, "admin"), `[{"client":"wheel","fun":`+call+`}]`)
		server.Close()
		must(t, err)
		if got := strings.Join(violations.List(), "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", call, got, want)
		}
	}
}

// TestPepper has an independent client log in and ping.
func TestPepper(t *testing.T) {
	pepper := needs.Program(t, "salt-pepper")
	for _, release := range saltsim.Releases() {
		master := newMaster(t, saltsim.Config{Release: release, Users: recordedUsers()})
		master.PutKey(accepted, "web1", keyA)
		master.Subscribe(minion("web1", keyA))
		server := httptest.NewServer(master)
		defer server.Close()
		command := exec.CommandContext(t.Context(), pepper, "web*", "test.ping")
		command.Env = []string{"HOME=" + t.TempDir(), "SALTAPI_URL=" + server.URL, "SALTAPI_USER=prov", "SALTAPI_PASS=pw", "SALTAPI_EAUTH=file"}
		var stderr strings.Builder
		command.Stderr = &stderr
		output, err := command.Output()
		var reply struct{ Return [1]map[string]bool }
		if err != nil || json.Unmarshal(output, &reply) != nil || !reply.Return[0]["web1"] {
			t.Errorf("on %s: %v\n%s\n%s", release, err, output, &stderr)
		}
	}
}
