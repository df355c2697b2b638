// Package activities holds the steps of Muster's workflows, one file per phase.
//
// Every step observes before it acts, so it may be repeated, cut off anywhere,
// or run beside a twin from another state folder.
package activities

import (
	"context"
	"sync/atomic"

	"go.temporal.io/sdk/client"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/removal"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// Activities are the steps, with what they need. Each exported method is a
// Temporal activity.
type Activities struct {
	Config   Config
	Adapters Adapters
	Secrets  Secrets
	Maps     removal.Maps
	Temporal client.Client
	// SharedQueue is a task queue that every worker polls.
	SharedQueue string
	// Dead, if set, knows for certain which workers have died.
	Dead func(identity string) bool

	// pulses counts the steps at work in this process.
	pulses           atomic.Int64
	rests            restQueue
	domainAccounts   accountGates
	installers       digestCache
	passwords        passwordChoices
	recentInventory  inventoryCache
	providerFailures failureCache
}

// Config turns requests into specs, from the files as they are now.
type Config interface {
	PrivateSettings
	// ResolveSpecs gives a spec for each request, or a machine.BadInput failure.
	ResolveSpecs(requests []machine.Request, purpose machine.Purpose) (specs []machine.Spec, warnings []string, err error)
	// Profiles names every profile.
	Profiles() ([]string, error)
	// NeedsApproval reports whether a profile requires one. An unknown profile does not.
	NeedsApproval(profile string) (bool, error)
	// HardMaps reports whether a map may have the machines that it lacks destroyed.
	HardMaps() (bool, error)
	// Providers gives, for each provider, a spec that serves only to list its VMs.
	Providers() ([]machine.Spec, error)
}

// Secrets resolves references, anew at each call.
type Secrets interface {
	// Fill returns the document with its secrets back in place, and the secrets.
	Fill(ctx context.Context, document machine.Document) (yaml string, secrets []string, err error)
}

// Adapters reach the outside systems that a spec names.
type Adapters interface {
	Hypervisor(spec machine.Spec) (Hypervisor, error)
	Master(master machine.Master) (Master, error)
	// ProbeGuest sends the guest no credentials. It returns nil if the route leads to a guest.
	ProbeGuest(ctx context.Context, spec machine.Spec, vm machine.VM, route Route) error
	// OpenGuest prepares a connection, which logs on at its first operation.
	OpenGuest(ctx context.Context, spec machine.Spec, vm machine.VM, route Route, account guest.Account) (GuestConnection, error)
}

// Route is one way into a guest.
type Route struct {
	Transport machine.Transport
	// Address is where the guest is, which VMware Tools does not need to know.
	Address string
	// HostKey, if set, is the only SSH host key that credentials are sent to.
	HostKey string
	// ReportedKeys, if there are any, are the only ones likewise.
	ReportedKeys []string
	// KeysFromTools has ReportedKeys read through VMware Tools, with the guest's
	// password. If there are any, they replace HostKey.
	KeysFromTools bool
}

// GuestConnection is one logon to a guest.
type GuestConnection interface {
	guest.Operations
	// HostKey is the one that an SSH server showed, and else empty.
	HostKey() string
	Close()
}

// Master manages keys on one Salt master. Keys are named by fingerprint.
type Master interface {
	// Check verifies the login and its permissions.
	Check(ctx context.Context) error
	MasterKey(ctx context.Context) (fingerprint string, err error)
	Keys(ctx context.Context, id string) (saltmaster.Keys, error)
	List(ctx context.Context) (map[saltmaster.Bucket][]string, error)
	// Accept accepts that key and no other.
	Accept(ctx context.Context, id, fingerprint string) error
	// Remove deletes the entries that hold that key and no other.
	Remove(ctx context.Context, id, fingerprint string) ([]saltmaster.Bucket, error)
	Ping(ctx context.Context, id string) (bool, error)

	// Announce puts an event on the master's bus.
	Announce(ctx context.Context, tag string, data map[string]string) error
	// CheckJobs verifies that the functions may be run, and their results read.
	CheckJobs(ctx context.Context, functions []string) error
	StartJob(ctx context.Context, id, function string) (jid string, err error)
	Job(ctx context.Context, id, jid string) (saltmaster.Job, error)
}
