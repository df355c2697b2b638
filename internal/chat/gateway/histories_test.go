package gateway

import (
	"fmt"
	"log/slog"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/workflows"
)

// histories returns those of the site's requests. Each must replay, as it does
// when another replica takes the request over.
func (s *site) histories() (all []*historypb.History) {
	ctx := s.t.Context()
	temporal := s.admin.Temporal
	list, err := temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("WorkflowType = %q", WorkflowName)})
	must(s.t, err)
	for _, info := range list.GetExecutions() {
		history := &historypb.History{}
		events := temporal.GetWorkflowHistory(ctx, info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for events.HasNext() {
			event, err := events.Next()
			must(s.t, err)
			history.Events = append(history.Events, event)
		}
		must(s.t, replay(history))
		all = append(all, history)
	}
	return all
}

func replay(history *historypb.History) error {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		DisableDeadlockDetection: true,
		Interceptors:             []interceptor.WorkerInterceptor{workflows.FormatInterceptor()},
	})
	if err != nil {
		return err
	}
	replayer.RegisterWorkflowWithOptions(Workflow, workflow.RegisterOptions{Name: WorkflowName})
	return replayer.ReplayWorkflowHistory(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history)
}
