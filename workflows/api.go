// Package workflows holds the order of Muster's steps, their limits, and what is
// undone after a failure. Everything here is deterministic, and a release that
// changes the sequence of a workflow's steps raises Format.
package workflows

import (
	"errors"

	"go.temporal.io/sdk/temporal"

	"example.com/muster/machine"
)

// The names of the workflows.
const (
	ProvisionName = "Provision"
	EnrollName    = "Enroll"
	DestroyName   = "Destroy"
	DoctorName    = "Doctor"
	ListName      = "List"
	ValidateName  = "Validate"
	PlanName      = "Plan"
	FleetName     = "Fleet"
	FleetPageName = "FleetPage"
)

// The names of the updates that people send, and of the signals that do the same.
const (
	// ApproveName and DenyName take a machine.Decision, or nothing.
	ApproveName = "approve"
	DenyName    = "deny"
	// ExtendName goes to a lease, and takes a machine.Extension.
	ExtendName = "extend"
)

// WriterNames lists the workflows that change one machine, which a fleet can run.
func WriterNames() []string {
	return []string{ProvisionName, EnrollName, DestroyName, StartName, StopName, RebootName, AdoptName, ForgetKeyName}
}

// TaskQueue is where runs are started, unless a state folder gives each machine
// a queue of its own.
const TaskQueue = "muster"

// LeaseQueue has a state folder's leases. Only `starter serve` works on it, so a
// worker there shows that a lease would be seen to its end. No name has a slash,
// so it is no machine's queue.
const LeaseQueue = TaskQueue + "/all/leases"

// StatusKey names both the query and the memo that hold a run's machine.Status.
// The memo can be read while no worker runs.
const StatusKey = "status"

// The Keyword search attributes of a run.
const (
	PhaseAttribute    = "MusterPhase"
	ProfileAttribute  = "MusterProfile"
	ProviderAttribute = "MusterProvider"
)

// SearchAttributes lists the attributes that the namespace must have.
func SearchAttributes() []string {
	return []string{PhaseAttribute, ProfileAttribute, ProviderAttribute}
}

// IDPrefix begins the ID of every workflow that changes a machine.
const IDPrefix = "machine/"

// FleetPrefix begins the ID of a fleet that a command starts. No name has a slash,
// so its queue is no machine's.
const FleetPrefix = "fleet/"

// ID is the workflow ID for a machine. Sharing it makes for one writer at a time.
func ID(name string) string { return IDPrefix + Key(name) }

// OwnQueue is the task queue that a state folder gives to one machine or fleet.
func OwnQueue(name string) string { return TaskQueue + "/" + Key(name) }

// ResultOf returns the result that a failed or cancelled run carries in its error.
func ResultOf(err error) (machine.Result, bool) {
	var result machine.Result
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		err = failed.Details(&result)
	} else if cancelled, ok := errors.AsType[*temporal.CanceledError](err); ok {
		err = cancelled.Details(&result)
	}
	return result, err == nil && result.Status != ""
}
