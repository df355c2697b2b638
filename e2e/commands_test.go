package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	// The demo must not go near a Temporal that the user has configured.
	demo := launch(t, binary(t, "starter"), []string{"TMPDIR=" + temporary, "TEMPORAL_ADDRESS=127.0.0.1:1"}, "demo").exits(0)
	demo.says("Simulated:", "desktop.example.com  ready", "1 accepted, 0 pending, 0 denied", "violations: 0")
	for _, phase := range machine.ProvisionPhases() {
		demo.says(": " + string(phase) + "\n")
	}
	left, err := os.ReadDir(temporary)
	must(t, err)
	equal(t, "files left behind", 0, len(left))
}

func TestTheLabAsACommand(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	starter := binary(t, "starter")
	serve := launch(t, starter, nil, "lab", "serve", "--dir", dir, "--installer", "3004-2", "--fault", "legacy-root", "--delay", "clone=100ms,boot=100ms")
	serve.until("the lab is ready", func() bool {
		_, err := os.Stat(filepath.Join(dir, "ready"))
		return err == nil
	})
	launch(t, starter, nil, "lab", "serve", "--dir", dir).exits(1).says("another lab")

	env := []string{"MUSTER_STATE_DIR=" + filepath.Join(dir, "state")}
	launch(t, starter, env, "-c", filepath.Join(dir, "etc"), "up", "-p", dhcp, "web").exits(0).says("web  ready  127.")
	check := func() {
		var state lab.State
		launch(t, starter, nil, "lab", "state", "--dir", dir).exits(0).says(`"violations": []`, `"denied": []`).decode(&state)
		state.VMs[0].ID = ""
		equal(t, "VMs", []lab.VMState{{
			Name: "web", Provider: "proxmox", Hostname: "web", Installs: 1, Reboots: 1, Running: true,
			Memory: 4096, Cores: 2, Address: lab.DHCPRange().Addr().Next().String(), Snapshots: []string{},
		}}, state.VMs)
		equal(t, "accepted", []string{"web"}, state.Keys.Accepted)
	}
	check()
	serve.signal(syscall.SIGTERM)
	serve.exits(0)
	check()
}

func TestValidateShowsTheMergedSettings(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.useProxmoxExample()
	s.write("cloud.conf.d/grains.conf", "grains: {answer: 'no', build: '3006.10'}\n")
	var report struct {
		Machines []struct {
			Name, Profile, Driver string
			MinionID              string `yaml:"minion_id"`
			Settings              map[string]any
		}
		Warnings []string
	}
	validate := s.start("validate", "-m", "inframap.conf", "--out", "yaml").exits(0).says(`answer: "no"`, `build: "3006.10"`)
	must(t, yaml.Unmarshal([]byte(validate.stdout.String()), &report))
	m := report.Machines[0]
	equal(t, "machine", []any{desktop, "proxmox-windows", "proxmox", desktop, "********", "win10"},
		[]any{m.Name, m.Profile, m.Driver, m.MinionID, m.Settings["win_password"], m.Settings["ostype"]})
	equal(t, "warnings", nil, report.Warnings)
	equal(t, "logins", 0, s.Cluster.Logins()+s.Master.Logins())
}

func TestVersionAndCompletions(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.start("version").exits(0).says(`"temporal_server": "v1.`)
	starter := binary(t, "starter")
	launch(t, starter, nil, "completion", "bash").exits(0).says("__start_starter")
	launch(t, starter, nil, "__complete", "-c", s.configDir, "up", "-p", "").exits(0).says(static + "\n")
	launch(t, starter, nil, "__complete", "-c", s.configDir, "up", "-m", lab.MapFile, "").exits(0).says(desktop + "\n")
	equal(t, "status", nil, s.status())
}

func TestProxmoxPlacementWithAToken(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.edit("cloud.providers.d/proxmox.conf", "password: "+lab.ProxmoxPassword, "token: "+lab.ProxmoxToken)
	s.up(s.profile(dhcp, "vmid: 4711", "host: proxmox2", "pool: minions", "clone_full: 1", "storage: local-lvm", "memory: 8192"), "web").ends(machine.Ready)
	vm, _ := s.VM("web")
	storage, _, _ := strings.Cut(vm.Config["scsi0"], ":")
	equal(t, "placement", []any{4711, "proxmox2", "minions", "local-lvm", "8192", 0}, []any{vm.ID, vm.Node, vm.Pool, storage, vm.Config["memory"], s.Cluster.Logins()})
}

func TestParallelClonesShareNoID(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.tune("vmid_range: [100, 109]")
	var names []string
	for i := range 10 {
		names = append(names, fmt.Sprint("m", i))
	}
	s.up(dhcp, append(names, "--parallel", "10")...).exits(0)
	s.hasBuilt(names...)
}

func TestRemoteWorkersDoTheWork(t *testing.T) {
	s := newWorkerSite(t).site
	workerConfig := s.configDir
	work := func() *process {
		worker := launch(t, binary(t, "worker"), s.env, "-c", workerConfig)
		*s.processes = append(*s.processes, worker)
		worker.untilItSays("Started Worker")
		return worker
	}
	first := work()
	s.configDir = t.TempDir() // the client has no configuration, only maps
	s.write("secret.map", "%s:\n  - web:\n      win_password: lab-secret-literal\n", dhcp)
	s.changesNothing(func() {
		s.start("up", "-m", "secret.map", "-y").exits(2).says("not sent to remote workers")
		s.start("up", "-m", s.write("bad.map", "%s:\n  - web: {memory: lots}\n", dhcp), "-y").exits(2).says("web: memory")
		s.up(static, "a", "b").exits(2).says("would both end on the address")
	})

	up, hold := s.stoppedInClone(pvesim.Stub, dhcp, "web")
	up.signal(syscall.SIGINT)
	up.exits(130).says("Going on, on the workers")
	first.signal(syscall.SIGTERM)
	first.exits(0)
	work()
	hold.Release()
	s.start("resume", "web").ends(machine.Ready)
	s.hasBuilt("web")
	s.start("doctor", "web").exits(0)
	s.start("destroy", "web", "-y").ends(machine.Destroyed)
	if _, err := os.Stat(s.stateDir); err == nil {
		t.Error("a client made a state folder")
	}
}
