package temporalcheck

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"

	"example.com/muster/machine"
)

// startless is a Temporal that starts nothing. The SDK reports one error, and a bare call another.
type startless struct {
	client.Client
	reported, bare error
}

func (s startless) ExecuteWorkflow(context.Context, client.StartWorkflowOptions, any, ...any) (client.WorkflowRun, error) {
	time.Sleep(TimeLimit / 2)
	return nil, s.reported
}

func (s startless) WorkflowService() workflowservice.WorkflowServiceClient {
	return startlessService{refusal: s.bare}
}

type startlessService struct {
	workflowservice.WorkflowServiceClient
	refusal error
}

func (s startlessService) StartWorkflowExecution(context.Context, *workflowservice.StartWorkflowExecutionRequest, ...grpc.CallOption) (*workflowservice.StartWorkflowExecutionResponse, error) {
	return nil, s.refusal
}

func TestARefusedStartIsNoMissingWorker(t *testing.T) {
	for _, c := range []struct {
		temporal startless
		fault    machine.Fault
		text     string
	}{
		{startless{reported: serviceerror.NewNamespaceNotActive("default", "east", "west")}, machine.ServerFault, "west"},
		{startless{reported: serviceerror.NewDeadlineExceeded("late"), bare: serviceerror.NewResourceExhausted(0, "rate limit")}, machine.ServerFault, "rate limit"},
		{startless{reported: serviceerror.NewPermissionDenied("read only", "")}, machine.PermissionFault, "read only"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), TimeLimit)
			defer cancel()
			r := &checker{temporal: c.temporal, began: time.Now()}
			s := r.startProbes(ctx, "queue")
			r.checkQueue(ctx, s)
			if s.worker.Fault != c.fault || !strings.Contains(s.worker.Detail, c.text) || s.site[0].Cause != s.worker.Name {
				t.Errorf("want %s with %q, got %+v and %+v", c.fault, c.text, s.worker, s.site)
			}
		})
	}
}
