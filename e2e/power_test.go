package e2e

import (
	"slices"
	"testing"
	"time"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/vcsim"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

func (s *site) act(action, name string) *process {
	s.t.Helper()
	return s.start("-a", action, "-y", name)
}

func TestRebootAndStartEndWhenTheMinionIsBack(t *testing.T) {
	t.Parallel()
	for _, profile := range []string{dhcp, sysprep} {
		t.Run(profile, func(t *testing.T) {
			s := newSite(t, lab.Options{Delays: lab.Delays{Boot: time.Second}})
			s.up(profile, "web").ends(machine.Ready)
			// An answer from the old boot would be followed by silence as the guest goes down.
			staysUp := func() {
				t.Helper()
				for end := time.Now().Add(1500 * time.Millisecond); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
					if !s.Master.Answers("web") {
						t.Fatal("the command has ended, and the minion does not answer")
					}
				}
			}
			s.act("reboot", "web").exits(0)
			staysUp()
			s.act("stop", "web").exits(0)
			s.act("start", "web").exits(0)
			equal(t, "answers", true, s.Master.Answers("web"))
		})
	}
}

func TestARebootFailsIfTheMinionStaysAway(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.up(proxmoxLinux, "web").ends(machine.Ready)
	s.Master.DeleteKey(saltmaster.Accepted, "web")
	s.act("reboot", "web").exits(1).says("not-answering", "does not accept its key")

	// This VM's key is accepted, but it has no minion that could present it.
	s.addSaltCloudVM(300, "mute")
	_, key := newKeyPair(t)
	s.Master.PutKey(saltmaster.Accepted, "mute", key)
	s.start("adopt", "-y", "-p", dhcp, "mute").ends(machine.Adopted)
	s.tune("phases: {verify-ping: {timeout: 1s}, reboot: {timeout: 1s}}")
	s.act("reboot", "mute").exits(1).says("not-answering", "mute was rebooted, but does not answer")
}

func TestARebootThatNobodyWatchedIsKnownByTheUptime(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.up(linux, "web").ends(machine.Created)
	reboots := func() int {
		return len(slices.DeleteFunc(s.VCenter.Changes(), func(c vcsim.Change) bool { return c.Method != "RebootGuest" }))
	}
	reboot := s.act("reboot", "web")
	reboot.until("the guest is asked", func() bool { return reboots() == 1 })
	reboot.kill()
	eventually(t, "the guest is down", func() bool { return !s.onVCenter("web").Report.AgentUp })
	eventually(t, "the guest is up", func() bool { return s.onVCenter("web").Report.AgentUp })

	s.act("reboot", "web").exits(0)
	equal(t, "requests to reboot", 1, reboots())
}
