package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"

	"example.com/muster/activities"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// Begin is the start of Drive, for a caller that comes back later with Look. It
// returns the run that does what is asked. If another holds the machine, it returns
// that one, and says how it differs.
func (c *Controller) Begin(ctx context.Context, workflow string, request machine.Request) (run Run, difference string, err error) {
	for {
		runID, err := c.start(ctx, workflow, request)
		if err == nil {
			run, err = c.Look(ctx, request.Name, runID)
			return run, "", err
		}
		if _, held := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); !held {
			return run, "", fmt.Errorf("starting the run for %s: %w", request.Name, err)
		}
		if run, err = c.Describe(ctx, request.Name); err != nil {
			return run, "", err
		}
		difference, err = workflows.ClaimFor(workflow, request).Difference(ctx, c.Temporal, run.Workflow, run.RunID)
		if err != nil || difference == "" || run.Open {
			return run, difference, err
		}
	}
}

// Look returns the run, or the one that it has moved to. That is never a later run
// for the same name, however long ago the last look was.
func (c *Controller) Look(ctx context.Context, name, runID string) (Run, error) {
	for {
		run, err := c.describe(ctx, name, runID)
		if err != nil || run.Open || run.Result != nil {
			return run, err
		}
		if runID, err = c.successor(ctx, name, run.RunID); err != nil {
			return run, err
		}
	}
}

func (c *Controller) successor(ctx context.Context, name, runID string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	history := c.Temporal.GetWorkflowHistory(ctx, workflows.ID(name), runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	if history.HasNext() {
		event, err := history.Next()
		if err != nil {
			return "", fmt.Errorf("reading the history of %s: %w", name, err)
		}
		if next := event.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId(); next != "" {
			return next, nil
		}
	}
	return "", fmt.Errorf("the history of %s does not say where its run went", name)
}

// RunsSince returns the machine's runs that are open, or ended at since or later.
// Only the latest is sure to be among them, as Temporal's list may lag by a moment.
func (c *Controller) RunsSince(ctx context.Context, name string, since time.Time) ([]Run, error) {
	latest, err := c.Describe(ctx, name)
	if errors.Is(err, ErrNoRun) || err == nil && !latest.Open && latest.Ended.Before(since) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	runs := []Run{latest}
	query := fmt.Sprintf("WorkflowId = %q AND CloseTime >= %q", workflows.ID(name), since.UTC().Format(time.RFC3339Nano))
	err = c.each(ctx, query, func(info *workflowpb.WorkflowExecutionInfo) {
		if run := runOf(info); run.RunID != latest.RunID {
			runs = append(runs, run)
		}
	})
	return runs, err
}

// Interrupt asks a run to stop, and does not wait for that. One that has ended is no error.
func (c *Controller) Interrupt(ctx context.Context, run Run) error {
	if err := c.Temporal.CancelWorkflow(ctx, workflows.ID(run.Name), run.RunID); err != nil && !activities.IsNotFound(err) {
		return fmt.Errorf("cancelling the run for %s: %w", run.Name, err)
	}
	return nil
}
