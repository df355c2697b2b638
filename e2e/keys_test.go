package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

func newKeyPair(t *testing.T) (private, public string) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	der, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

func (s *site) keyIn(bucket saltmaster.Bucket, id string) string {
	key, _ := s.Master.Key(bucket, id)
	return strings.TrimSpace(key)
}

func TestAnotherKeyUnderTheIDStopsPreflight(t *testing.T) {
	s := newSite(t, lab.Options{})
	for _, bucket := range []saltmaster.Bucket{saltmaster.Accepted, saltmaster.Pending, saltmaster.Rejected} {
		old := saltsim.NewPublicKey()
		id := bucket.Word()
		s.Master.PutKey(bucket, id, old)
		s.changesNothing(func() {
			s.up(dhcp, id).fails(machine.Preflight, machine.KeyConflict, fingerprint(t, old), "--replace-key")
		})
	}
}

func TestReplaceKeyRemovesTheOldKeyLate(t *testing.T) {
	s := newSite(t, lab.Options{Delays: lab.Delays{Install: 3 * time.Second}})
	old := saltsim.NewPublicKey()
	s.Master.PutKey(saltmaster.Accepted, "web", old)
	s.Master.PutKey(saltmaster.Denied, "web", saltsim.NewPublicKey())

	up := s.up(dhcp, "web", "--replace-key")
	up.until("the installer runs", s.installing("web"))
	equal(t, "the accepted key during the install", strings.TrimSpace(old), s.keyIn(saltmaster.Accepted, "web"))
	up.ends(machine.Ready)
	s.hasBuilt("web")
}

func TestReplaceKeyRefusesAnIDThatAnswers(t *testing.T) {
	t.Parallel()
	answer := func(s *site, key string) {
		minion := sim.Minion{ID: "web", PublicKey: key, AuthVersion: 3}
		equal(s.t, "verdict", sim.Accepted, s.Master.Authenticate(minion))
		s.t.Cleanup(s.Master.Subscribe(minion))
	}
	t.Run("from the start", func(t *testing.T) {
		s := newSite(t, lab.Options{})
		old := saltsim.NewPublicKey()
		s.Master.PutKey(saltmaster.Accepted, "web", old)
		answer(s, old)
		s.changesNothing(func() {
			s.up(dhcp, "web", "--replace-key").fails(machine.Preflight, machine.KeyConflict, "still answers")
		})
	})
	t.Run("once it has come back", func(t *testing.T) {
		s := newSite(t, lab.Options{Delays: lab.Delays{Install: 3 * time.Second}})
		old := saltsim.NewPublicKey()
		s.Master.PutKey(saltmaster.Accepted, "web", old)
		up := s.up(dhcp, "web", "--replace-key")
		up.until("the installer runs", s.installing("web"))
		answer(s, old)
		up.fails(machine.Install, machine.KeyConflict, "still answers")
		equal(t, "calls that change keys", 0, s.Master.KeyChanges())
	})
}

func TestAKeyThatTurnsUpLaterIsNeverAccepted(t *testing.T) {
	s := newSite(t, lab.Options{Delays: lab.Delays{Install: 3 * time.Second}})
	up := s.up(dhcp, "web")
	impostor := saltsim.NewPublicKey()
	up.until("the installer runs", s.installing("web"))
	s.Master.Authenticate(sim.Minion{ID: "web", PublicKey: impostor, AuthVersion: 3})

	up.exits(1)
	up.fails(machine.Install, machine.KeyConflict, fingerprint(t, impostor), fingerprint(t, s.guestKey("web")))
	s.hasKeys(saltsim.KeyList{Pending: []string{"web"}})
	equal(t, "calls that change keys", 0, s.Master.KeyChanges())

	s.Master.DeleteKey(saltmaster.Pending, "web")
	seeded := s.guestKey("web")
	s.up(dhcp, "web").ends(machine.Ready)
	s.hasBuilt("web")
	equal(t, "the key after the second run", seeded, s.keyIn(saltmaster.Accepted, "web"))
}

// guestKey is the public key in the root that a 3004 or later installer picks on
// a clean template.
func (s *site) guestKey(name string) string {
	key, _ := s.guest(name).ReadFile(`C:\ProgramData\Salt Project\Salt\conf\pki\minion\minion.pub`)
	return strings.TrimSpace(string(key))
}

func TestAMasterThatAcceptsByItselfIsNotWrittenTo(t *testing.T) {
	s := newSite(t, faults(lab.AutoAccept))
	s.up(dhcp, "web").ends(machine.Ready)
	s.hasBuilt("web")
	equal(t, "calls that change keys", 0, s.Master.KeyChanges())
}

func TestDestroyLeavesAKeyThatIsNotOurs(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.up(dhcp, "web").ends(machine.Ready)
	other := saltsim.NewPublicKey()
	s.Master.PutKey(saltmaster.Accepted, "web", other)

	s.start("destroy", "web", "-y").ends(machine.Destroyed).says("left alone")
	s.hasVMs(0)
	equal(t, "the accepted key", strings.TrimSpace(other), s.keyIn(saltmaster.Accepted, "web"))
	s.changesNothing(func() { s.start("destroy", "-p", dhcp, "web", "-y").ends(machine.Absent) })
}

func TestAnInstallerTooOldForTheMaster(t *testing.T) {
	s := newSite(t, lab.Options{Installer: "3004-2", Faults: []lab.Fault{lab.StrictMaster}})
	s.tune("phases: {accept: {timeout: 1s}}")
	s.up(dhcp, "web").fails(machine.Accept, machine.KeyNotPresented, "probably too old", "minimum_auth_version", "service: ", "root C:", "guest to 127.0.0.1")

	s.write("master", "minimum_auth_version: 3\n")
	s.changesNothing(func() { s.up(dhcp, "other").fails(machine.Preflight, machine.InstallerTooOld, "3004") })
}

func TestAMasterThatTheGuestCannotResolveIsNamed(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.tune("phases: {accept: {timeout: 1s}}")
	s.up(s.profile(dhcp, "minion: {master: nowhere.invalid}"), "web").
		fails(machine.Accept, machine.KeyNotPresented, "cannot resolve the master's name nowhere.invalid")
	s.hasKeys(saltsim.KeyList{})

	s.up(dhcp, "web").ends(machine.Ready)
	s.hasBuilt("web")
}

func TestAnAdministratorsRejectionStands(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.Master.Before("key.accept_dict", func() {
		s.Master.PutKey(saltmaster.Rejected, "web", s.keyIn(saltmaster.Pending, "web"))
		s.Master.DeleteKey(saltmaster.Pending, "web")
	})
	s.up(dhcp, "web").fails(machine.Accept, machine.KeyRejected)
	s.up(dhcp, "web").fails(machine.Preflight, machine.KeyRejected)
	s.hasKeys(saltsim.KeyList{Rejected: []string{"web"}})
}

func TestAnotherKeysAnswerDoesNotCountForAFinishedMachine(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.up(dhcp, "web").ends(machine.Ready)
	usurper := sim.Minion{ID: "web", PublicKey: saltsim.NewPublicKey(), AuthVersion: 3}
	s.Master.PutKey(saltmaster.Accepted, "web", usurper.PublicKey)
	t.Cleanup(s.Master.Subscribe(usurper))
	s.up(dhcp, "web").fails(machine.VerifyPing, machine.NotAnswering, fingerprint(t, usurper.PublicKey), fingerprint(t, s.guestKey("web")))
}
