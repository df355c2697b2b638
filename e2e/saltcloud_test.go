package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// cloudTree is salt-cloud's document by alias, driver and name.
type cloudTree map[string]map[string]map[string]any

func (p *process) tree() (tree cloudTree) {
	p.t.Helper()
	p.decode(&tree)
	return tree
}

func (s *site) isRunning(name string) bool {
	vm, _ := s.VM(name)
	return vm.Running
}

// The machines are named like subcommands, which they may be.
func TestSaltCloudsFlagsCreateQueryActAndDestroy(t *testing.T) {
	s := newSite(t, lab.Options{})
	must(t, s.Cluster.AddVM(pvesim.VM{ID: 200, Name: "stranger", Running: true}))
	s.write("cloud.providers.d/ec2.conf", "amazon: {driver: ec2}\n")
	s.write("cloud.conf.d/query.conf", "query.selection: [state, hostname]\n")
	s.write("all.map", "%s: [list, stranger, missing]\n%s: [status]\n", dhcp, linux)

	file := filepath.Join(t.TempDir(), "result.json")
	quiet := s.start("-p", dhcp, "list", "-l", "quiet", "--out-file="+file).exits(0)
	equal(t, "what a quiet command prints", "", quiet.output())
	text, err := os.ReadFile(file)
	must(t, err)
	info, err := os.Stat(file)
	must(t, err)
	var created map[string]struct {
		Deployed   bool
		PrivateIPs []string `json:"private_ips"`
	}
	must(t, json.Unmarshal(text, &created))
	equal(t, "mode, deployed and addresses", []any{os.FileMode(0o600), true, 1}, []any{info.Mode(), created["list"].Deployed, len(created["list"].PrivateIPs)})
	s.start("-p", linux, "status", "--no-deploy", "-k").exits(0).says(`"deployed": false`, "--keep-tmp has no effect")

	s.changesNothing(func() {
		mapped := s.start("-Q", "-m", "all.map").exits(0).says("the provider amazon is skipped").tree()
		equal(t, "the map's machines on Proxmox", []string{"list", "missing", "stranger"}, slices.Sorted(maps.Keys(mapped["proxmox"]["proxmox"])))
		equal[any](t, "a machine with no VM", "Absent", mapped["proxmox"]["proxmox"]["missing"])
		equal[any](t, "a stranger", map[string]any{
			"id": "200", "image": "200", "size": "0", "state": "running", "private_ips": []any{}, "public_ips": []any{},
		}, mapped["proxmox"]["proxmox"]["stranger"])
		selected, _ := s.start("-S").exits(0).tree()["vcenter"]["vmware"]["status"].(map[string]any)
		equal(t, "the selected fields", []string{"hostname", "state"}, slices.Sorted(maps.Keys(selected)))
		images := s.start("--list-images", "vmware", "--out=nested").exits(0).says("vcenter:\n    ----------\n    vmware:", lab.LinuxTemplate)
		if strings.Contains(images.output(), "status:") || strings.Contains(images.output(), "proxmox") {
			t.Errorf("want only vCenter's templates, got:\n%s", images.output())
		}
		s.start("--list-profiles", "vcenter", "--out-indent=-1").exits(0).says(`{"vcenter-linux":{"vcenter":{}},`)
		s.start("-a", "stop", "list").exits(2).says("add -y")
		s.start("-a", "stop", "-y", "stranger").exits(1).says("name-taken", "starter adopt")
	})

	s.start("-ya", "reboot", "list").exits(0).says("list was rebooted.")
	reboots := slices.DeleteFunc(s.Cluster.Calls(), func(call pvesim.Call) bool { return !strings.HasSuffix(call.Path, "/status/reboot") })
	equal(t, "requests to reboot", 1, len(reboots))
	stopped := s.start("-yPa", "stop", "-m", "all.map", "--out-indent=-1").exits(0)
	stopped.says(`{"Not Found":["missing"],"Unmanaged":["stranger"],"proxmox":{"proxmox":{"list":{"Stopped":"list was stopped."}}},"vcenter":{"vmware":{"status":"powered off"}}}`)
	equal(t, "ours and the stranger run", []bool{false, true}, []bool{s.isRunning("list"), s.isRunning("stranger")})
	s.start("-ya", "start", "list").exits(0)
	equal(t, "ours runs", true, s.isRunning("list"))
	equal[any](t, "the result", true, s.start("-yd", "status", "list").exits(0).tree()["vcenter"]["vmware"]["status"])
	s.hasVMs(1)

	// What is on a provider that cannot be asked is not Absent.
	s.edit("cloud.providers.d/proxmox.conf", lab.ProxmoxPassword, "lab-secret-wrong")
	partial := s.start("-F", "-m", "all.map").exits(1).says("hypervisor-login-failed: the provider proxmox")
	equal(t, "the answer", cloudTree{"vcenter": {"vmware": {"status": "Absent"}}}, partial.tree())
}

func TestBootstrapEnrollsWithoutAProfile(t *testing.T) {
	s := newSite(t, lab.Options{})
	_, address := s.existingMachine("bare")
	s.write("cloud.conf.d/login.conf", "win_password: %q\nminion: {master: %s}\n", s.Password, lab.MasterHost)
	s.start("--bootstrap", address, "bare", "win_installer="+s.Installer, "use_winrm=True", "winrm_use_ssl=False",
		fmt.Sprint("winrm_port=", s.Ports.WinRM), fmt.Sprint("smb_port=", s.Ports.SMB)).exits(0).says(`"deployed": true`)
	s.hasBuilt("bare")
}

func TestRemoteWorkersServeSaltCloudsFlags(t *testing.T) {
	s := newWorkerSite(t).site
	launch(t, binary(t, "worker"), s.env, "-c", s.configDir).untilItSays("Started Worker")
	s.configDir = t.TempDir()
	s.write("my.map", "%s: [old, missing]\n", dhcp)
	s.addSaltCloudVM(300, "old")
	_, key := newKeyPair(t)
	s.Master.PutKey(saltmaster.Accepted, "old", key)

	equal(t, "providers", cloudTree{"proxmox": {"proxmox": {}}, "vcenter": {"vmware": {}}}, s.start("--list-providers").exits(0).tree())
	s.start("-Q", "-m", "my.map").exits(0).says(`"missing": "Absent"`, `"id": "300"`)
	s.start("adopt", "-m", "my.map", "-y").ends(machine.Adopted, machine.Absent)
	s.start("list").exits(0).says(`"status": "adopted"`)
	s.start("-Pya", "stop", "old").exits(0).says("old was stopped.")
	must(t, s.Cluster.DeleteVM(300))
	s.start("destroy", "--key-only", "-y", "old").ends(machine.Destroyed)
	s.hasKeys(saltsim.KeyList{})
}

func TestAQueryLargerThanAPayloadArrivesWhole(t *testing.T) {
	s := newSite(t, lab.Options{})
	const vms = 400
	for i := range vms {
		must(t, s.Cluster.AddVM(pvesim.VM{ID: 2000 + i, Name: fmt.Sprint("vm", i), Config: map[string]string{"description": strings.Repeat("x", 7000)}}))
	}
	reads := s.Cluster.ConfigReads()
	full := s.start("-F").exits(0)
	all := len(s.Cluster.VMs())
	equal(t, "VMs shown, and read", []int{all, all}, []int{len(full.tree()["proxmox"]["proxmox"]), s.Cluster.ConfigReads() - reads})
}
