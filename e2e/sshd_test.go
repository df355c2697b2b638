package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/sshguest"
	"example.com/muster/internal/lab/standin"
	"example.com/muster/machine"
)

func TestTheWholeWorkflowBehindARealSSHServer(t *testing.T) {
	if err := sshguest.Available(); err != nil {
		needs.Skip(t, err.Error())
	}
	s := newSite(t, lab.Options{RealLinux: true, Faults: []lab.Fault{lab.Ungeneralized}, Password: awkwardPassword})
	// A real guest opens real connections when it is diagnosed, so point it at a port that
	// the lab holds.
	s.write("cloud.conf.d/ports.conf", "minion: {master_port: %d, publish_port: %[1]d}\n", s.Ports.SMB)
	s.write("files/motd", "welcome\n")
	s.write("cloud.maps.d/real.map", `%s:
  - web.example.com:
      keysize: 2048
      ipconfig0: ip=127.77.0.31/24
      time_zone: Europe/Berlin
      grains: {role: "it's $HOME; true"}
      script_args: -A 127.0.0.1 'two words' '$HOME;'
      script_env: {LAB_VARIABLE: "lab-secret $x 'y'"}
      file_map: {files/motd: /etc/motd}
      preflight_cmds: [cat /etc/motd >> /root/order]
      inline_script: ['echo "after $(id -un)" >> /root/order']
  - db: {keysize: 2048, ssh_username: [nobody, %s], key_filename: null, ssh_password: %[3]q, sudo_password: %[3]q, salt_packages: %[4]q}
`, cloudImage, lab.LinuxUser, s.Password, s.RealPackage)

	up := s.start("up", "-m", "real.map", "-y").ends(machine.Ready, machine.Ready)
	s.hasBuilt("db", "web.example.com")
	web := s.Guest("web.example.com").(*sshguest.Guest)
	read := func(path string) string {
		content, err := web.ReadFile(path)
		must(t, err)
		return string(content)
	}
	equal(t, "web's name, commands, arguments and grain", []any{"web", "welcome\nafter root\n", "-A\x00127.0.0.1\x00two words\x00$HOME;\x00", "it's $HOME; true"},
		[]any{web.Report().Hostname, read("/root/order"), read("/lab/script-arguments"), s.Master.Grains("web.example.com")["role"]})
	contains(t, read("/lab/script-variable"), fmt.Sprintf("%x", sha256.Sum256([]byte("lab-secret $x 'y'"))))
	contains(t, strings.Join(up.result("db").Warnings, "\n"), "machine-id")
	s.start("doctor", "db").exits(0).says("root /etc/salt", standin.SaltVersion+" is running")
}
