package e2e

import (
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/fastlinux"
	"example.com/muster/machine"
)

const guestQueryPrivilege = "VirtualMachine.GuestOperations.Query"

func TestOnVCenterTheHostKeyComesThroughTools(t *testing.T) {
	s := newSite(t, lab.Options{TuneFastLinux: func(c *fastlinux.Config) { c.UnlistedHostKey = true }})
	// An address from DHCP may be stale, so the run waits for the right guest until the timeout.
	s.tune("phases: {customize: {timeout: 5s}}")
	s.up(linuxPrep, "web").fails(machine.Customize, machine.WrongGuest, "none of those that the hypervisor finds")

	// Without the privilege, the key is taken on first use.
	s.VCenter.Revoke(guestQueryPrivilege)
	s.tune("phases: {}")
	s.up(linuxPrep, "web").ends(machine.Ready)
}

func TestOnVCenterAPinnedHostKeyGivesWayToTools(t *testing.T) {
	s := newSite(t, lab.Options{TuneFastLinux: func(c *fastlinux.Config) {
		c.Intercept = func(guest *fastlinux.Guest, operation, _ string, perform func()) bool {
			perform()
			if operation == "seed-key" {
				guest.ReplaceHostKey()
			}
			return true
		}
	}})
	s.up(linuxPrep, "web").ends(machine.Ready)
}
