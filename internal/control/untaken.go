package control

import (
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
)

// untakenOn reports whether a step has been due for a while with no worker taking
// it, and on which task queue, if the server says.
func untakenOn(step *workflowpb.PendingActivityInfo) (queue string, untaken bool) {
	due := step.GetScheduledTime()
	return step.GetActivityOptions().GetTaskQueue().GetName(),
		step.GetState() == enumspb.PENDING_ACTIVITY_STATE_SCHEDULED && due != nil && time.Since(due.AsTime()) > WorkerNotice
}
