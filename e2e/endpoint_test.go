package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/machine"
)

func TestAPausedRunSendsNoNewPasswordToItsOldServer(t *testing.T) {
	const newPassword = "lab-secret-for-the-new-server"
	for name, c := range map[string]struct {
		parent string
		// move points the files at another server, and makes the old one accept the new
		// password, so that a run which wrongly sends it there would succeed.
		move func(s *site)
		said string
	}{
		"Proxmox": {dhcp, func(s *site) {
			s.edit("cloud.providers.d/proxmox.conf", fmt.Sprint("port: ", s.ProxmoxPort), "port: 1")
			s.edit("cloud.providers.d/proxmox.conf", lab.ProxmoxPassword, newPassword)
			s.Cluster.SetPassword(lab.ProxmoxUser, newPassword)
		}, "this run began with Proxmox at"},
		"vCenter": {"vcenter-windows", func(s *site) {
			s.edit("cloud.providers.d/vcenter.conf", "url: "+lab.MasterHost, "url: "+otherHost)
		}, "this run began with vCenter at"},
		"salt-api": {dhcp, func(s *site) {
			s.env = []string{"SALT_API=https://127.0.0.1:1"}
			s.edit("cloud", lab.MasterPassword, newPassword)
			s.Master.SetPassword(lab.MasterUser, newPassword)
		}, "this run began with salt-api at"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, lab.Options{})
			s.keepMasterURLInTheEnvironment()
			s.upUntilApproval(s.profile(c.parent, "require_approval: True"), "web").kill()
			c.move(s)
			s.start("approve", "web", "-y").exits(0)
			s.changesNothing(func() { s.start("resume").fails(machine.Preflight, machine.PlanChanged, c.said, "it was not sent") })
		})
	}
}

// keepMasterURLInTheEnvironment makes it a reference, which can change while the
// file does not.
func (s *site) keepMasterURLInTheEnvironment() {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.configDir, "cloud"))
	must(s.t, err)
	address := regexp.MustCompile(`- url: (\S+)`).FindSubmatch(text)[1]
	s.write("cloud.conf.d/sdb.conf", "osenv: {driver: env}\n")
	s.edit("cloud", "- url: "+string(address), "- url: sdb://osenv/SALT_API")
	s.env = []string{"SALT_API=" + string(address)}
}

func TestAPausedRunTakesANewPasswordForTheSameServer(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.upUntilApproval(s.profile(dhcp, "require_approval: True"), "web").kill()
	s.edit("cloud.providers.d/proxmox.conf", lab.ProxmoxPassword, "lab-secret-rotated")
	s.Cluster.SetPassword(lab.ProxmoxUser, "lab-secret-rotated")
	s.start("approve", "web", "-y").exits(0)
	s.start("resume").ends(machine.Ready)
}

func TestAPausedRunSendsNoNewPasswordToItsOldGatewayOrDomain(t *testing.T) {
	for name, c := range map[string]struct{ parent, setting, said string }{
		"gateway": {cloudImage, "gateway: {ssh_gateway: '%s:1', ssh_gateway_password: lab-secret-%[1]s}\n  known_hosts_file: hosts", "at the SSH gateway 127.0.0.2"},
		"domain":  {dhcp, "domain_join: {domain: 'd%s.test', username: joiner, password: lab-secret-%[1]s}", "joiner in the domain d127.0.0.2.test"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, lab.Options{})
			s.write("hosts", "")
			naming := func(server string) string {
				return s.profile(c.parent, "require_approval: True", fmt.Sprintf(c.setting, server))
			}
			s.upUntilApproval(naming("127.0.0.2"), "web").kill()
			naming("127.0.0.3")
			s.start("approve", "web", "-y").exits(0)
			s.changesNothing(func() { s.start("resume").fails(machine.Preflight, machine.PlanChanged, c.said, "it was not sent") })
		})
	}
}
