package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/blackhole"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

// findsFaults requires that doctor ends with exactly those failures, each written as
// "name: fault", and returns all checks by name.
func (p *process) findsFaults(want ...string) map[string]machine.Check {
	p.t.Helper()
	var diagnosis machine.Diagnosis
	p.exits(min(len(want), 1)).decode(&diagnosis)
	var failures []string
	byName := map[string]machine.Check{}
	for _, check := range diagnosis.Checks {
		byName[check.Name] = check
		if !check.OK {
			failures = append(failures, fmt.Sprintf("%s: %s", check.Name, check.Fault))
		}
	}
	equal(p.t, "failures", want, failures)
	return byName
}

func TestDoctorChecksTheSiteAndAdvancesNoRun(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.start("doctor", "--out", "text").exits(0).says("provider vcenter privileges: enough", "guests: not checked", "0 failed")
	if _, err := os.Stat(s.stateDir); err == nil {
		t.Error("doctor made a state folder")
	}

	hold := s.Cluster.HoldClone(pvesim.Stub)
	up := s.up(dhcp, "web")
	up.until("the clone began", closed(hold.Reached()))
	up.kill()
	hold.Release()
	calls := s.Changes()
	contains(t, s.start("doctor").findsFaults()["search attributes"].Detail, "MusterPhase")
	equal(t, "changing calls", calls, s.Changes())
	s.start("doctor", "web", "--here").exits(2).says("takes no name")
}

func TestADroppedGuestFailsWithTheRuleToAdd(t *testing.T) {
	s := newSite(t, lab.Options{})
	dropped, _ := blackhole.At(t, "127.0.53.3:0")
	s.tune("phases: {customize: {timeout: 12s}, clean-up: {timeout: 1s}}")
	profile := s.profile("proxmox-linux", "ssh_host: 127.0.53.3", fmt.Sprint("ssh_port: ", dropped.Port()))
	s.up(profile, "db").fails(machine.Customize, machine.GuestUnreachable,
		dropped.String(), fmt.Sprintf("allow egress to 127.0.53.3/32 on TCP port %d", dropped.Port()), "networkPolicy.guests")
}

func TestTeamDoctorNamesADroppedTemporal(t *testing.T) {
	t.Parallel()
	dropped, _ := blackhole.At(t, "127.0.0.1:0")
	checks := launch(t, binary(t, "starter"), []string{"TEMPORAL_ADDRESS=" + dropped.String()}, "doctor", "--out", "json").findsFaults("temporal: dropped")
	contains(t, checks["temporal"].Detail, fmt.Sprint("TCP port ", dropped.Port()), "networkPolicy.temporal")
	equal(t, "the cause", "temporal", checks["site"].Cause)
}

func TestTeamDoctorAsksTheWorkers(t *testing.T) {
	s := newWorkerSite(t).site
	work := func(args ...string) {
		*s.processes = append(*s.processes, launch(t, binary(t, "worker"), s.env, append(args, "-c", s.configDir)...))
	}
	client := *s
	lost := *s
	client.configDir = t.TempDir()
	lost.env = append(slices.Clone(s.env), "TEMPORAL_NAMESPACE=nowhere")

	// Before there is any worker.
	s.start("doctor", "--here", "--wait", "5m").findsFaults()
	lost.start("doctor").findsFaults("temporal: configuration")
	client.start("doctor").findsFaults("worker on muster: no-worker")

	// The remote site's worker cannot reach Vault, so it never becomes ready.
	vault, _ := blackhole.At(t, "127.0.0.1:0")
	s.write("cloud.conf.d/vault.conf", "store: {driver: vault}\nvault: {server: {url: 'https://%s'}, auth: {token: lab-secret}}\n", vault)
	s.tune("task_queues: {proxmox: west}")
	s.edit("cloud.providers.d/proxmox.conf", lab.ProxmoxPassword, "sdb://store/secret/muster/proxmox")
	waiting := client.start("doctor", "--wait", "5m")
	work()
	work("--task-queue", "west")
	checks := waiting.findsFaults("vault path, from west: dropped")
	equal(t, "why the worker takes no work", "vault path, from west", checks["worker on west"].Cause)
	contains(t, checks["provider vcenter privileges"].Detail, "enough")
	for name := range checks {
		if strings.HasPrefix(name, "provider ") && strings.HasPrefix(name, "provider proxmox") != strings.HasSuffix(name, ", from west") {
			t.Errorf("%q was checked from the wrong queue", name)
		}
	}

	s.edit("cloud.providers.d/proxmox.conf", "sdb://store/secret/muster/proxmox", lab.ProxmoxPassword)
	contains(t, client.start("doctor", "--wait", "5m").findsFaults()["worker on west"].Detail, "polls")
	equal(t, "changing calls", 0, s.Changes())
}
