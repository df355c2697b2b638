package e2e

import (
	"os"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

// withHardMaps permits -H, and adds the profile "bare", whose machines get no minion.
func (s *site) withHardMaps() *site {
	s.write("cloud.conf.d/hard.conf", "enable_hard_maps: True\n")
	s.write("cloud.profiles.d/bare.conf", "bare: {extends: %s, deploy: False}\n", dhcp)
	return s
}

// listing returns what `list` says of a machine.
func (s *site) listing(name string) machine.Listed {
	s.t.Helper()
	var inventory machine.Inventory
	s.start("list").exits(0).decode(&inventory)
	for _, listed := range inventory.Machines {
		if listed.Name == name {
			return listed
		}
	}
	s.t.Fatalf("%s is not listed", name)
	return machine.Listed{}
}

func TestAMachineFollowsItsMaps(t *testing.T) {
	followsItsMaps(newSite(t, lab.Options{}))
}

func TestRemoteWorkersLetAMachineFollowItsMaps(t *testing.T) {
	s := newWorkerSite(t)
	s.startWorker(s.configDir).getsReady()
	followsItsMaps(s.site)
}

func followsItsMaps(s *site) {
	t := s.withHardMaps().t
	old := s.write("one/old.map", "bare: [a, b, c, d]\n")
	s.start("up", "-m", old, "-y").ends(machine.Created, machine.Created, machine.Created, machine.Created)

	// b moves to a map that has claimed it, and c to one that so far only lists it.
	moved := s.write("two/new.map", "bare: [b]\n")
	s.start("up", "-m", moved, "-y").ends(machine.Unchanged)
	s.changesNothing(func() { s.start("destroy", "-m", moved, "-y").fails(machine.Preflight, machine.OtherMap, old) })
	s.write("cloud.maps.d/next.map", "bare: [c]\n")
	s.write("one/old.map", "bare: [a, d]\n")
	s.start("up", "-m", old, "-y", "-H").ends(machine.Unchanged, machine.Unchanged, machine.Unchanged, machine.Unchanged).says("belongs to "+moved, "next.map lists it")
	equal(t, "VMs", []string{"a", "b", "c", "d"}, s.vmNames())
	equal(t, "the maps of b", []string{moved}, s.listing("b").Maps)

	// A map that only shares a name destroys nothing, until the claim's file is gone.
	namesake := s.write("three/test.map", "bare: [b]\n")
	s.changesNothing(func() { s.start("destroy", "-m", namesake, "-y").fails(machine.Preflight, machine.OtherMap, moved) })
	must(t, os.Remove(moved))
	s.start("destroy", "-m", namesake, "-y").ends(machine.Destroyed)

	// d is put back while the map's new machine is still being cloned.
	s.write("one/old.map", "bare: [a, e]\n")
	hold := s.Cluster.HoldClone(pvesim.Stub)
	up := s.start("up", "-m", old, "-y", "-H")
	up.until("the clone is under way", closed(hold.Reached()))
	s.write("one/old.map", "bare: [a, d, e]\n")
	hold.Release()
	up.ends(machine.Unchanged, machine.Created, machine.Unchanged).says("lists it again")

	s.write("one/old.map", "bare: [a, e]\n")
	s.start("up", "-m", old, "-y", "-H").ends(machine.Unchanged, machine.Unchanged, machine.Destroyed)
	equal(t, "VMs", []string{"a", "c", "e"}, s.vmNames())
}

func TestAMapThatWasCutShortDestroysNothing(t *testing.T) {
	s := newSite(t, lab.Options{}).withHardMaps()
	fleet := s.write("fleet.map", "bare: [a, b, c, d, e, f, g, h, i, j, k, l]\n")
	s.start("up", "-m", fleet, "-y", "--parallel", "12").exits(0)
	s.changesNothing(func() {
		s.write("fleet.map", "bare: [a, new]\n")
		s.start("up", "-m", fleet, "-y", "-H").exits(2).says("would destroy 11 of the map's 12 machines, and the limit is 5", "--max-destroy 11")
		s.start("-m", fleet, "-y", "-H", "--max-destroy", "10").exits(2).says("the limit is 10")
		s.start("plan", "-m", fleet, "-H").exits(2).says("the limit is 5")
	})
	s.write("fleet.map", "bare: [a, b, c]\n")
	s.start("up", "-m", fleet, "-y", "-H", "--max-destroy", "9").exits(0)
	s.write("fleet.map", "bare: [a]\n")
	s.start("up", "-m", fleet, "-y", "-H").exits(2).says("the limit is 1")
	equal(t, "VMs", []string{"a", "b", "c"}, s.vmNames())
}

func TestProtectionBeatsEveryWayOfRemoving(t *testing.T) {
	s := newSite(t, lab.Options{}).withHardMaps()
	const entries = "bare:\n  - keep\n  - flagged: {protection: 1}\n  - later%s\nvcenter-linux-bare:\n  - kept: {prevent_destroy: True}\n"
	fleet := s.write("fleet.map", entries, "")
	s.start("up", "-m", fleet, "-y").exits(0)
	s.write("fleet.map", entries, ": {prevent_destroy: True}")
	s.start("up", "-m", fleet, "-y").ends(machine.Unchanged, machine.Unchanged, machine.Unchanged, machine.Unchanged)

	s.changesNothing(func() {
		equal(t, "by name", map[string]int{"protected": 3}, s.start("destroy", "-y", "flagged", "later", "kept").exits(1).tally())
		s.start("destroy", "-m", fleet, "-y", "--unprotect").exits(2).says("never applied to a whole map")
		s.write("fleet.map", "bare: [keep]\n")
		equal(t, "by -H", map[string]int{"unchanged": 1, "protected": 3}, s.start("up", "-m", fleet, "-y", "-H", "--max-destroy", "3").exits(1).tally())
	})
	s.start("up", "-m", s.write("fleet.map", entries, ": {prevent_destroy: False}"), "-y", "later").ends(machine.Unchanged)
	s.start("destroy", "-y", "later").ends(machine.Destroyed)
	s.start("destroy", "-y", "--unprotect", "flagged", "kept").ends(machine.Destroyed, machine.Destroyed)

	failing := s.profile(dhcp, "win_password: lab-secret-wrong", "prevent_destroy: True")
	s.up(failing, "web", "--on-failure", "destroy").fails(machine.Customize, machine.GuestLoginFailed).says("protected by prevent_destroy")
	equal(t, "VMs", []string{"keep", "web"}, s.vmNames())
}

func TestAMapClaimsAMachineThatItCouldNotStart(t *testing.T) {
	s := newSite(t, lab.Options{}).withHardMaps()
	old := s.write("one/old.map", "bare: [a, b]\n")
	s.start("up", "-m", old, "-y").ends(machine.Created, machine.Created)
	moved := s.write("two/new.map", "bare:\n  - bad: {clone_from: 4242}\n  - b: {requires: [bad]}\n")
	equal(t, "results", map[string]int{"template-missing": 1, "requirement-failed": 1}, s.start("up", "-m", moved, "-y").exits(1).tally())
	s.write("one/old.map", "bare: [a]\n")
	s.start("up", "-m", old, "-y", "-H").ends(machine.Unchanged, machine.Unchanged)
	s.hasVMs(2)
}
