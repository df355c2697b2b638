package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/muster/internal/lab"
	"example.com/muster/machine"
)

// terms is what `starter status` reports of a machine's approval and lease.
type terms struct {
	Requester machine.Person
	Approval  machine.Approval
	Lease     machine.Lease
}

func (s *site) termsOf(name string) terms {
	s.t.Helper()
	var document struct{ Machines []terms }
	s.start("status", name).exits(0).decode(&document)
	return document.Machines[0]
}

func (s *site) upUntilApproval(profile string, args ...string) *process {
	s.t.Helper()
	up := s.up(profile, args...)
	up.untilItSays("waiting for approval")
	return up
}

func TestARunWaitsForApproval(t *testing.T) {
	s := newSite(t, lab.Options{})
	guarded := s.profile(dhcp, "require_approval: True")
	s.changesNothing(func() {
		s.start("plan", "-p", guarded, "web", "--out", "text").exits(0).says("needs approval")
		s.upUntilApproval(guarded, "paused").kill()
		s.start("deny", "paused", "--reason", "not today").exits(0)
	})

	up := s.upUntilApproval(guarded, "web")
	s.changesNothing(func() {
		s.start("approve", "paused", "-y").exits(1).says("already denied")
		s.start("approve", "web").exits(2).says("action: create web", "add -y")
	})
	s.start("approve", "web", "-y").exits(0)
	up.ends(machine.Ready)
	s.hasBuilt("web")
	got := s.termsOf("web")
	if got.Requester.Origin != machine.CLIOrigin || got.Approval.State != machine.ApprovalGranted || got.Approval.By != got.Requester || got.Approval.Verified {
		t.Errorf("got %+v", got)
	}
}

func TestALeaseOutlivesItsWorker(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.changesNothing(func() { s.up(dhcp, "web", "--ttl", "8h").exits(2).says("starter serve") })

	_, serve := s.browse("serve")
	s.up(dhcp, "kept", "--ttl", "8h").ends(machine.Ready).says("To be destroyed when the lease ends: kept")
	s.start("extend", "kept", "1d").exits(0)
	if lease := s.termsOf("kept").Lease; lease.State != machine.LeaseRunning || time.Until(lease.Ends) < 31*time.Hour {
		t.Errorf("got %+v", lease)
	}
	s.up(dhcp, "brief", "--ttl", "2s").ends(machine.Ready)
	serve.kill()

	_, serve = s.browse("serve")
	serve.until("the lease has ended", func() bool { return len(s.State().VMs) == 1 })
	s.hasBuilt("kept")
	s.start("destroy", "kept", "-y").ends(machine.Destroyed)
	if lease := s.termsOf("kept").Lease; lease.State != machine.LeaseEnded || !strings.Contains(lease.Outcome, "destroyed before") {
		t.Errorf("got %+v", lease)
	}
	serve.signal(syscall.SIGTERM)
}
