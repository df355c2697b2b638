package control

import (
	"context"
	"errors"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"

	"example.com/muster/activities"
	"example.com/muster/internal/sleep"
	"example.com/muster/internal/upgrade"
)

// restartedAs returns the run that an upgrade started in place of this one, or "".
func (c *Controller) restartedAs(ctx context.Context, info *workflowpb.WorkflowExecutionInfo) (runID string, err error) {
	if info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		return "", nil
	}
	run := info.GetExecution()
	return upgrade.Successor(ctx, c.Temporal, activities.Execution{WorkflowID: run.GetWorkflowId(), RunID: run.GetRunId()})
}

// wasRestarted reports whether an upgrade has started the fleet again, which a
// worker may do while a command follows it. It waits for one that is under way.
func (f *fleetFollower) wasRestarted(ctx context.Context) (bool, error) {
	if f.closing.GetEventType() != enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED {
		return false, nil
	}
	for {
		successor, err := upgrade.Successor(ctx, f.Temporal, activities.Execution{WorkflowID: f.fleet.ID, RunID: f.runID})
		if !errors.Is(err, upgrade.ErrUnderWay) {
			return successor != "", err
		}
		if !sleep.For(ctx, followInterval) {
			return false, ctx.Err()
		}
	}
}
