package workers

import (
	"example.com/muster/internal/doctor"
	"example.com/muster/internal/hypervisor/proxmox"
	"example.com/muster/internal/netpath"
	"example.com/muster/machine"
)

func proxmoxDriver() driver {
	return driver{
		newClient: newProxmoxClient,
		peer:      netpath.ProxmoxPeer,
		trustRemedy: "Set `ca_file` in the provider to a copy of the cluster's /etc/pve/pve-root-ca.pem, " +
			"and use a name from the certificate in `url`.",
	}
}

func newProxmoxClient(spec machine.Spec, secrets doctor.Resolver, worker *adapters) (hypervisorClient, error) {
	var options []proxmox.Option
	if worker != nil {
		options = append(options, proxmox.WithAgentQueues(&worker.agentQueues))
	}
	client, err := proxmox.New(spec.Proxmox.Endpoint, secrets, options...)
	if err != nil {
		return nil, err
	}
	return client, nil
}
