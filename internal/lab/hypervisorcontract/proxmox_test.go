package hypervisorcontract_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/hypervisor/proxmox"
	contract "example.com/muster/internal/lab/hypervisorcontract"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/machine"
)

const templateID = 100

type proxmoxSite struct {
	*pvesim.Cluster
	t        *testing.T
	endpoint machine.ProxmoxEndpoint
	// lastID is the last id that the test gave out. These ids are below the range for
	// clones.
	lastID int
}

func TestProxmox(t *testing.T) {
	t.Parallel()
	contract.Run(t, func(t *testing.T, template sim.Guest, injector *contract.FaultInjector) contract.Site {
		return newProxmox(t, template, injector, 40*time.Millisecond, 15*time.Millisecond)
	})
}

func newProxmox(t *testing.T, template sim.Guest, injector *contract.FaultInjector, cloneDelay, taskDelay time.Duration) *proxmoxSite {
	cluster, err := pvesim.New(pvesim.Config{
		Nodes:      []string{"pve", "pve2"},
		Users:      []pvesim.User{{Name: "muster@pve", Password: password}},
		CloneDelay: cloneDelay, TaskDelay: taskDelay, StatsInterval: time.Hour,
	})
	must(t, err)
	t.Cleanup(cluster.Close)
	must(t, cluster.AddVM(pvesim.VM{ID: templateID, Name: "template", Template: true, Guest: template,
		Config: map[string]string{"agent": "1", "scsi0": "local:base-100-disk-0,size=32G", "ide2": "local:vm-100-cloudinit,media=cdrom"}}))
	s := &proxmoxSite{Cluster: cluster, t: t, lastID: templateID, endpoint: machine.ProxmoxEndpoint{Login: login("muster@pve")}}
	s.endpoint.URL, s.endpoint.TLS = serve(t, injector.Wrap(cluster, proxmoxKind))
	return s
}

func proxmoxKind(r *http.Request, _ []byte) contract.Kind {
	switch {
	case strings.HasSuffix(r.URL.Path, "/access/ticket"):
		return contract.Housekeeping
	case r.Method == http.MethodGet:
		return contract.Lookup
	}
	return contract.Change
}

func (s *proxmoxSite) Connect() contract.Hypervisor {
	client, err := proxmox.New(s.endpoint, secrets{})
	must(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

func (s *proxmoxSite) Spec(name string) machine.Spec {
	return machine.Spec{Name: name, Profile: "windows", Deploy: true, Policy: machine.DefaultPolicy(), Proxmox: &machine.Proxmox{
		Endpoint: s.endpoint, TemplateID: templateID, VMName: name, Full: new(true), IDRange: machine.IDRange{First: 1000, Last: 999999},
		Settings: map[string]string{"cores": strconv.Itoa(contract.SpecCPUs), "scsi1": "local-lvm:8", "ipconfig0": "ip=dhcp"},
	}}
}

func (s *proxmoxSite) VMs() (all []contract.VMState) {
	for _, vm := range s.Cluster.VMs() {
		state := contract.VMState{
			ID: strconv.Itoa(vm.ID), Name: vm.Name, Notes: vm.Config["description"],
			Running: vm.Running, CPUs: number(vm.Config["cores"]), Guest: vm.Guest,
		}
		// A disk that was replaced is still there, as an unused one.
		for _, value := range vm.Config {
			if strings.Contains(value, "-disk-") {
				state.Disks++
			}
		}
		if !vm.Template {
			all = append(all, state)
		}
	}
	return all
}

func (s *proxmoxSite) AddUnmanaged(name string) error {
	s.lastID++
	return s.AddVM(pvesim.VM{ID: s.lastID, Name: name, Running: true, Config: map[string]string{"agent": "1"}})
}

func (s *proxmoxSite) Copy(id, name string) error {
	s.lastID++
	return s.CopyVM(number(id), s.lastID, name)
}

func (s *proxmoxSite) Replicate(id string, mayChange bool) (string, error) {
	s.lastID++
	return strconv.Itoa(s.lastID), s.RestoreVM(number(id), pvesim.Restore{ID: s.lastID, Unprotected: mayChange})
}

func (s *proxmoxSite) Relocate(id string) (string, error) { return id, s.MoveVM(number(id), "pve2") }

func (s *proxmoxSite) AddLegacy(name, notes string) error {
	s.lastID++
	return s.AddVM(pvesim.VM{ID: s.lastID, Name: name, Running: true, Unprotected: true, Config: map[string]string{"description": notes}})
}

func (s *proxmoxSite) Bottleneck() string {
	return "storage local on pve at " + strings.TrimPrefix(s.endpoint.URL, "https://")
}

func (s *proxmoxSite) SetMarker(id, marker string) error {
	if marker != "" {
		marker = "<!-- muster-marker " + marker + " -->"
	}
	return s.SetConfig(number(id), "description", marker)
}

func (s *proxmoxSite) Delete(id string) error { return s.DeleteVM(number(id)) }
func (s *proxmoxSite) ExpireLogins()          { s.ExpireTickets() }

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
