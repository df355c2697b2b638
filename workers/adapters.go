package workers

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"example.com/muster/activities"
	"example.com/muster/internal/guest"
	"example.com/muster/internal/guest/windows"
	"example.com/muster/internal/hypervisor/proxmox"
	"example.com/muster/internal/hypervisor/vsphere"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/saltmaster/api"
	"example.com/muster/internal/saltmaster/local"
	"example.com/muster/internal/transport"
	"example.com/muster/internal/transport/smb"
	"example.com/muster/internal/transport/ssh"
	"example.com/muster/internal/transport/vmtools"
	"example.com/muster/internal/transport/winrm"
	"example.com/muster/machine"
)

// adapters keeps one client, and so one login, for each endpoint.
type adapters struct {
	mu      sync.Mutex
	clients map[string]closer
	files   *configFolder
	// gateways holds each SSH gateway to one host key for the worker's life.
	gateways ssh.Pins
	// agentQueues serves all Proxmox providers, as several may lead to one node.
	agentQueues proxmox.AgentQueues
}

type closer interface{ Close() }

func shared[C closer](a *adapters, endpoint any, connect func() (C, error)) (C, error) {
	var none C
	settings, err := json.Marshal(endpoint)
	if err != nil {
		return none, err
	}
	key := fmt.Sprintf("%T%s", endpoint, settings)
	a.mu.Lock()
	defer a.mu.Unlock()
	if client, ok := a.clients[key].(C); ok {
		return client, nil
	}
	client, err := connect()
	if err != nil {
		return none, err
	}
	if a.clients == nil {
		a.clients = map[string]closer{}
	}
	a.clients[key] = client
	return client, nil
}

func (a *adapters) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, client := range a.clients {
		client.Close()
	}
	a.clients = nil
}

func (a *adapters) Hypervisor(spec machine.Spec) (activities.Hypervisor, error) {
	if spec.IsReferral() {
		return nil, machine.Fail(machine.BadInput, "the provider %s is reached only through the task queue %q", spec.Provider, spec.TaskQueue).
			WithRemedy("Name the machine's profile with -p, or its map with -m.")
	}
	if spec.Proxmox == nil {
		return a.vCenter(spec)
	}
	endpoint := spec.Proxmox.Endpoint
	return shared(a, endpoint, func() (*proxmox.Client, error) {
		return proxmox.New(endpoint, a.files.proxmoxSecrets(endpoint), proxmox.WithAgentQueues(&a.agentQueues))
	})
}

func (a *adapters) vCenter(spec machine.Spec) (*vsphere.Client, error) {
	if spec.VSphere == nil {
		return nil, machine.Fail(machine.BadInput, "this worker has no driver %q", spec.Driver).
			WithRemedy("Run the same release of Muster on every worker.")
	}
	endpoint := spec.VSphere.Endpoint
	return shared(a, endpoint, func() (*vsphere.Client, error) {
		client, err := vsphere.New(endpoint, a.files.vCenterSecrets(endpoint))
		if err == nil {
			client.Guests = a.files
		}
		return client, err
	})
}

func (a *adapters) Master(master machine.Master) (activities.Master, error) {
	return shared(a, master, func() (*saltmaster.Client, error) {
		if master.IsLocal() {
			return local.New(master.Local)
		}
		return api.New(master, a.files.masterSecrets(master))
	})
}

func (a *adapters) ProbeGuest(ctx context.Context, spec machine.Spec, vm machine.VM, route activities.Route) error {
	switch route.Transport {
	case machine.WinRMTransport:
		return winrm.Probe(ctx, route.Address, spec.Guest.Windows.WinRM)
	case machine.SSHTransport:
		return a.probeSSH(ctx, spec, route)
	}
	vCenter, err := a.vCenter(spec)
	if err != nil {
		return err
	}
	return vmtools.Probe(ctx, vCenter, vm.ID)
}

func (a *adapters) OpenGuest(ctx context.Context, spec machine.Spec, vm machine.VM, route activities.Route, account guest.Account) (activities.GuestConnection, error) {
	if route.Transport == machine.SSHTransport {
		return a.openSSH(ctx, spec, vm, route, account)
	}
	if route.Transport == machine.ToolsTransport {
		vCenter, err := a.vCenter(spec)
		if err != nil {
			return nil, err
		}
		tools := vmtools.New(vCenter, vm.ID, account.Username, account.Password)
		return windowsConnection{windows.New(tools, tools, vm.Identity), tools}, nil
	}
	runner, err := winrm.New(route.Address, spec.Guest.Windows.WinRM, account.Username, account.Password)
	if err != nil {
		return nil, err
	}
	var files transport.FilePutter
	if port := spec.Guest.Windows.SMBPort; port != 0 {
		files = smb.New(route.Address, port, account.Username, account.Password)
	}
	return windowsConnection{windows.New(runner, files, vm.Identity), runner}, nil
}

type windowsConnection struct {
	guest.Operations
	closer
}

func (windowsConnection) HostKey() string { return "" }
