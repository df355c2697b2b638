// Package control is Muster's Temporal client: it starts, follows, describes and cancels the
// runs of machines and fleets, for starter and for the chat gateway.
//
// Start with Controller, then Run in runs.go, and StartAndFollow in follow.go. Fleets are in
// fleets.go and followfleet.go, and the workflows that only answer a question in readonly.go.
//
// With an external Temporal, remote workers do the work. With a state folder, a run advances
// only while some command runs a worker for it, and is paused otherwise.
package control

import (
	"time"

	"go.temporal.io/sdk/client"

	"example.com/muster/workflows"
)

// callTimeout bounds one call to Temporal. It allows time for another process to take
// over the embedded server.
const callTimeout = 30 * time.Second

// Controller starts, follows and cancels runs through one Temporal client.
type Controller struct {
	Temporal client.Client
	// Local runs workers in this process. It is nil if remote workers do the work.
	Local LocalWorkers
	// Waiting, if set, is called to say what the command waits for, when no run shows that.
	Waiting func(what string)
	// Dead, if set, reports whether the worker with that identity is known to have died.
	Dead func(identity string) bool
}

// LocalWorkers runs workers in this process. Each machine has a task queue of its own, so that
// a command can advance one run and leave the others paused.
type LocalWorkers interface {
	// Dispatch starts the worker of the shared queue, which changes no machine.
	Dispatch() error
	// Advance runs a worker for one workflow, on queue, until stop is called.
	Advance(workflowID, queue string) (stop func(), err error)
	// Acquire runs a worker on queue, for no workflow in particular, until release is called.
	Acquire(queue string) (release func(), err error)
}

// Remote reports whether the work is done by remote workers, rather than in this process.
func (c *Controller) Remote() bool { return c.Local == nil }

// queue returns the task queue on which the runs of the named machine or fleet are started.
func (c *Controller) queue(name string) string {
	if c.Remote() {
		return workflows.TaskQueue
	}
	return workflows.OwnQueue(name)
}

// advance runs a local worker for the workflow on queue, until stop is called. With remote
// workers it does nothing.
func (c *Controller) advance(workflowID, queue string) (stop func(), err error) {
	if c.Remote() {
		return func() {}, nil
	}
	if err := c.Local.Dispatch(); err != nil || queue == workflows.TaskQueue {
		return func() {}, err
	}
	return c.Local.Advance(workflowID, queue)
}
