package workers

import (
	"context"

	"example.com/muster/internal/doctor"
	"example.com/muster/internal/guest"
	"example.com/muster/internal/guest/linux"
	"example.com/muster/internal/guest/windows"
	"example.com/muster/internal/netpath"
	"example.com/muster/internal/session"
	"example.com/muster/internal/target"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// drivers is the table of hypervisor drivers, by their names in a provider.
func drivers() map[string]driver {
	return map[string]driver{
		machine.ProxmoxDriver: proxmoxDriver(),
		machine.VMwareDriver:  vmwareDriver(),
	}
}

// systems is the table of guest systems.
func systems() map[machine.System]system {
	return map[machine.System]system{
		machine.WindowsSystem: {
			operations: func(c connection, vm machine.Identity) guest.Operations { return windows.New(c.runner, c.files, vm) },
			explain:    windows.Explain,
		},
		machine.LinuxSystem: {
			operations: func(c connection, vm machine.Identity) guest.Operations { return linux.New(c.runner, vm) },
			explain:    linux.Explain,
		},
	}
}

// transports is the table of ways into a guest.
func transports() map[machine.Transport]guestTransport {
	return map[machine.Transport]guestTransport{
		machine.WinRMTransport: winRMTransport{},
		machine.SSHTransport:   sshTransport{},
		machine.ToolsTransport: toolsTransport{},
	}
}

// lookUp returns the row of a table. A name that the table lacks is an error, never
// another row. kind names the table in that error.
func lookUp[Name ~string, Row any](table map[Name]Row, kind string, name Name) (Row, error) {
	row, known := table[name]
	if !known {
		return row, unsupported(kind, string(name))
	}
	return row, nil
}

func unsupported(kind, name string) error {
	return machine.Fail(machine.BadInput, "this worker has no %s %q", kind, name).
		WithRemedy("Run the same release of Muster on every worker.")
}

// driver is a row of the table of hypervisor drivers.
type driver struct {
	// newClient returns a client for spec's server. It makes no connection. worker is
	// nil for a client of doctor's, which shares nothing with the worker's runs.
	newClient func(spec machine.Spec, secrets doctor.Resolver, worker *adapters) (hypervisorClient, error)
	// peer is the value of the Helm chart that lets workers reach such a server.
	peer netpath.Peer
	// trustRemedy says how to make workers trust the server's certificate.
	trustRemedy string
}

// hypervisorClient is all that activities and doctor need of a hypervisor.
type hypervisorClient interface {
	target.Hypervisor
	doctor.Hypervisor
}

// system is a row of the table of guest systems.
type system struct {
	// operations acts on a guest, which must prove to be the VM with that identity.
	operations func(connection, machine.Identity) guest.Operations
	// explain names the cause that the evidence from a guest shows, if it shows one.
	explain func(guest.Evidence) (cause, remedy string, ok bool)
}

// systemOf returns the row for spec's guest.
func systemOf(spec machine.Spec) (system, error) {
	settings := spec.Guest.SystemSettings()
	if settings == nil {
		return system{}, spec.UnknownSystem()
	}
	return lookUp(systems(), "guest system", settings.System())
}

// guestTransport is a row of the table of transports.
type guestTransport interface {
	// probe returns nil if the route leads to a guest. It sends the guest no credentials.
	probe(context.Context, guestTarget) error
	// open prepares a connection, which logs on at its first use.
	open(context.Context, guestTarget, guest.Account) (connection, error)
}

// guestTarget is the guest that a transport is to reach.
type guestTarget struct {
	worker *adapters
	spec   machine.Spec
	vm     machine.VM
	route  session.Route
}

// noSettings is the failure of a transport that the guest's system has no settings for.
func (t guestTarget) noSettings() error {
	return machine.Fail(machine.BadInput, "the profile %q has no settings for the transport %q", t.spec.Profile, t.route.Transport).
		WithRemedy("Run the same release of Muster on every worker.")
}

// connection is one logon to a guest, whatever its system.
type connection struct {
	runner closingRunner
	// files is nil where uploads go through the runner.
	files transport.FilePutter
	// hostKey is nil for a transport that has no host keys.
	hostKey func() string
}

type closingRunner interface {
	transport.Runner
	Close()
}
