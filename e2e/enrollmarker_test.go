package e2e

import (
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// adoptableMachine is a running Windows VM without Salt, which the user may adopt.
func (s *site) adoptableMachine(name string) (address string) {
	s.t.Helper()
	for _, template := range s.Cluster.VMs() {
		if template.ID == lab.DHCPTemplate {
			must(s.t, s.Cluster.AddVM(pvesim.VM{ID: 200, Name: name, Running: true, Unprotected: true, Guest: template.Guest.Clone()}))
		}
	}
	return s.addressOf(name)
}

func (s *site) addressOf(name string) (address string) {
	s.t.Helper()
	eventually(s.t, name+" has an address", func() bool {
		for _, vm := range s.State().VMs {
			if vm.Name == name {
				address = vm.Address
			}
		}
		return address != ""
	})
	return address
}

// ownsItsKey requires that up accepts the machine's answer to a ping, and that destroy
// leaves no key.
func (s *site) ownsItsKey(profile, name string) {
	s.t.Helper()
	s.up(profile, name).ends(machine.Unchanged)
	s.start("destroy", "-y", name).ends(machine.Destroyed)
	s.hasVMs(0)
	s.hasKeys(saltsim.KeyList{})
}

func TestEnrollingAnAdoptedVMGivesItsMarkerTheKey(t *testing.T) {
	s := newSite(t, lab.Options{})
	address := s.adoptableMachine("bare")
	s.start("adopt", "-y", "-p", dhcp, "bare").ends(machine.Adopted)
	s.changesNothing(func() {
		s.start("enroll", "-p", dhcp, "other", "--host", address).fails(machine.Preflight, machine.KeyConflict, "is already bare, which is VM 200")
	})
	s.start("enroll", "-p", dhcp, "bare", "--host", address).ends(machine.Ready)
	s.ownsItsKey(dhcp, "bare")
}

func TestEnrollingWithANewKeyAndIDReplacesThoseInTheMarker(t *testing.T) {
	s := newSite(t, lab.Options{})
	address := s.adoptableMachine("old")
	_, lostKey := newKeyPair(t)
	s.Master.PutKey(saltmaster.Accepted, "old", lostKey)
	s.start("adopt", "-y", "-p", dhcp, "old").ends(machine.Adopted)

	s.start("enroll", "-p", s.profile(dhcp, "minion: {append_domain: example.com}"), "old", "--host", address).ends(machine.Ready)
	s.hasKeys(saltsim.KeyList{Accepted: []string{"old.example.com"}})
	s.ownsItsKey(dhcp, "old")
}

func TestEnrollingAVMThatWasHandedOverWithoutAMinion(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.up(linux, "web").ends(machine.Created)
	s.changesNothing(func() {
		s.start("enroll", "-p", vCenterLinux, "db", "--host", s.addressOf("web")).fails(machine.Preflight, machine.KeyConflict, "is already web")
	})
	s.start("enroll", "-p", vCenterLinux, "web", "--host", s.addressOf("web")).ends(machine.Ready)
	s.ownsItsKey(linux, "web")
}

func TestEnrollGivesNoOtherGuestTheNameOfAMachineOfOurs(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.up(linux, "web").ends(machine.Created)
	_, address := s.existingMachine("bare")
	s.changesNothing(func() {
		s.start("enroll", "-p", dhcp, "web", "--host", address).fails(machine.Preflight, machine.NameTaken, "on the provider vcenter")
	})

	// Enrolling needs no hypervisor, but says what it could not find out.
	s.edit("cloud.providers.d/vcenter.conf", lab.VCenterPassword, "lab-secret-wrong")
	s.start("enroll", "-p", dhcp, "bare", "--host", address).ends(machine.Ready).says("it is not known whether this is a VM of Muster's")
}
