package control

import (
	"context"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"

	"example.com/muster/activities"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// endMisdirected terminates a run that was started on a mistyped task queue, and
// reports whether it did. No worker would ever see a request to cancel that run,
// and it has done nothing that needs cleaning up.
func (c *Controller) endMisdirected(ctx context.Context, run Run, watch Watcher) (ended bool, err error) {
	// In a state folder, the command itself works on whichever queue the run has.
	if c.Local != nil || run.queue == workflows.TaskQueue {
		return false, nil
	}
	id := workflows.ID(run.Name)
	history := c.Temporal.GetWorkflowHistory(ctx, id, run.RunID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for history.HasNext() {
		event, err := history.Next()
		if err != nil {
			return false, fmt.Errorf("reading the history of %s: %w", id, err)
		}
		if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			return false, nil
		}
	}
	failure := machine.Fail(machine.Cancelled, "the run was started on the task queue %.100q, where no worker took it", run.queue).
		WithRemedy("It had changed nothing. Start it again on the task queue %q, if you still want that.", workflows.TaskQueue)
	if err := c.Temporal.TerminateWorkflow(ctx, id, run.RunID, failure.Message); err != nil && !activities.IsNotFound(err) {
		return false, fmt.Errorf("ending the run for %s: %w", run.Name, err)
	}
	watch(unstarted(machine.Request{Name: run.Name}, failure))
	return true, nil
}
