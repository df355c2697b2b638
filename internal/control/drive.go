package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"example.com/muster/activities"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

const (
	// followInterval is how often a followed run is looked at.
	followInterval = 200 * time.Millisecond
	// outagePatience is how long a follower waits for Temporal to come back.
	outagePatience = 5 * time.Minute
)

// Watcher is told about a run each time it is looked at, and last of its result.
type Watcher func(Run)

// Drive starts the named workflow for request, or joins the run that is doing
// the same, and follows it to its end. A run that is doing something else makes
// the result busy, except that Destroy cancels it and waits.
//
// An error means that the end was not seen. The run itself is then still open.
func (c *Controller) Drive(ctx context.Context, workflow string, request machine.Request, watch Watcher) error {
	for {
		runID, err := c.start(ctx, workflow, request)
		if err == nil {
			return c.Follow(ctx, request.Name, runID, watch)
		}
		if _, held := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); !held {
			return fmt.Errorf("starting the run for %s: %w", request.Name, err)
		}
		holder, err := c.Describe(ctx, request.Name)
		if err != nil {
			return err
		}
		claim := workflows.ClaimFor(workflow, request)
		difference, err := claim.Difference(ctx, c.Temporal, holder.Workflow, holder.RunID)
		switch {
		case err != nil:
			return err
		case difference == "":
			return c.Follow(ctx, request.Name, holder.RunID, watch)
		case !holder.Open:
		case claim.Displaces:
			if err := c.displace(ctx, holder, watch); err != nil {
				return err
			}
		default:
			watch(unstarted(request, claim.Busy(difference)))
			return nil
		}
	}
}

func (c *Controller) start(ctx context.Context, workflow string, request machine.Request) (runID string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	run, err := c.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                                       workflows.ID(request.Name),
		TaskQueue:                                c.queue(request.Name),
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		StaticSummary:                            workflow + " " + request.Name,
		Memo:                                     map[string]any{workflows.StatusKey: machine.Status{Name: request.Name, Profile: request.Profile, Requester: request.Requester}},
	}, workflow, request)
	if err != nil {
		return "", err
	}
	return run.GetRunID(), nil
}

// Cancel asks a run to stop, and follows it through its clean-up.
func (c *Controller) Cancel(ctx context.Context, run Run, watch Watcher) error {
	if run.Fleet != "" {
		// TakeOver has dropped it from its fleet.
		run = unstarted(run.Queued, workflows.Dropped())
	}
	if run.Result != nil {
		watch(run)
		return nil
	}
	if ended, err := c.endMisdirected(ctx, run, watch); ended || err != nil {
		return err
	}
	// The request comes before the worker, so that a paused run goes no further.
	if err := c.Temporal.CancelWorkflow(ctx, workflows.ID(run.Name), run.RunID); err != nil && !activities.IsNotFound(err) {
		return fmt.Errorf("cancelling the run for %s: %w", run.Name, err)
	}
	return c.Follow(ctx, run.Name, run.RunID, watch)
}

// displace cancels holder, and keeps its result from passing for the machine's.
func (c *Controller) displace(ctx context.Context, holder Run, watch Watcher) error {
	return c.Cancel(ctx, holder, func(run Run) {
		if run.Result == nil {
			watch(run)
		}
	})
}

// unstarted is the end of a request that never got a run.
func unstarted(request machine.Request, failure *machine.Failure) Run {
	result := machine.FailedResult(request.Name, machine.Preflight, failure)
	result.Profile = request.Profile
	return Run{Status: machine.Status{Name: result.Name, Profile: result.Profile, Result: &result}}
}

// Follow advances a run to its end.
func (c *Controller) Follow(ctx context.Context, name, runID string, watch Watcher) error {
	queue := ""
	stop := func() {}
	defer func() { stop() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The run's end cuts a pause short.
	closed := make(chan struct{}, 1)
	go func(runID string) {
		c.Temporal.GetWorkflowHistory(ctx, workflows.ID(name), runID, true, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT).HasNext()
		closed <- struct{}{}
	}(runID)
	last := Run{Status: machine.Status{Name: name}, Open: true, Started: time.Now()}
	lastSeen := time.Now()
	for {
		run, err := c.describe(ctx, name, runID)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, ErrNoRun), err != nil && time.Since(lastSeen) > outagePatience:
			return err
		case err != nil:
			last.Doing = "waiting for Temporal to answer"
			watch(last)
		case !run.Open && run.Result == nil:
			runID = "" // it was moved to the machine's own queue
		default:
			last = run
			lastSeen = time.Now()
			watch(run)
			if !run.Open {
				return nil
			}
			if run.queue != queue {
				next, err := c.advance(workflows.ID(name), run.queue)
				if err != nil {
					return err
				}
				stop()
				queue = run.queue
				stop = next
			}
		}
		select {
		case <-closed:
		case <-ctx.Done():
		case <-time.After(followInterval):
		}
	}
}
