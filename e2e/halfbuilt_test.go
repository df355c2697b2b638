package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/machine"
)

const (
	proxmoxLinux = "proxmox-linux"
	vCenterLinux = "vcenter-linux"
)

// failLate leaves a running, half-built machine that has Salt installed. Its minion was
// given an address at which no master listens.
func (s *site) failLate(name, parent string, settings ...string) {
	s.t.Helper()
	s.tune("phases: {accept: {timeout: 1s}}")
	profile := s.profile(parent, append(settings, "minion: {master: 127.0.0.99}")...)
	s.up(profile, name).fails(machine.Accept, machine.KeyNotPresented)
	s.tune("phases: {accept: {timeout: 5m}}")
}

// needsRebuild requires that plan and up both refuse the profile at once, saying so.
func (s *site) needsRebuild(profile string, texts ...string) {
	s.t.Helper()
	s.changesNothing(func() {
		s.start("plan", "-p", profile, "web").exits(1).says("needs-rebuild").says(texts...)
		s.up(profile, "web").fails(machine.Preflight, machine.NeedsRebuild, texts...)
	})
}

// makeFormatOne leaves web's marker as the first release would have written it.
func (s *site) makeFormatOne() {
	s.t.Helper()
	downgrade := func(text string) string {
		var marker map[string]any
		must(s.t, json.Unmarshal([]byte(text), &marker))
		delete(marker, "settings")
		delete(marker, "built")
		marker["v"] = 1
		data, err := json.Marshal(marker)
		must(s.t, err)
		return string(data)
	}
	if vm, onProxmox := s.VM("web"); onProxmox {
		description := regexp.MustCompile(`\{.*\}`).ReplaceAllStringFunc(vm.Config["description"], downgrade)
		must(s.t, s.Cluster.SetConfig(vm.ID, "description", description))
		return
	}
	must(s.t, s.VCenter.SetOption("web", "muster.marker", downgrade(s.onVCenter("web").ExtraConfig["muster.marker"])))
}

// powerCalls lists the requests so far to shut a guest down or to cut its power.
func (s *site) powerCalls() (calls []string) {
	for _, call := range s.Cluster.Calls() {
		if _, action, found := strings.Cut(call.Path, "/status/"); found && action != "start" {
			calls = append(calls, action)
		}
	}
	for _, change := range s.VCenter.Changes() {
		if action, found := map[string]string{"ShutdownGuest": "shutdown", "PowerOffVM_Task": "stop"}[change.Method]; found {
			calls = append(calls, action)
		}
	}
	return calls
}

func nicAt(address string) string {
	return fmt.Sprintf("devices: {network: {Network adapter 1: {ip: %s, subnet_mask: 255.255.255.0}}}", address)
}

func TestCorrectedHardwareReachesAHalfBuiltMachine(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		parent, cores string
		formatOne     bool
	}{
		{dhcp, "cores", false}, {proxmoxLinux, "cores", true}, {sysprep, "num_cpus", true}, {vCenterLinux, "num_cpus", false},
	} {
		t.Run(test.parent, func(t *testing.T) {
			s := newSite(t, lab.Options{})
			s.failLate("web", test.parent, "memory: 8192")
			if test.formatOne {
				s.makeFormatOne()
			}
			profile := s.profile(test.parent, "memory: 6144", test.cores+": 4", "grains: {role: corrected}")
			s.changesNothing(func() { s.start("plan", "-p", profile, "web").exits(0).says("shut down to change", "memory from 8192") })

			s.up(profile, "web").ends(machine.Ready).says("was shut down to change")
			s.hasBuilt("web")
			vm := s.State().VMs[0]
			equal(t, "memory and cores", []int{6144, 4}, []int{vm.Memory, vm.Cores})
			equal[any](t, "grain", "corrected", s.Master.Grains("web")["role"])
			equal(t, "power calls", []string{"shutdown"}, s.powerCalls())
		})
	}
}

func TestWhatAHalfBuiltMachineHasConsumedNeedsARebuild(t *testing.T) {
	t.Parallel()
	type edit struct{ setting, says string }
	for parent, test := range map[string]struct {
		built []string
		edits []edit
		// oldMarker is an edit that shows even without the marker's record.
		oldMarker edit
	}{
		dhcp: {
			built: []string{"memory: 2048", "ipconfig0: ip=127.77.0.21/24", "scsi1: local:8", "net0: virtio,bridge=vmbr0,tag=5"},
			edits: []edit{
				{fmt.Sprint("clone_from: ", lab.CloudbaseTemplate), fmt.Sprintf("clone_from from %d to %d", lab.DHCPTemplate, lab.CloudbaseTemplate)},
				{"memory: null", "memory from 2048 to (not set)"},
				{"scsi1: local:4", "scsi1 from local:8 to local:4"},
				{"net0: virtio,bridge=vmbr0", "net0 from virtio,bridge=vmbr0,tag=5 to virtio,bridge=vmbr0"},
				{"computer_name: other", "computer_name from web to other"},
				{`win_install_dir: 'D:\Salt'`, "win_install_dir from (not set) to D:"},
			},
			oldMarker: edit{"ipconfig0: ip=127.77.0.22/24", "ipconfig0 from ip=127.77.0.21/24 to ip=127.77.0.22/24"},
		},
		proxmoxLinux: {
			built:     []string{"ipconfig0: ip=127.77.0.31/24"},
			edits:     []edit{{"time_zone: Europe/Zurich", "time_zone from (not set) to Europe/Zurich"}, {"keysize: 2048", "keysize from 4096 to 2048"}},
			oldMarker: edit{"ipconfig0: ip=127.77.0.32/24", "ipconfig0 from ip=127.77.0.31/24 to ip=127.77.0.32/24"},
		},
		sysprep: {
			built: []string{nicAt("127.77.0.21")},
			edits: []edit{
				{"folder: Templates", "folder from Servers/Windows to Templates"},
				{"time_zone: UTC", "time_zone from (not set) to UTC"},
				{"dns_servers: [127.77.0.53]", "dns_servers from (not set) to 127.77.0.53"},
			},
			oldMarker: edit{nicAt("127.77.0.22"), "devices.network.Network adapter 1.ip from 127.77.0.21"},
		},
	} {
		t.Run(parent, func(t *testing.T) {
			s := newSite(t, lab.Options{})
			s.failLate("web", parent, test.built...)
			s.profile(parent, test.built...)
			edited := func(edits ...edit) (profile string, texts []string) {
				text := "edited:\n  extends: custom\n"
				for _, e := range edits {
					text += "  " + e.setting + "\n"
					texts = append(texts, e.says)
				}
				s.write("cloud.profiles.d/edited.conf", "%s", text)
				return "edited", texts
			}
			profile, texts := edited(append(test.edits, test.oldMarker)...)
			s.needsRebuild(profile, texts...)

			s.makeFormatOne()
			profile, texts = edited(test.oldMarker)
			s.needsRebuild(profile, texts...)

			s.up("custom", "web").ends(machine.Ready)
			s.hasBuilt("web")
			equal(t, "power calls", nil, s.powerCalls())
		})
	}
}

func TestAPausedHalfBuiltMachineIsShutDownToo(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.failLate("web", proxmoxLinux)
	vm, _ := s.VM("web")
	must(t, s.Cluster.Pause(vm.ID))
	s.up(s.profile(proxmoxLinux, "memory: 6144"), "web").ends(machine.Ready)
	equal(t, "power calls", []string{"resume", "shutdown"}, s.powerCalls())
}

func TestTheGuestTellsItsNameWhereTheMarkerCannot(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.failLate("web", dhcp)
	s.makeFormatOne()
	s.up(s.profile(dhcp, "computer_name: other"), "web").fails(machine.Reboot, machine.NeedsRebuild, "computer_name from", "to other")
}

func TestAHalfBuiltMachineTakesAnotherMinionID(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.failLate("web", proxmoxLinux)
	s.up(s.profile(proxmoxLinux, "minion: {id: web.example.com}"), "web").ends(machine.Ready)
	s.hasKeys(saltsim.KeyList{Accepted: []string{"web.example.com"}})
	equal(t, "power calls", nil, s.powerCalls())
}

func TestTheMarkerHoldsNoSecretSetting(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.up(s.profile(vCenterLinux,
		"minion: {s3.key: hush-1}", "grains: {pin: hush-2}", "preflight_cmds: [echo hush-3]", "extra_config: {guestinfo.pin: hush-4}",
	), "web").ends(machine.Ready)
	marker := s.onVCenter("web").ExtraConfig["muster.marker"]
	contains(t, marker, `"clonefrom":"`+lab.LinuxTemplate, `"grains":"sha256:`, `"extra_config.guestinfo.pin":"sha256:`)
	if strings.Contains(marker, "hush") || strings.Contains(marker, "lab-secret") {
		t.Errorf("the marker is %s", marker)
	}
}
