// Package mastercontract is the test suite for the Salt master client, through salt-api
// and through the master's own files and commands. It runs against both the simulator and
// real Salt, which shows that the two agree. Only tests import it.
//
// Start with [Run], which lists the cases.
package mastercontract

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/saltmaster/api"
	"example.com/muster/internal/saltmaster/local"
	"example.com/muster/machine"
)

// waitTimeout allows for a real minion's start on a busy machine.
const waitTimeout = 2 * time.Minute

// Harness gives direct access to a running master that does not accept keys by itself.
type Harness interface {
	// Connect returns a client; through salt-api, it has the shipped ACL.
	Connect(t *testing.T) *saltmaster.Client
	// PublicKey returns the master's own public key.
	PublicKey(t *testing.T) string
	// PutKey stores an entry without going through the client.
	PutKey(t *testing.T, bucket saltmaster.Bucket, id, text string)
	// StartMinion runs a minion with a new key, which it keeps presenting until
	// it is accepted. The minion ends at stop, or with the test.
	StartMinion(t *testing.T, id string) (publicKey string, stop func())
	// FailStates makes the state "bad" fail in a minion's highstate, which otherwise
	// passes.
	FailStates(t *testing.T, id string)
	// Event returns the data that a reactor got with that tag, or nil.
	Event(t *testing.T, tag string) map[string]any
}

// Password is an api.Secrets that resolves every reference to itself.
type Password string

// Resolve implements api.Secrets.
func (p Password) Resolve(context.Context, machine.SecretRef) (string, error) { return string(p), nil }

// Account returns the settings for a login to the salt-api at url.
func Account(url, username, eauth string) machine.Master {
	password := machine.SecretRef{File: "cloud", Key: []string{"muster", "masters", "0", "password"}}
	return machine.Master{URL: url, EAuth: eauth, Login: machine.Login{Username: username, Password: password}}
}

type suite struct {
	Harness
	client *saltmaster.Client
}

// Run runs the suite. Each case uses minion ids of its own.
func Run(t *testing.T, h Harness) {
	s := suite{h, h.Connect(t)}
	t.Run("check", s.check)
	t.Run("master key", s.masterKey)
	t.Run("key texts", s.keyFormats)
	t.Run("accept", s.accept)
	t.Run("two callers accept at once", s.concurrentAccepts)
	t.Run("remove", s.remove)
	t.Run("life of a minion", s.minionLifecycle)
	t.Run("minion with the wrong key", s.wrongKey)
	t.Run("many keys at once", s.manyKeys)
	t.Run("events", s.events)
	t.Run("jobs", s.jobs)
}

// Connect returns a client of salt-api. It first checks that a wrong password is refused.
func Connect(t *testing.T, master machine.Master, password string) *saltmaster.Client {
	t.Helper()
	connect := func(password string) *saltmaster.Client {
		client, err := api.New(master, Password(password))
		must(t, err)
		t.Cleanup(client.Close)
		return client
	}
	if err := connect("not the password").Check(t.Context()); machine.CodeOf(err) != machine.MasterLoginFailed {
		t.Errorf("got %v, want %s", err, machine.MasterLoginFailed)
	}
	return connect(password)
}

// ConnectLocal returns a client of the master on this host.
func ConnectLocal(t *testing.T, master machine.LocalMaster) *saltmaster.Client {
	t.Helper()
	client, err := local.New(master)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// keyTexts is the key text in each bucket under one id.
type keyTexts map[saltmaster.Bucket]string

func (s suite) put(t *testing.T, id string, entries keyTexts) {
	t.Helper()
	for bucket, text := range entries {
		s.PutKey(t, bucket, id, text)
	}
}

func (s suite) expect(t *testing.T, id string, entries keyTexts) {
	t.Helper()
	want := saltmaster.Keys{}
	for bucket, text := range entries {
		want[bucket] = saltmaster.Fingerprint(text)
	}
	got, err := s.client.Keys(t.Context(), id)
	must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("keys of %s (-want +got):\n%s", id, diff)
	}
}

func (s suite) ping(t *testing.T, id string) bool {
	t.Helper()
	answered, err := s.client.Ping(t.Context(), id)
	must(t, err)
	return answered
}

func (s suite) awaitEntry(t *testing.T, bucket saltmaster.Bucket, id string) {
	t.Helper()
	await(t, "a "+bucket.Word()+" key", func() bool {
		all, err := s.client.List(t.Context())
		must(t, err)
		return slices.Contains(all[bucket], id)
	})
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// describeError returns err's failure code or, for a wait, the code with which the wait
// would expire.
func describeError(err error) string {
	if wait, ok := errors.AsType[*machine.Wait](err); ok {
		return "wait for " + string(wait.Expiry.Code)
	}
	if err != nil && machine.CodeOf(err) == "" {
		return err.Error()
	}
	return string(machine.CodeOf(err))
}

func twoKeys() (ours, theirs string) { return saltsim.NewPublicKey(), saltsim.NewPublicKey() }
