package e2e

import (
	"slices"
	"strings"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/fastlinux"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/machine"
)

// The lab's Linux profiles that get a minion.
const (
	cloudImage = "proxmox-linux"
	linuxPrep  = "vcenter-linux"
)

func (s *site) linux(name string) *fastlinux.Guest { return s.Guest(name).(*fastlinux.Guest) }

func (p *process) result(name string) machine.Result {
	p.t.Helper()
	results := p.results()
	i := slices.IndexFunc(results, func(result machine.Result) bool { return result.Name == name })
	if i < 0 {
		p.t.Fatalf("there is no result for %s", name)
	}
	return results[i]
}

func TestOneMapOfWindowsAndLinux(t *testing.T) {
	s := newSite(t, lab.Options{
		Faults: []lab.Fault{lab.LateUser, lab.Ungeneralized}, Password: awkwardPassword,
		TuneFastLinux: func(c *fastlinux.Config) {
			c.WantsReboot = !c.CloudInit
			c.StaleMinion = !c.CloudInit
		},
	})
	s.write("files/motd", "welcome\n")
	s.write("cloud.maps.d/mixed.map", `%s: [win1]
vcenter-windows: [win2]
%s:
  - web.example.com:
      requires: [db]
      ipconfig0: ip=127.77.0.31/24
      time_zone: Europe/Berlin
      grains: {role: "it's $HOME; true"}
      script_args: -P stable '3006;'
      script_env: {REPO_TOKEN: lab-secret-repo}
      file_map: {files/motd: /etc/motd}
      preflight_cmds: [test -f /etc/motd, echo before >> /tmp/order]
      inline_script: [salt-call test.ping, echo after >> /tmp/order]
%s:
  - db: {ssh_username: [nobody, %s]}
`, dhcp, cloudImage, linuxPrep, lab.LinuxUser)

	up := s.start("up", "-m", "mixed.map", "-y").ends(machine.Ready, machine.Ready, machine.Ready, machine.Ready)
	s.hasBuilt("db", "web.example.com", "win1", "win2")

	web := up.result("web.example.com")
	facts := s.linux("web.example.com").Facts()
	equal(t, "web's route", []any{"127.77.0.31", machine.SSHTransport}, []any{web.Address, web.Transport})
	equal(t, "web's name, restarts, zone and refused logons", []any{"web", 0, "Europe/Berlin", 3},
		[]any{s.linux("web.example.com").Report().Hostname, s.linux("web.example.com").Report().Reboots, facts.TimeZone, facts.RefusedLogons})
	equal(t, "web's files", []string{"welcome\n", "before\nafter\n"}, []string{facts.Files["/etc/motd"], facts.Files["/tmp/order"]})
	contains(t, facts.Files[fastlinux.ArgumentsFile], "-P stable 3006;")
	grains := s.Master.Grains("web.example.com")
	equal(t, "web's grains", []any{"it's $HOME; true", map[string]any{"driver": "proxmox", "provider": "proxmox:proxmox", "profile": cloudImage}},
		[]any{grains["role"], grains["salt-cloud"]})
	equal(t, "web's warnings, with host keys from cloud-init", 1, len(web.Warnings))
	contains(t, strings.Join(web.Warnings, "\n"), "machine-id")

	// LinuxPrep restarts once, and the upgraded packages ask for another.
	db := s.linux("db")
	equal(t, "db's name, restarts, refused logons and old grain", []any{"db", 2, 1, nil},
		[]any{db.Report().Hostname, db.Report().Reboots, db.Facts().RefusedLogons, s.Master.Grains("db")["from_template"]})
	contains(t, strings.Join(up.result("db").Warnings, "\n"), "machine-id", "SSH host keys", fastlinux.StaleID+"; that key was removed")
	for name := range db.Facts().Files {
		if strings.HasPrefix(name, "/var/lib/muster/staging") {
			t.Errorf("%s is left in db", name)
		}
	}

	s.changesNothing(func() {
		s.start("up", "-m", "mixed.map", "-y").ends(machine.Unchanged, machine.Unchanged, machine.Unchanged, machine.Unchanged)
	})
}

func TestLinuxFailuresExplainThemselvesAndAreMended(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.tune("phases: {accept: {timeout: 1s}}")
	s.write("cloud.maps.d/broken.map", `%s:
  - lost: {minion: {master: nowhere.example.com}}
  - inline: {inline_script: [echo once >> /tmp/count, echo no such state && exit 3]}
  - halfkey: {key_filename: cloud}
%s:
  - locked: {ssh_password: lab-secret-wrong}
  - bare: {salt_packages: null, script: None}
`, cloudImage, linuxPrep)

	up := s.start("up", "-m", "broken.map", "-y").exits(1)
	for name, want := range map[string]struct {
		code  machine.Code
		texts []string
	}{
		"lost":    {machine.KeyNotPresented, []string{"cannot resolve the master's name nowhere.example.com", "root /etc/salt", "DNS lookup"}},
		"inline":  {machine.InstallFailed, []string{"entry 2 of inline_script exited with code 3", "no such state"}},
		"halfkey": {machine.BadInput, []string{"is not an SSH private key"}},
		"locked":  {machine.GuestLoginFailed, []string{"7 times", "ssh_password"}},
		"bare":    {machine.InstallFailed, []string{"Salt is not installed"}},
	} {
		failure := up.result(name).Failure
		if failure == nil || failure.Code != want.code {
			t.Fatalf("%s ended with %+v, want %s", name, failure, want.code)
		}
		said := failure.Message + "\n" + failure.Remedy
		contains(t, said, want.texts...)
		if strings.Contains(strings.ToLower(said), "win") {
			t.Errorf("%s is told about Windows: %s", name, said)
		}
	}
	s.hasKeys(saltsim.KeyList{})
	equal(t, "the guest of a machine that preflight refused", nil, s.Guest("halfkey"))

	// The commands go on from the one that failed.
	s.edit("cloud.maps.d/broken.map", "exit 3", "true")
	s.tune("phases: {accept: {timeout: 5m}}")
	s.start("up", "-m", "broken.map", "-y", "inline").ends(machine.Ready)
	equal(t, "runs of the first command", "once\n", s.linux("inline").Facts().Files["/tmp/count"])

	address := up.result("bare").Address
	s.start("doctor", "-p", linuxPrep, "bare", "--host", address).exits(1).says("there is no salt-minion service")
	s.start("--bootstrap", address, "bare", "-p", linuxPrep).exits(0)
	s.start("enroll", "-p", linuxPrep, "bare", "--host", address).ends(machine.Ready)
	equal(t, "installs in bare", 1, s.linux("bare").Report().Installs)
	s.hasKeys(saltsim.KeyList{Accepted: []string{"bare", "inline"}})
	s.start("doctor", "inline").exits(0).says("root /etc/salt", "as root")
}
