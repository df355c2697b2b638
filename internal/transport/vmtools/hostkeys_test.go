package vmtools

import (
	"crypto/ed25519"
	"errors"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/hostkey"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// linuxGuest has the user admin and an ECDSA key's file, but no other host key.
type linuxGuest struct{ hostKey ssh.PublicKey }

func (g linuxGuest) Clone() sim.Guest   { return g }
func (linuxGuest) PowerOn(sim.Hardware) {}
func (linuxGuest) PowerOff()            {}
func (linuxGuest) Discard()             {}
func (linuxGuest) Report() sim.Report   { return sim.Report{AgentUp: true} }

func (linuxGuest) AcceptsPassword(user, given string) bool {
	return user == "admin" && given == password
}

func (g linuxGuest) AgentReadFile(path string) ([]byte, error) {
	if path != "/etc/ssh/ssh_host_ecdsa_key.pub" {
		return nil, sim.NoSuchFile(path)
	}
	return ssh.MarshalAuthorizedKey(g.hostKey), nil
}

type hostKeyLab struct {
	*lab
	reader   HostKeyReader
	want     []string
	warnings int
}

func newHostKeyLab(t *testing.T) *hostKeyLab {
	t.Parallel()
	key, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	must(t, err)
	return &hostKeyLab{lab: labWith(t, linuxGuest{key}, &sim.Violations{}), want: []string{hostkey.Describe(key)}}
}

func (l *hostKeyLab) read(username, password string) ([]string, error) {
	ctx := attempt.WithWarnings(l.t.Context(), func(string) { l.warnings++ })
	return l.reader.Read(ctx, l.session, machine.VM{ID: l.vmID}, username, password)
}

func (l *hostKeyLab) wantKeys(want []string, username, password string) {
	l.t.Helper()
	keys, err := l.read(username, password)
	must(l.t, err)
	equal(l.t, "keys", want, keys)
}

func (l *hostKeyLab) wantRefusal(username, password string) {
	l.t.Helper()
	if _, err := l.read(username, password); !errors.Is(err, transport.ErrLogonRefused) {
		l.t.Fatalf("got %v, want a refused logon", err)
	}
}

func TestRefusedPasswordIsSentForHostKeysOnce(t *testing.T) {
	l := newHostKeyLab(t)
	l.wantRefusal("admin", "wrong")
	for range 3 {
		l.wantKeys(nil, "admin", "wrong")
	}
	equal(t, "refused logons and warnings", []int{1, 3}, []int{l.Counters().FailedGuestLogons, l.warnings})
	l.wantKeys(l.want, "admin", password)
}

func TestRefusedUserNameIsHeldToTheKeysThatAnotherRead(t *testing.T) {
	l := newHostKeyLab(t)
	l.wantRefusal("nobody", password)
	l.wantKeys(l.want, "admin", password)
	l.wantKeys(l.want, "nobody", password)
	equal(t, "warnings", 0, l.warnings)
}

func TestDomainAccountIsRefusedOnceOverAllMachines(t *testing.T) {
	l := newHostKeyLab(t)
	var machines sync.WaitGroup
	for _, uuid := range []string{"a", "b", "c", "d"} {
		vm := machine.VM{ID: l.vmID, Identity: machine.Identity{UUID: uuid}}
		machines.Go(func() { _, _ = l.reader.Read(t.Context(), l.session, vm, "admin@corp", "wrong") })
	}
	machines.Wait()
	equal(t, "refused logons", 1, l.Counters().FailedGuestLogons)
}

func TestKeysReadEarlierDoNotReplaceAPinnedOne(t *testing.T) {
	l := newHostKeyLab(t)
	l.wantKeys(l.want, "admin", password)
	l.wantRefusal("nobody", password)
	pinned := machine.VM{ID: l.vmID, Marker: &machine.Marker{HostKey: "a newer key"}}
	keys, err := l.reader.Read(t.Context(), l.session, pinned, "nobody", password)
	must(t, err)
	equal(t, "keys", nil, keys)
}
