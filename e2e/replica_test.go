package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/lab/vcsim"
	"example.com/muster/machine"
)

// backups is what an operator with backup software can do on one hypervisor.
type backups struct {
	profile string
	// restore makes a copy with the original's name, UUID and marker.
	restore func(s *site, id string, mayChange bool) (copyID string)
	rename  func(s *site, id, name string) error
	remove  func(s *site, id string) error
	ids     func(s *site) []string
}

func eachBackupTool(t *testing.T, test func(*site, backups)) {
	t.Parallel()
	const restoredID = 300
	for name, tool := range map[string]backups{
		"vCenter": {
			profile: sysprep,
			restore: func(s *site, id string, mayChange bool) string {
				copyID, err := s.VCenter.Replicate(id, vcsim.Replica{Folder: "Restored", Unprotected: mayChange})
				must(s.t, err)
				return copyID
			},
			rename: func(s *site, id, name string) error { return s.VCenter.Rename(id, name) },
			remove: func(s *site, id string) error { return s.VCenter.Delete(id) },
			ids: func(s *site) (ids []string) {
				for _, vm := range slices.DeleteFunc(s.VCenter.VMs(), func(vm vcsim.State) bool { return vm.Template }) {
					ids = append(ids, vm.ID)
				}
				return ids
			},
		},
		"Proxmox": {
			profile: dhcp,
			restore: func(s *site, id string, mayChange bool) string {
				must(s.t, s.Cluster.RestoreVM(s.proxmoxID(id), pvesim.Restore{ID: restoredID, Unprotected: mayChange}))
				return strconv.Itoa(restoredID)
			},
			rename: func(s *site, id, name string) error {
				defer s.Cluster.RefreshStats()
				return s.Cluster.SetConfig(s.proxmoxID(id), "name", name)
			},
			remove: func(s *site, id string) error { return s.Cluster.DeleteVM(s.proxmoxID(id)) },
			ids: func(s *site) (ids []string) {
				for _, vm := range slices.DeleteFunc(s.Cluster.VMs(), func(vm pvesim.VM) bool { return vm.Template }) {
					ids = append(ids, strconv.Itoa(vm.ID))
				}
				return ids
			},
		},
	} {
		t.Run(name, func(t *testing.T) { test(newSite(t, lab.Options{}), tool) })
	}
}

func (s *site) proxmoxID(id string) int {
	s.t.Helper()
	number, err := strconv.Atoi(id)
	must(s.t, err)
	return number
}

func TestAReplicaOutlivesTheMachine(t *testing.T) {
	eachBackupTool(t, func(s *site, tool backups) {
		s.up(tool.profile, "web").ends(machine.Ready)
		copyID := tool.restore(s, tool.ids(s)[0], false)
		s.start("destroy", "-y", "web").ends(machine.Destroyed)
		s.hasKeys(saltsim.KeyList{})
		s.changesNothing(func() {
			s.start("destroy", "-y", "-p", tool.profile, "web").exits(1).says("a replica or a restored backup")
			s.up(tool.profile, "web").fails(machine.Preflight, machine.NameTaken, "a replica or a restored backup", "starter adopt")
		})
		equal(s.t, "VMs", []string{copyID}, tool.ids(s))
	})
}

func TestARestoredCopyIsAdoptedOnceTheOriginalIsGone(t *testing.T) {
	eachBackupTool(t, func(s *site, tool backups) {
		// On Proxmox, only the marker identifies a VM that has been renamed and has a
		// different id.
		profile := tool.profile
		if profile == dhcp {
			profile = s.profile(dhcp, "vmid: 250")
		}
		s.up(profile, "web").ends(machine.Ready)
		original := tool.ids(s)[0]
		tool.restore(s, original, true)
		must(s.t, tool.rename(s, original, "web-broken"))
		s.changesNothing(func() {
			adopt := s.start("adopt", "-y", "-p", tool.profile, "web")
			if tool.profile == dhcp {
				adopt.fails(machine.Adopt, machine.NameTaken, "the original still exists as VM "+original)
			} else {
				adopt.ends(machine.Unchanged)
			}
		})

		must(s.t, tool.remove(s, original))
		s.start("adopt", "-y", "-p", tool.profile, "web").ends(machine.Adopted)
		s.start("-a", "start", "-y", "web").exits(0)
		s.up(tool.profile, "web").ends(machine.Unchanged)
		s.start("destroy", "-y", "web").ends(machine.Destroyed)
		s.hasVMs(0)
		s.hasKeys(saltsim.KeyList{})
	})
}

func TestOfTwoVMsThatMayBeTheMachineNeitherIsChanged(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.up(sysprep, "web").ends(machine.Ready)
	original := s.onVCenter("web")
	copyID, err := s.VCenter.Replicate("web", vcsim.Replica{Name: "web_replica"})
	must(t, err)
	// vCenter settles the conflict in the replica's favour.
	must(t, s.VCenter.SetInstanceUUID(original.ID, ""))
	must(t, s.VCenter.SetInstanceUUID(copyID, original.InstanceUUID))
	must(t, s.VCenter.Rename(original.ID, "web_old"))
	s.changesNothing(func() {
		s.start("destroy", "-y", "-p", sysprep, "web").exits(1).says(original.ID, copyID)
		s.up(sysprep, "web").fails(machine.Preflight, machine.NameTaken, original.ID, copyID)
	})
}

func TestAFormatOneMarkerSurvivesRegisteringAgain(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.tune("site: north")
	s.up(linux, "web").ends(machine.Created)
	vm := s.onVCenter("web")
	must(t, s.VCenter.SetOption(vm.ID, "muster.marker", fmt.Sprintf(
		`{"v":1,"owner":"north","name":"web","profile":%q,"vmid":%q,"uuid":%q,"phase":"clone","created":true,"vcenter":{"instance":%q,"booted":true}}`,
		linux, vm.ID, vm.UUID, vm.InstanceUUID)))
	copyID, err := s.VCenter.Replicate(vm.ID, vcsim.Replica{Folder: "Restored"})
	must(t, err)
	_, err = s.VCenter.Reregister(vm.ID)
	must(t, err)

	s.start("destroy", "-y", "web").ends(machine.Destroyed)
	s.hasVMs(1)
	equal(t, "the VM that is left", copyID, s.onVCenter("web").ID)
}
