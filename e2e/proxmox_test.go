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
