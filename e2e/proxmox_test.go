package e2e

import (
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/machine"
)

// bareClone is only started, and has a cloud-init drive as well as a disk.
const bareClone = "proxmox-linux-bare"

func TestAFailedStartIsNotCreated(t *testing.T) {
	s := newSite(t, faults(lab.StartFails))
	s.up(bareClone, "web").fails(machine.Customize, machine.HypervisorRefused, "start failed", "Cannot allocate memory")
}

// The lab counts it as a violation to start a clone that lacks its disk.
func TestAHalfCloneIsMadeAgain(t *testing.T) {
	s := newSite(t, faults(lab.HalfClone))
	s.up(bareClone, "web").ends(machine.Created).says("killed before it got scsi0")
	s.hasVMs(1)
}

func TestAVolumeThatStaysIsNamedAndBlocksNothing(t *testing.T) {
	s := newSite(t, faults(lab.DiskStays))
	s.up(bareClone, "web").ends(machine.Created)
	s.start("destroy", "-p", bareClone, "web", "-y").ends(machine.Destroyed).says(s.Cluster.Leftovers()[0])
	s.elsewhere().up(bareClone, "web").ends(machine.Created)
	s.hasVMs(1)
}

func TestABuildOutlastsALostQuorum(t *testing.T) {
	s := newSite(t, faults(lab.NoQuorum))
	s.up(bareClone, "web").ends(machine.Created)
	s.hasVMs(1)
}

func TestEveryCommandKnowsPausedAndHibernatedVMs(t *testing.T) {
	for _, how := range []machine.Suspension{machine.Paused, machine.Hibernated} {
		t.Run(string(how), func(t *testing.T) {
			const profile = "proxmox-linux"
			s := newSite(t, lab.Options{})
			suspend := func() {
				vm, _ := s.VM("web")
				if how == machine.Paused {
					must(t, s.Cluster.Pause(vm.ID))
				} else {
					must(t, s.Cluster.Hibernate(vm.ID))
				}
			}
			first := s.elsewhere().up(profile, "web")
			first.until("the VM runs", func() bool {
				vm, _ := s.VM("web")
				return vm.Running
			})
			first.kill()
			suspend()
			s.up(profile, "web").ends(machine.Ready)

			suspend()
			s.changesNothing(func() {
				s.up(profile, "web").fails(machine.VerifyPing, machine.NotAnswering, string(how))
				s.start("list", "--out", "text").exits(0).says(string(how))
				s.start("doctor", "web").exits(1).says("The VM is " + string(how))
			})
			s.start("-a", "start", "web", "-y").exits(0)
			equal(t, "running", true, s.State().VMs[0].Running)

			suspend()
			s.start("-a", "stop", "web", "-y").exits(0)
			stopped, _ := s.VM("web")
			equal(t, "has a process", false, stopped.Running)

			s.start("-a", "start", "web", "-y").exits(0)
			suspend()
			s.start("destroy", "web", "-y").ends(machine.Destroyed)
			s.hasBuilt()
		})
	}
}
