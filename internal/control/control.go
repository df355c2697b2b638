// Package control starts, follows and cancels runs as a Temporal client.
package control

import (
	"time"

	"go.temporal.io/sdk/client"

	"example.com/muster/workflows"
)

// callTimeout bounds one call to Temporal, a change of owner included.
const callTimeout = 30 * time.Second

// Controller drives runs.
type Controller struct {
	Temporal client.Client
	// Local is nil where remote workers do the work.
	Local LocalWorkers
	// Waiting, if set, is told of a wait that belongs to no run.
	Waiting func(what string)
	// Dead, if set, knows for certain which workers have died.
	Dead func(identity string) bool
}

// LocalWorkers advance runs in this process, each on its machine's own queue.
type LocalWorkers interface {
	// Dispatch sees to the shared queue, which changes no machine.
	Dispatch() error
	Advance(workflowID, queue string) (stop func(), err error)
	// Acquire works on a queue without regard to any one run.
	Acquire(queue string) (release func(), err error)
}

// Remote reports whether the work is done by remote workers, rather than in this process.
func (c *Controller) Remote() bool { return c.Local == nil }

// queue is where a machine's runs are started.
func (c *Controller) queue(name string) string {
	if c.Local == nil {
		return workflows.TaskQueue
	}
	return workflows.OwnQueue(name)
}

// advance works on the run that is on queue until stop is called, if that is this
// process's job.
func (c *Controller) advance(workflowID, queue string) (stop func(), err error) {
	if c.Local == nil {
		return func() {}, nil
	}
	if err := c.Local.Dispatch(); err != nil || queue == workflows.TaskQueue {
		return func() {}, err
	}
	return c.Local.Advance(workflowID, queue)
}
