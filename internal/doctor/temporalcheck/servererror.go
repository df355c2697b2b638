package temporalcheck

import (
	"context"
	"errors"

	"github.com/google/uuid"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// serverError is Temporal's own failure to carry a question. It says nothing about workers.
type serverError struct{ error }

func (e serverError) Unwrap() error { return e.error }

func isServers(err error) bool {
	_, is := errors.AsType[serverError](err)
	return is
}

func serverFailure(err error) machine.Check {
	return machine.ServerFault.Failed("Temporal does not run doctor's workflow: "+err.Error(),
		"Check Temporal's log, the namespace's limits, and that the namespace is active in this cluster.")
}

func ranOut(err error) bool {
	_, late := errors.AsType[*serviceerror.DeadlineExceeded](err)
	return late || errors.Is(err, context.DeadlineExceeded)
}

// whyNotStarted gets at Temporal's own words. The SDK repeats a start that meets a
// limit or an outage until its time is up, and then reports only that. It does not
// repeat a bare call.
func (r *checkup) whyNotStarted(ctx context.Context, err error) error {
	if !ranOut(err) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*replyTime)
	defer cancel()
	_, refusal := r.temporal.WorkflowService().StartWorkflowExecution(ctx, &workflowservice.StartWorkflowExecutionRequest{
		Namespace: r.namespace, RequestId: uuid.NewString(), WorkflowId: workflows.RollCallName + "/" + uuid.NewString(),
		WorkflowType:             &commonpb.WorkflowType{Name: workflows.RollCallName},
		TaskQueue:                &taskqueuepb.TaskQueue{Name: workflows.DoctorQueue(workflows.TaskQueue)},
		WorkflowExecutionTimeout: durationpb.New(replyTime),
	})
	if refusal == nil {
		return err
	}
	return refusal
}
