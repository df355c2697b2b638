package sshguest_test

import (
	"testing"

	"example.com/muster/internal/lab/guestcontract"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/sshguest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	guestcontract.RunLinux(t, guestcontract.LinuxHarness{
		Boot: func(t *testing.T, template guestcontract.LinuxTemplate) guestcontract.Machine {
			var drive *sim.CloudInit
			if template.CloudInit {
				drive = &sim.CloudInit{Hostname: guestcontract.CloudInitName}
			}
			return boot(t, sshguest.Config{
				StaleMinion: template.StaleMinion, MinionWorks: template.MinionWorks, Ungeneralized: template.Ungeneralized,
				WantsReboot: template.WantsReboot, InstallerExits: template.InstallerExits, MinionCrash: template.MinionCrash,
				BusyBox: template.BusyBox, CloudInit: template.CloudInit,
			}, drive).Machine
		},
		Installers: installers,
		Poll:       poll,
	})
}
