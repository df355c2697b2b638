package embedded

import (
	"context"
	"fmt"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	failurepb "go.temporal.io/api/failure/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/server/api/adminservice/v1"
	persistencespb "go.temporal.io/server/api/persistence/v1"
	tokenspb "go.temporal.io/server/api/token/v1"
	"go.temporal.io/server/common"
	"go.temporal.io/server/common/tasktoken"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

// WorkerDied is the type of the application error with which Reclaim fails an
// attempt. It counts against a retry policy's maximum attempts.
const WorkerDied = "WorkerDied"

const reclaimTimeout = 30 * time.Second

// Reclaim frees the workflow task and the activities of a workflow that a dead process
// had started, so that they are retried now rather than after a timeout. Activities keep
// their heartbeat details. A living worker's tasks are never touched, and a workflow
// that is closed or unknown is no error.
//
// It is safe to call often and from several processes. While no process starts or ends,
// it makes no call to the server.
func (t *Temporal) Reclaim(ctx context.Context, workflowID string) error {
	needed, markReclaimed := t.processes.needsReclaim(workflowID)
	if !needed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, reclaimTimeout)
	defer cancel()
	if err := retryWhileUnavailable(ctx, func() error { return ignoreNotFound(t.reclaim(ctx, workflowID)) }); err != nil {
		return fmt.Errorf("reclaim %s from a dead process: %w", workflowID, err)
	}
	markReclaimed()
	return nil
}

// Dead reports whether the process behind a worker's identity has certainly ended.
func (t *Temporal) Dead(identity string) bool { return t.processes.dead(identity) }

func (t *Temporal) reclaim(ctx context.Context, workflowID string) error {
	// Only the admin API gives enough to make task tokens. A token names one
	// attempt; failing by id could hit the retry that a living worker has begun.
	described, err := adminservice.NewAdminServiceClient(t.conn).DescribeMutableState(ctx, &adminservice.DescribeMutableStateRequest{
		Namespace:       Namespace,
		Execution:       &commonpb.WorkflowExecution{WorkflowId: workflowID},
		SkipForceReload: true,
	})
	if err != nil {
		return err
	}
	state := described.GetDatabaseMutableState()
	if state.GetExecutionState().GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return nil
	}
	r := &reclaimer{
		service:   workflowservice.NewWorkflowServiceClient(t.conn),
		processes: t.processes,
		info:      state.GetExecutionInfo(),
		execution: &commonpb.WorkflowExecution{WorkflowId: workflowID, RunId: state.GetExecutionState().GetRunId()},
	}
	if err := ignoreNotFound(r.workflowTask(ctx)); err != nil {
		return err
	}
	for _, activity := range state.GetActivityInfos() {
		if err := ignoreNotFound(r.activity(ctx, activity)); err != nil {
			return err
		}
	}
	return nil
}

// ignoreNotFound drops the error for a task or workflow that has ended in the meantime.
func ignoreNotFound(err error) error {
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

// reclaimer frees the tasks of one run.
type reclaimer struct {
	service   workflowservice.WorkflowServiceClient
	processes *processes
	info      *persistencespb.WorkflowExecutionInfo
	execution *commonpb.WorkflowExecution
}

func (r *reclaimer) activity(ctx context.Context, a *persistencespb.ActivityInfo) error {
	if a.GetStartedEventId() == common.EmptyEventID || !r.processes.dead(a.GetStartedIdentity()) {
		return nil
	}
	token, err := r.token(&tokenspb.Task{ScheduledEventId: a.GetScheduledEventId(), ActivityId: a.GetActivityId(), Attempt: a.GetAttempt()})
	if err != nil {
		return err
	}
	if a.GetCancelRequested() {
		// There will be no retry, and the workflow is waiting to hear that it stopped.
		_, err = r.service.RespondActivityTaskCanceled(ctx, &workflowservice.RespondActivityTaskCanceledRequest{
			Namespace: Namespace, TaskToken: token, Identity: r.processes.self,
		})
		return err
	}
	_, err = r.service.RespondActivityTaskFailed(ctx, &workflowservice.RespondActivityTaskFailedRequest{
		Namespace: Namespace, TaskToken: token, Identity: r.processes.self, Failure: workerDiedFailure(a.GetStartedIdentity()),
	})
	return err
}

// workflowTask fails a workflow task that a dead worker had started, or resets that
// worker's sticky queue. Either would otherwise hold the run up until a timeout.
func (r *reclaimer) workflowTask(ctx context.Context) error {
	started := r.info.GetWorkflowTaskStartedEventId()
	if started == common.EmptyEventID && r.info.GetStickyTaskQueue() == "" {
		return nil
	}
	eventID, worker, err := r.lastWorkflowTask(ctx)
	if err != nil || !r.processes.dead(worker) {
		return err
	}
	if eventID != started {
		_, err = r.service.ResetStickyTaskQueue(ctx, &workflowservice.ResetStickyTaskQueueRequest{Namespace: Namespace, Execution: r.execution})
		return err
	}
	token, err := r.token(&tokenspb.Task{
		ScheduledEventId: r.info.GetWorkflowTaskScheduledEventId(),
		StartedEventId:   started,
		StartedTime:      r.info.GetWorkflowTaskStartedTime(),
		Attempt:          r.info.GetWorkflowTaskAttempt(),
	})
	if err != nil {
		return err
	}
	_, err = r.service.RespondWorkflowTaskFailed(ctx, &workflowservice.RespondWorkflowTaskFailedRequest{
		Namespace: Namespace, TaskToken: token, Identity: r.processes.self, Failure: workerDiedFailure(worker),
		Cause: enumspb.WORKFLOW_TASK_FAILED_CAUSE_RESET_STICKY_TASK_QUEUE,
	})
	return err
}

// lastWorkflowTask finds the latest start of a workflow task near the end of
// history. worker is empty if there is none.
func (r *reclaimer) lastWorkflowTask(ctx context.Context) (eventID int64, worker string, err error) {
	page, err := r.service.GetWorkflowExecutionHistoryReverse(ctx, &workflowservice.GetWorkflowExecutionHistoryReverseRequest{
		Namespace: Namespace, Execution: r.execution, MaximumPageSize: 16,
	})
	for _, event := range page.GetHistory().GetEvents() {
		if started := event.GetWorkflowTaskStartedEventAttributes(); started != nil {
			return event.GetEventId(), started.GetIdentity(), nil
		}
	}
	return 0, "", err
}

func (r *reclaimer) token(task *tokenspb.Task) ([]byte, error) {
	task.NamespaceId = r.info.GetNamespaceId()
	task.WorkflowId = r.execution.GetWorkflowId()
	task.RunId = r.execution.GetRunId()
	return tasktoken.NewSerializer().Serialize(task)
}

func workerDiedFailure(worker string) *failurepb.Failure {
	return &failurepb.Failure{
		Message: fmt.Sprintf("the process that was working on this (%s) has ended", worker),
		FailureInfo: &failurepb.Failure_ApplicationFailureInfo{ApplicationFailureInfo: &failurepb.ApplicationFailureInfo{
			Type:           WorkerDied,
			NextRetryDelay: durationpb.New(time.Millisecond),
		}},
	}
}
