package proxmox

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

func (l *lab) configure(vm machine.VM, spec machine.Spec) error {
	return poll(func() error { return l.client.Configure(l.t.Context(), vm, spec) })
}

func (l *lab) powerOn(vm machine.VM) {
	l.t.Helper()
	must(l.t, poll(func() error { return l.client.PowerOn(l.t.Context(), vm) }))
}

func TestEverySettingArrivesOnce(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		const keys = "ssh-ed25519 AAAA+b/c= a@example.com\nssh-ed25519 BBBB b"
		spec := l.spec("web1")
		spec.Proxmox.Settings = map[string]string{
			"memory": "4096", "cores": "4", "agent": "1", "onboot": "1", "tags": "web,blue", "sshkeys": keys,
			"net0": "virtio,bridge=vmbr1", "net1": "model=virtio,bridge=vmbr2", "ide2": "local:cloudinit",
			"scsi0": "local:40,discard=on", "scsi1": "ceph:0.5", "efidisk0": "local:1,efitype=4m",
		}
		_, err := l.client.Check(t.Context(), spec)
		must(t, err)
		vm := l.build(spec)
		must(t, l.configure(vm, spec))

		got := l.only("web1").Config
		for key, want := range map[string]string{
			"memory": "4096", "cores": "4", "onboot": "1", "tags": "blue;web",
			"net0":  "virtio=" + strings.ToUpper(vm.Identity.MACs[0]) + ",bridge=vmbr1,firewall=1",
			"scsi0": "local:vm-" + vm.ID + "-disk-0,discard=on,size=40G",
		} {
			equal(t, key, want, got[key])
		}
		decoded, err := url.PathUnescape(got["sshkeys"])
		must(t, err)
		equal(t, "sshkeys", keys, decoded)
		equal(t, "new disk", int64(512<<20), sizeOf(parseDrive(got["scsi1"])))

		calls := len(l.Calls())
		must(t, l.connect().Configure(t.Context(), vm, spec))
		equal(t, "changing calls of a repeat", calls, len(l.Calls()))
	})
}

func TestDiskIsAllocatedOnceDespiteARaceOrALostReply(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		vm := l.build(spec)
		other := l.connect()
		spec.Proxmox.Settings = map[string]string{"scsi1": "local:10"}
		l.justBefore(http.MethodPut, "/config", func() {
			if err := other.Configure(t.Context(), vm, spec); err != nil {
				t.Error(err)
			}
		})
		must(t, l.configure(vm, spec))
		spec.Proxmox.Settings["scsi2"] = "local:10"
		l.Inject(pvesim.Fault{Kind: pvesim.ForwardTimeout, Method: http.MethodPut})
		must(t, l.configure(vm, spec))
		equal(t, "third disk", "local:vm-"+vm.ID+"-disk-2,size=10G", l.only("web1").Config["scsi2"])
	})
}

func TestCloudInitPasswordFollowsOSTypeAndPrecedesFirstBoot(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1.example.com")
		spec.Proxmox.Settings = map[string]string{"ostype": "win10", "ipconfig0": "ip=192.0.2.9/24,gw=192.0.2.1"}
		spec.Proxmox.CloudInitPassword = machine.SecretRef{File: "password"}
		vm := l.build(spec)
		must(t, l.configure(vm, spec))
		l.powerOn(vm)
		truth := l.only(spec.Name)
		data := truth.Guest.(*guest).hardware.Load().CloudInit
		equal(t, "cloud-init", []string{"web1", password, "192.0.2.9/24"}, []string{data.Hostname, data.Password, data.Address.String()})

		writes := len(l.callsTo("/config"))
		must(t, l.configure(vm, spec))
		_, err := l.client.Mark(t.Context(), vm, func(m *machine.Marker) { m.Phase = machine.Customize })
		must(t, err)
		must(t, l.PowerOff(truth.ID))
		must(t, l.configure(vm, spec))
		equal(t, "writes besides the marker's", writes, len(l.callsTo("/config"))-1)
	})
}

func TestOwnershipSurvivesANewSMBIOSAndMAC(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		spec.Proxmox.Settings = map[string]string{
			"smbios1": "uuid=00000000-0000-0000-0000-000000000001,serial=QQ==,base64=1",
			"net0":    "virtio=02:00:00:00:00:aa", "delete": "memory,balloon",
		}
		vm := l.build(spec)
		must(t, l.configure(vm, spec))
		read, err := l.client.Read(t.Context(), vm)
		must(t, err)
		equal(t, "identity", machine.Identity{UUID: vm.Identity.UUID, MACs: []string{"02:00:00:00:00:aa"}}, read.Identity)
		config := l.only("web1").Config
		equal(t, "serial and memory", []string{"QQ==", ""}, []string{parseProperties(config["smbios1"])["serial"], config["memory"]})
	})
}

func TestRefusedSettingIsFinal(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8}).confined()
	spec := l.spec("web1")
	vm := l.build(spec)
	spec.Proxmox.Settings = map[string]string{"args": "-no-reboot"}
	wantFailure(t, l.configure(vm, spec), machine.HypervisorRefused, "only root can set 'args'")
	spec.Proxmox.Settings = map[string]string{"vga": "std"}
	wantFailure(t, l.configure(vm, spec), machine.PermissionDenied, "VM.Config.HWType")
	spec.Proxmox.Settings = map[string]string{"delete": "description"}
	wantFailure(t, l.configure(vm, spec), machine.BadInput, "description")
}

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}
