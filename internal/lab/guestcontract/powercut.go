package guestcontract

import (
	"slices"
	"strings"

	"example.com/muster/internal/guest"
	"example.com/muster/machine"
)

// powerCut checks that whatever an operation has reported as done survives a power cut
// straight afterwards, and cloud-init's work at the next boot.
func powerCut(d Driver, _, deb machine.InstallFile) {
	t := d.T
	first := d.AwaitIdle(nil)
	if first.ComputerName != CloudInitName {
		t.Errorf("cloud-init has left the guest as %+v", first)
	}
	d.StopInherited()
	d.Do("Customize", func() error {
		return d.Guest().Customize(t.Context(), guest.Customization{ComputerName: "web01", TimeZone: "Europe/Zurich"})
	})
	key := d.SeedKey("")
	d.Install(guest.Installation{Linux: guest.LinuxInstallation{Packages: []machine.InstallFile{deb}}})
	d.Finish(Configuration(key))

	d.PowerCut()
	second := d.AwaitIdle(func(s guest.State) bool { return s.BootID != first.BootID })
	if second.ComputerName != "web01" || second.TimeZone != "Europe/Zurich" || !second.InstallDone {
		t.Errorf("after a power cut the guest is %+v", second)
	}
	// Without this, sudo and Salt's fqdn grain wait for DNS to fail.
	hosts, _ := d.ReadFile("/etc/hosts")
	if !slices.Contains(strings.Fields(string(hosts)), "web01") {
		t.Errorf("after a restart, /etc/hosts lacks the host name:\n%s", hosts)
	}
	if second.Salt == nil || second.Salt.Service.State != guest.ServiceRunning {
		t.Fatalf("after a power cut the minion is %+v", second.Salt)
	}
	d.AwaitConnected(MinionID, key)
	d.CheckNoStaging()
	d.CheckOnlyKeys(key)
	d.CheckInstalls(1)
}
