package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/fastguest"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/saltkey"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

const desktop = "desktop.example.com"

// useExample moves the site to a copy of an example folder, with the lab's
// muster: block added.
func (s *site) useExample(name string) {
	s.t.Helper()
	block, err := os.ReadFile(filepath.Join(s.ConfigDir(), "cloud"))
	must(s.t, err)
	s.configDir = filepath.Join(s.t.TempDir(), "salt")
	must(s.t, os.CopyFS(s.configDir, os.DirFS(filepath.Join("../examples", name))))
	s.write("cloud", "%s", block)
}

// useProxmoxExample swaps only addresses, ports, passwords and paths.
func (s *site) useProxmoxExample() {
	s.t.Helper()
	s.useExample("proxmox-windows")
	const provider, profile = "cloud.providers.d/proxmox.conf", "cloud.profiles.d/proxmox.conf"
	s.edit(provider, "192.0.2.250", lab.MasterHost)
	s.edit(provider, "192.0.2.3", fmt.Sprintf("%s\n  port: %d", lab.MasterHost, s.ProxmoxPort))
	s.edit(provider, "not-a-real-password", lab.ProxmoxPassword)
	s.edit(profile, "192.0.2.240", fmt.Sprintf("%s\n  winrm_port: %d\n  smb_port: %d", lab.StaticAddress, s.Ports.WinRMTLS, s.Ports.SMB))
	s.edit(profile, "not-a-real-password", strconv.Quote(s.Password))
	s.edit(profile, "/srv/installers/Salt-Minion-3004-2-Py3-AMD64-Setup.exe", s.Installer)
}

// The files of saltstack/salt issue 61328, on each release of Proxmox and Salt.
func TestTheReportersFilesGiveAMinionThatAnswers(t *testing.T) {
	t.Parallel()
	for version, release := range map[int]string{7: "3006", 8: "3008", 9: "3006"} {
		t.Run(fmt.Sprintf("Proxmox %d, Salt %s", version, release), func(t *testing.T) {
			s := newSite(t, lab.Options{Installer: "3004-2", ProxmoxVersion: version, SaltRelease: release, Password: awkwardPassword})
			s.useProxmoxExample()
			up := func() *process { return s.start("up", "-m", "inframap.conf", "-y") }

			first := up().exits(0)
			vm, _ := s.VM(desktop)
			equal(t, "results", []machine.Result{{
				Name: desktop, Status: machine.Ready, Phase: machine.VerifyPing, Address: lab.StaticAddress, Transport: machine.WinRMTransport,
				Profile: "proxmox-windows", Provider: "proxmox", Driver: "proxmox", ID: fmt.Sprint(vm.ID),
			}}, first.results())
			for _, phase := range machine.ProvisionPhases() {
				first.says(desktop + ": " + string(phase) + "\n")
			}
			s.hasBuilt(desktop)
			equal(t, "settings", []string{"1", "1", "win10"}, []string{vm.Config["onboot"], vm.Config["agent"], vm.Config["ostype"]})
			contains(t, vm.Config["description"], "Desktop, Windows 10")
			equal(t, "guest", sim.Report{Hostname: "desktop", Reboots: 1}, sim.Report{Hostname: s.State().VMs[0].Hostname, Reboots: s.State().VMs[0].Reboots})

			s.changesNothing(func() { up().ends(machine.Unchanged) })
			must(t, s.Cluster.PowerOff(vm.ID))
			s.changesNothing(func() { up().fails(machine.VerifyPing, machine.NotAnswering, "powered off") })

			s.start("destroy", "-m", "inframap.conf", "-y").ends(machine.Destroyed)
			s.hasVMs(0)
			s.hasKeys(saltsim.KeyList{})
		})
	}
}

// asSaltCloudDid leaves an unmanaged VM as salt-cloud 3004 left one: its key is accepted
// beforehand and put in C:\salt, and then the installer starts the minion. It returns
// that key, and the VM's address.
func (s *site) asSaltCloudDid(name string) (acceptedKey, address string) {
	s.t.Helper()
	guest, address := s.existingMachine(name)
	privateKey, publicKey := newKeyPair(s.t)
	s.Master.PutKey(saltmaster.Accepted, name, publicKey)
	guest.WriteFile(`C:\salt\conf\pki\minion\minion.pem`, []byte(privateKey))
	guest.WriteFile(`C:\salt\conf\pki\minion\minion.pub`, []byte(publicKey))
	installer, err := os.ReadFile(s.Installer)
	must(s.t, err)
	must(s.t, guest.RunInstaller(installer, fmt.Sprintf("/S /master=%s /minion-name=%s", lab.MasterHost, name)))
	eventually(s.t, "the minion has presented a key", func() bool {
		return s.Master.Answers(name) || len(s.State().Keys.Denied) > 0
	})
	return publicKey, address
}

// existingMachine is a running Windows VM that Muster did not build.
func (s *site) existingMachine(name string) (guest *fastguest.Guest, address string) {
	s.t.Helper()
	for _, template := range s.Cluster.VMs() {
		if template.ID == lab.DHCPTemplate {
			guest = template.Guest.Clone().(*fastguest.Guest)
		}
	}
	must(s.t, s.Cluster.AddVM(pvesim.VM{ID: 200 + len(s.State().VMs), Name: name, Running: true, Guest: guest}))
	eventually(s.t, "the machine is up", func() bool {
		for _, nic := range guest.Report().Interfaces {
			for _, prefix := range nic.Addresses {
				if lab.DHCPRange().Contains(prefix.Addr()) {
					address = prefix.Addr().String()
				}
			}
		}
		return address != ""
	})
	return guest, address
}

func fingerprint(t *testing.T, key string) string {
	t.Helper()
	fingerprint, err := saltkey.Fingerprint(key)
	must(t, err)
	return fingerprint
}

// A control test: salt-cloud's order of steps fails on the lab, and only with the
// installer with which it failed on real Salt.
func TestTheLabReproducesTheDuplicateKey(t *testing.T) {
	t.Parallel()
	for installer, want := range map[string]saltsim.KeyList{
		"3004-2": {Accepted: []string{"old"}, Denied: []string{"old"}},
		"3003.3": {Accepted: []string{"old"}},
	} {
		t.Run(installer, func(t *testing.T) {
			s := newSite(t, lab.Options{Installer: installer})
			s.asSaltCloudDid("old")
			s.hasKeys(want)
			equal(t, "answers", len(want.Denied) == 0, s.Master.Answers("old"))
		})
	}
}
