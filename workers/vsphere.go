package workers

import (
	"context"

	"example.com/muster/internal/doctor"
	"example.com/muster/internal/guest"
	"example.com/muster/internal/hypervisor/vsphere"
	"example.com/muster/internal/netpath"
	"example.com/muster/internal/transport/vmtools"
	"example.com/muster/machine"
)

func vmwareDriver() driver {
	return driver{
		newClient:   newVSphereClient,
		peer:        netpath.VCenterPeer,
		trustRemedy: "Set `ca_file` in the provider to vCenter's CA and use a name from the certificate in `url`, or set `thumbprint`.",
	}
}

func newVSphereClient(spec machine.Spec, secrets doctor.Resolver, worker *adapters) (hypervisorClient, error) {
	client, err := vsphere.New(spec.VSphere.Endpoint, secrets)
	if err != nil {
		return nil, err
	}
	if worker != nil {
		client.Guests = worker.files
	}
	return client, nil
}

// toolsTransport reaches a guest through vCenter and VMware Tools.
type toolsTransport struct{}

func (t toolsTransport) probe(ctx context.Context, target guestTarget) error {
	vCenter, err := t.vCenter(target)
	if err != nil {
		return err
	}
	return vmtools.Probe(ctx, vCenter, target.vm.ID)
}

func (t toolsTransport) open(_ context.Context, target guestTarget, account guest.Account) (connection, error) {
	vCenter, err := t.vCenter(target)
	if err != nil {
		return connection{}, err
	}
	tools := vmtools.New(vCenter, target.vm.ID, account.Username, account.Password)
	return connection{runner: tools, files: tools}, nil
}

func (toolsTransport) vCenter(target guestTarget) (*vsphere.Client, error) {
	client, err := target.worker.Hypervisor(target.spec)
	if err != nil {
		return nil, err
	}
	vCenter, ok := client.(*vsphere.Client)
	if !ok {
		return nil, unsupported("VMware Tools for the driver", target.spec.Driver)
	}
	return vCenter, nil
}
