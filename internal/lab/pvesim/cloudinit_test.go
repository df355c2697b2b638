package pvesim_test

import (
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/sim"
)

// recorder is an emulated guest that only notes the hardware that it is started on.
type recorder struct {
	sim.Emulated
	machine sim.Machine
}

func (r *recorder) Start(machine sim.Machine) error {
	r.machine = machine
	return nil
}

func (r *recorder) Discard() {}

func startedWith(t *testing.T, config map[string]string) sim.Machine {
	t.Helper()
	config["scsi0"] = "local:vm-300-disk-0,size=8G"
	config["ide2"] = "local:vm-300-cloudinit,media=cdrom"
	config["net0"] = "virtio=BC:24:11:AA:BB:CC,bridge=vmbr0"
	guest := &recorder{}
	if err := start(t, pvesim.Config{}).AddVM(pvesim.VM{ID: 300, Name: "web", Config: config, Guest: guest, Running: true}); err != nil {
		t.Fatal(err)
	}
	return guest.machine
}

func TestTheCloudInitDriveHasWhatProxmoxWrites(t *testing.T) {
	files := startedWith(t, map[string]string{
		"ciuser": "deploy", "cipassword": "$5$salt$hash", "sshkeys": url.PathEscape("ssh-ed25519 AAAA one\n\nssh-rsa BBBB two\n"),
		"searchdomain": "example.com", "nameserver": "192.0.2.53 192.0.2.54", "ipconfig0": "ip=192.0.2.10/24,gw=192.0.2.1,ip6=auto",
		"net1": "virtio=BC:24:11:AA:BB:DD,bridge=vmbr0",
	}).CloudInitFiles
	want := map[string]string{
		"user-data": `#cloud-config
hostname: web
manage_etc_hosts: true
fqdn: web.example.com
user: deploy
password: $5$salt$hash
ssh_authorized_keys:
  - ssh-ed25519 AAAA one
  - ssh-rsa BBBB two
chpasswd:
  expire: False
users:
  - default
package_upgrade: true
`,
		"network-config": `version: 1
config:
    - type: physical
      name: eth0
      mac_address: 'bc:24:11:aa:bb:cc'
      subnets:
      - type: static
        address: '192.0.2.10'
        netmask: '255.255.255.0'
        gateway: '192.0.2.1'
      - type: ipv6_slaac
    - type: nameserver
      address:
      - '192.0.2.53'
      - '192.0.2.54'
      search:
      - 'example.com'
`,
	}
	for name, content := range want {
		if diff := cmp.Diff(content, files[name]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}

	asRoot := startedWith(t, map[string]string{"ciuser": "root", "ciupgrade": "0"}).CloudInitFiles
	const rootData = "#cloud-config\nhostname: web\nmanage_etc_hosts: true\nfqdn: web\nuser: root\ndisable_root: False\nchpasswd:\n  expire: False\n"
	if diff := cmp.Diff(rootData, asRoot["user-data"]); diff != "" {
		t.Errorf("user-data for root (-want +got):\n%s", diff)
	}
	if asRoot["meta-data"] == files["meta-data"] {
		t.Errorf("two different drives have the same %s", files["meta-data"])
	}
}
