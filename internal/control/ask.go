package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"example.com/muster/activities"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

const (
	// A missing worker is mentioned after the first of these, and ends the
	// command after the second.
	WorkerNotice  = 3 * time.Second
	workerTimeout = 30 * time.Second
	askTimeout    = 10 * time.Minute
)

// Validate has a worker judge requests against its configuration. Bad input is
// returned as a *machine.Failure.
func (c *Controller) Validate(ctx context.Context, requests []machine.Request, purpose machine.Purpose) (warnings []string, err error) {
	for _, part := range parts(requests) {
		var more []string
		if err := c.ask(ctx, workflows.ValidateName, &more, activities.ValidateInput{Requests: part, Purpose: purpose}); err != nil {
			return nil, err
		}
		warnings = append(warnings, slices.DeleteFunc(more, func(warning string) bool { return slices.Contains(warnings, warning) })...)
	}
	return warnings, nil
}

// Doctor diagnoses a machine, and advances no run of it. A request with no profile is replaced by
// that of the machine's latest run, which has a map's overrides and the host that was enrolled.
func (c *Controller) Doctor(ctx context.Context, request machine.Request) (diagnosis machine.Diagnosis, err error) {
	if request.Profile == "" {
		run, err := c.Describe(ctx, request.Name)
		// A request that did not get past preflight may be the very mistake that stopped it.
		if err == nil && run.Workflow != workflows.DestroyName && run.Phase() != machine.Preflight {
			if earlier, err := c.Request(ctx, run); err == nil {
				request = earlier
			}
		}
	}
	err = c.ask(ctx, workflows.DoctorName, &diagnosis, request)
	return diagnosis, err
}

// ask runs a workflow that only reads.
func (c *Controller) ask(ctx context.Context, workflow string, result any, input ...any) error {
	if err := c.RequireWorker(ctx); err != nil {
		return err
	}
	return c.execute(ctx, workflow, askTimeout, result, input...)
}

// RequireWorker fails soon if the work is for remote workers and none takes any.
func (c *Controller) RequireWorker(ctx context.Context) error {
	if c.Local != nil {
		return nil
	}
	if c.Waiting != nil {
		defer time.AfterFunc(WorkerNotice, func() { c.Waiting(fmt.Sprintf("a worker on the task queue %q", workflows.TaskQueue)) }).Stop()
	}
	return c.execute(ctx, workflows.ValidateName, workerTimeout, nil, activities.ValidateInput{Purpose: machine.ToFind})
}

// execute gives the workflow a timeout, since nobody will resume it.
func (c *Controller) execute(ctx context.Context, workflow string, timeout time.Duration, result any, input ...any) error {
	id := workflow + "/" + uuid.NewString()
	queue := c.queue(id)
	if c.Local != nil {
		stop, err := c.Local.Advance(id, queue)
		if err != nil {
			return err
		}
		defer stop()
	}
	run, err := c.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: id, TaskQueue: queue, WorkflowExecutionTimeout: timeout}, workflow, input...)
	if err == nil {
		err = run.Get(ctx, result)
	}
	if ended, ok := workflows.ResultOf(err); ok {
		return ended.Failure
	}
	if _, late := errors.AsType[*temporal.TimeoutError](err); late {
		return fmt.Errorf("no worker answered on the task queue %q within %s: start `worker` with the same Temporal address and namespace; "+
			"if one runs, `starter doctor` says why it takes no work", queue, timeout)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("waiting for Temporal to answer: %w", err)
	}
	return err
}
