// Package lease reads and changes the lease in a VM's marker, which says when the
// machine is to be destroyed. The marker is the only record. A lease's alarm is a timer
// that can be made again from it.
//
// Start at Manager.Begin for the end of a build, Manager.Edit for an extension, and
// Manager.Sweep for the periodic check that every lease has its alarm.
package lease

import (
	"context"
	"time"

	"example.com/muster/internal/inventory"
	"example.com/muster/internal/ownership"
	"example.com/muster/internal/target"
	"example.com/muster/machine"
)

// Manager reads and changes leases.
type Manager struct {
	Hypervisors *target.Hypervisors
	Finder      *ownership.Finder
	Lister      *inventory.Lister
	Alarms      Alarms
	Sites       Sites
	History     History
}

// Alarms are the timers that wake for a lease's warning and for its end.
type Alarms interface {
	// Set starts the lease's alarm on queue, or wakes the one that it has. sweepingSince
	// is zero unless a sweep has found the lease.
	Set(ctx context.Context, lease machine.Lease, queue string, sweepingSince time.Time) error
	// Wake has a machine's alarm read the marker again, if it has an alarm.
	Wake(ctx context.Context, name string) error
	// ListOpen returns the leases of the open alarms, by lower-case name.
	ListOpen(ctx context.Context) (map[string]machine.Lease, error)
}

// Sites has the workers on another task queue edit a lease on their own providers.
type Sites interface {
	EditLease(ctx context.Context, queue string, edit Edit) (EditResult, error)
}

// History reads the runs that Temporal still remembers.
type History interface {
	// Requester returns who asked for that run of a machine, or nobody if it is forgotten.
	Requester(ctx context.Context, name, runID string) (machine.Person, error)
}
