package activities

import (
	"context"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/sdk/client"
)

// longestPoll is a little more than the minute after which a worker asks again.
const longestPoll = 75 * time.Second

// HasWorker reports whether a worker is asking for the work on queue. Temporal
// remembers one for minutes after its end, so dead, if given, says which are gone.
func HasWorker(ctx context.Context, c client.Client, queue string, dead func(identity string) bool) (bool, error) {
	description, err := c.DescribeTaskQueue(ctx, queue, enumspb.TASK_QUEUE_TYPE_ACTIVITY)
	return slices.ContainsFunc(description.GetPollers(), func(poller *taskqueuepb.PollerInfo) bool {
		// Only a state folder has dead, and only there is Temporal's clock our own.
		return dead == nil || !dead(poller.GetIdentity()) && time.Since(poller.GetLastAccessTime().AsTime()) < longestPoll
	}), err
}

// presence says whether a run is open, and if so whether it has a worker.
func (a *Activities) presence(ctx context.Context, run Execution) (open, attended bool, err error) {
	description, err := a.Temporal.DescribeWorkflowExecution(ctx, run.WorkflowID, run.RunID)
	if IsNotFound(err) {
		return false, false, nil
	}
	info := description.GetWorkflowExecutionInfo()
	if err != nil || info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return false, false, err
	}
	attended, err = HasWorker(ctx, a.Temporal, info.GetTaskQueue(), a.Dead)
	return true, attended, err
}
