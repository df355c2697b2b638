// Package hypervisorcontract is the one suite that every hypervisor adapter must
// pass against its simulator. Only tests import it.
package hypervisorcontract

import (
	"context"
	"testing"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/machine"
)

// Hypervisor is activities.Hypervisor, repeated so as not to link Temporal.
type Hypervisor interface {
	Check(ctx context.Context, spec machine.Spec) (warnings []string, err error)
	Find(ctx context.Context, spec machine.Spec, owner string) ([]machine.VM, error)
	Clone(ctx context.Context, spec machine.Spec, marker machine.Marker, progress *machine.CloneProgress) (machine.VM, error)
	Read(ctx context.Context, vm machine.VM) (machine.VM, error)
	Mark(ctx context.Context, vm machine.VM, change func(*machine.Marker)) (machine.VM, error)
	Configure(ctx context.Context, vm machine.VM, spec machine.Spec) error
	Compare(ctx context.Context, vm machine.VM, spec machine.Spec) ([]machine.Change, error)
	PowerOn(ctx context.Context, vm machine.VM) error
	ShutDown(ctx context.Context, vm machine.VM, spec machine.Spec, progress *machine.ShutdownProgress) error
	Customized(ctx context.Context, vm machine.VM, spec machine.Spec) error
	HandOver(ctx context.Context, vm machine.VM, spec machine.Spec) error
	List(ctx context.Context, spec machine.Spec) ([]machine.VM, error)
	Address(ctx context.Context, vm machine.VM, spec machine.Spec) (string, error)
	Retire(ctx context.Context, vm machine.VM, spec machine.Spec) error
	Destroy(ctx context.Context, vm machine.VM, spec machine.Spec) error
	Nodes(ctx context.Context, spec machine.Spec, detailed bool) ([]machine.Node, error)
	Power(ctx context.Context, vm machine.VM, action machine.PowerAction, progress *machine.PowerProgress) error
	Adopt(ctx context.Context, vm machine.VM, marker machine.Marker) (machine.VM, error)
	Bottleneck(ctx context.Context, spec machine.Spec) (string, error)
}

// What a Site's template has, and what its specs ask for.
const (
	TemplateDisks = 1
	SpecCPUs      = 4
	SpecDisks     = 2
)

// Harness starts a simulator that lasts as long as the test. It must give its
// template that guest and one NIC, and serve its API behind wire.
type Harness func(t *testing.T, template sim.Guest, wire *Wire) Site

// Site is a running simulator, and what an operator can do there by hand.
type Site interface {
	// Connect returns a client that shares nothing with others, like another process.
	Connect() Hypervisor
	// Spec asks for SpecCPUs and SpecDisks, and for the hypervisor's own way of
	// giving the guest that name and DHCP.
	Spec(name string) machine.Spec

	// VMs is the simulator's own truth, without the template.
	VMs() []Truth
	Violations() []string
	// AddStranger adds somebody else's running VM, where a clone would be put.
	AddStranger(name string) error
	// AddLegacy adds a running VM as salt-cloud would have built it, which may be
	// changed. Its id and its folder are none that a clone would get.
	AddLegacy(name, notes string) error
	// Bottleneck is what clones of a Spec compete for.
	Bottleneck() string
	// Copy clones a VM with its marker.
	Copy(id, name string) error
	// Replicate makes a copy that has the VM's name, UUID, MACs and marker, as a
	// restore beside the original does. Clients may change it if mayChange is set.
	Replicate(id string, mayChange bool) (copyID string, err error)
	// Relocate moves a VM as far as it can go and stay the same VM, and returns the
	// id that it then has.
	Relocate(id string) (newID string, err error)
	// SetMarker replaces a VM's marker with that JSON, or takes it off.
	SetMarker(id, marker string) error
	Delete(id string) error
	ExpireLogins()
}

// Truth is a VM as it really is.
type Truth struct {
	ID, Name    string
	Notes       string
	Running     bool
	CPUs, Disks int
	Guest       sim.Guest
}
