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

// serverError is Temporal's own failure to run a probe, which says nothing about the workers.
type serverError struct{ error }

func (e serverError) Unwrap() error { return e.error }

func isServerError(err error) bool {
	_, is := errors.AsType[serverError](err)
	return is
}

func serverFailure(err error) machine.Check {
	return machine.ServerFault.Failed("Temporal does not run doctor's workflow: "+err.Error(),
		"Check Temporal's log, the namespace's limits, and that the namespace is active in this cluster.")
}

func isTimeout(err error) bool {
	_, late := errors.AsType[*serviceerror.DeadlineExceeded](err)
	return late || errors.Is(err, context.DeadlineExceeded)
}

// whyNotStarted finds Temporal's reason for a start that timed out. The SDK retries a start
// that meets a limit or an outage, and then reports only the timeout. It does not retry a
// direct gRPC call, so this makes one.
func (c *checker) whyNotStarted(ctx context.Context, err error) error {
	if !isTimeout(err) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*replyMargin)
	defer cancel()
	_, refusal := c.temporal.WorkflowService().StartWorkflowExecution(ctx, &workflowservice.StartWorkflowExecutionRequest{
		Namespace: c.namespace, RequestId: uuid.NewString(), WorkflowId: workflows.RollCallName + "/" + uuid.NewString(),
		WorkflowType:             &commonpb.WorkflowType{Name: workflows.RollCallName},
		TaskQueue:                &taskqueuepb.TaskQueue{Name: workflows.DoctorQueue(workflows.TaskQueue)},
		WorkflowExecutionTimeout: durationpb.New(replyMargin),
	})
	if refusal == nil {
		return err
	}
	return refusal
}
