package upgrade_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"example.com/muster/internal/embedded"
	"example.com/muster/internal/upgrade"
	"example.com/muster/workflows"
)

// waitTimeout bounds every wait. It is long because it is no measure of speed.
const waitTimeout = 2 * time.Minute

func TestMain(m *testing.M) {
	worker.SetBinaryChecksum("test")
	m.Run()
}

// site is a real Temporal, on which stand-ins for older workflows leave runs open.
type site struct {
	t        *testing.T
	temporal client.Client
}

func newSite(t *testing.T) *site {
	t.Parallel()
	server, err := embedded.Open(t.Context(), embedded.Options{
		StateDir: filepath.Join(t.TempDir(), "state"),
		Keywords: workflows.SearchAttributes(),
		Logger:   log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	})
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	return &site{t: t, temporal: server.Client()}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *site) eventually(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatal("gave up waiting until " + what)
		}
	}
}

func waitForever(ctx workflow.Context) error {
	return workflow.Await(ctx, func() bool { return false })
}

// work runs a worker on queue until stop is called.
func (s *site) work(queue string, options worker.Options, byName map[string]any) (stop func()) {
	options.LocalActivityWorkerOnly = true
	w := worker.New(s.temporal, queue, options)
	for name, function := range byName {
		w.RegisterWorkflowWithOptions(function, workflow.RegisterOptions{Name: name})
	}
	must(s.t, w.Start())
	return w.Stop
}

// begin starts a run, and returns once a worker has begun it and Temporal lists it.
func (s *site) begin(options client.StartWorkflowOptions, kind string, input ...any) (runID string) {
	s.t.Helper()
	run, err := s.temporal.ExecuteWorkflow(s.t.Context(), options, kind, input...)
	must(s.t, err)
	s.eventually(options.ID+" has begun", func() bool {
		return s.count(options.ID, enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) > 0 && len(s.runs(options.ID)) > 0
	})
	return run.GetRunID()
}

// history is that of the latest run.
func (s *site) history(id string) (events []*historypb.HistoryEvent) {
	history := s.temporal.GetWorkflowHistory(s.t.Context(), id, "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for history.HasNext() {
		event, err := history.Next()
		must(s.t, err)
		events = append(events, event)
	}
	return events
}

func (s *site) count(id string, kind enumspb.EventType) (count int) {
	for _, event := range s.history(id) {
		if event.GetEventType() == kind {
			count++
		}
	}
	return count
}

func (s *site) runs(id string) []*workflowpb.WorkflowExecutionInfo {
	listed, err := s.temporal.ListWorkflow(s.t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: `WorkflowId = "` + id + `"`})
	must(s.t, err)
	return listed.GetExecutions()
}

func (s *site) latest(id string) *workflowpb.WorkflowExecutionInfo {
	s.t.Helper()
	description, err := s.temporal.DescribeWorkflowExecution(s.t.Context(), id, "")
	must(s.t, err)
	return description.GetWorkflowExecutionInfo()
}

// isOpen reports whether runID is the latest run of id, and open.
func (s *site) isOpen(id, runID string) bool {
	latest := s.latest(id)
	return latest.GetExecution().GetRunId() == runID && latest.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
}

func (s *site) migrate(c client.Client) (upgrade.Report, error) {
	return (&upgrade.Migration{Temporal: c, Namespace: embedded.Namespace, Scope: upgrade.Machines()}).Run(s.t.Context())
}

var errKilled = errors.New("the process was killed")

// hookedClient has after called once each change has taken effect. An error from it
// is returned in place of the answer.
type hookedClient struct {
	client.Client
	after func(change string) error
}

func (c hookedClient) ExecuteWorkflow(ctx context.Context, options client.StartWorkflowOptions, kind any, args ...any) (client.WorkflowRun, error) {
	run, err := c.Client.ExecuteWorkflow(ctx, options, kind, args...)
	return run, cmp.Or(c.after("start "+options.ID), err)
}

func (c hookedClient) TerminateWorkflow(ctx context.Context, id, runID, reason string, details ...any) error {
	err := c.Client.TerminateWorkflow(ctx, id, runID, reason, details...)
	return cmp.Or(c.after("end "+id), err)
}

func (c hookedClient) CancelWorkflow(ctx context.Context, id, runID string) error {
	err := c.Client.CancelWorkflow(ctx, id, runID)
	return cmp.Or(c.after("cancel "+id), err)
}

func (c hookedClient) WorkflowService() workflowservice.WorkflowServiceClient {
	return hookedService{c.Client.WorkflowService(), c.after}
}

type hookedService struct {
	workflowservice.WorkflowServiceClient
	after func(change string) error
}

func (s hookedService) StartWorkflowExecution(ctx context.Context, request *workflowservice.StartWorkflowExecutionRequest, _ ...grpc.CallOption) (*workflowservice.StartWorkflowExecutionResponse, error) {
	response, err := s.WorkflowServiceClient.StartWorkflowExecution(ctx, request)
	return response, cmp.Or(s.after("start "+request.GetWorkflowId()), err)
}

func (s hookedService) SignalWorkflowExecution(ctx context.Context, request *workflowservice.SignalWorkflowExecutionRequest, _ ...grpc.CallOption) (*workflowservice.SignalWorkflowExecutionResponse, error) {
	response, err := s.WorkflowServiceClient.SignalWorkflowExecution(ctx, request)
	return response, cmp.Or(s.after("signal "+request.GetWorkflowExecution().GetWorkflowId()), err)
}

// killedAfter is a client whose process dies once a change for which fatal is true,
// such as "end machine/web", has taken effect.
func (s *site) killedAfter(fatal func(change string) bool) client.Client {
	return hookedClient{s.temporal, func(change string) error {
		if fatal(change) {
			return errKilled
		}
		return nil
	}}
}
