package control

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	updatepb "go.temporal.io/api/update/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// fakeTemporal is a stateful Temporal frontend on loopback, to which the real SDK connects.
// It keeps executions and their histories, and runs no workflow: each test plays the workers.
type fakeTemporal struct {
	workflowservice.UnimplementedWorkflowServiceServer
	t *testing.T

	mu sync.Mutex
	// changed is closed and replaced at each change.
	changed chan struct{}
	// executions are in the order of their starts.
	executions []*execution
	// pollers counts the workers on each task queue.
	pollers map[string]int
	// outages has the error with which each gRPC method fails, if any.
	outages map[string]error
	// instant has, by workflow type, what closes such a workflow as soon as it starts.
	instant map[string]func(input *commonpb.Payloads) *historypb.HistoryEvent
	// onUpdate answers an update with its outcome, or fails the call.
	onUpdate func(*workflowservice.UpdateWorkflowExecutionRequest) (*updatepb.Outcome, error)
}

// execution is one run of a workflow. It is guarded by fakeTemporal.mu, except for id and runID.
type execution struct {
	id, runID       string
	info            *workflowpb.WorkflowExecutionInfo
	history         []*historypb.HistoryEvent
	pending         []*workflowpb.PendingActivityInfo
	cancelRequested bool
}

const (
	running = enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
	// listPageSize is small, so that every listing has several pages.
	listPageSize = 2
)

func (e *execution) open() bool { return e.info.GetStatus() == running }

func (e *execution) append(event *historypb.HistoryEvent) {
	event.EventId = int64(len(e.history) + 1)
	event.EventTime = timestamppb.Now()
	e.history = append(e.history, event)
}

// close appends the event that ends the execution.
func (e *execution) close(event *historypb.HistoryEvent) {
	e.append(event)
	e.info.CloseTime = event.GetEventTime()
	e.info.Status = map[enumspb.EventType]enumspb.WorkflowExecutionStatus{
		enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED:        enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED,
		enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED:           enumspb.WORKFLOW_EXECUTION_STATUS_FAILED,
		enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT:        enumspb.WORKFLOW_EXECUTION_STATUS_TIMED_OUT,
		enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED:       enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED,
		enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW: enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW,
	}[event.GetEventType()]
}

// newFakeTemporal starts a fake, and returns it with a client that is connected to it.
func newFakeTemporal(t *testing.T) (*fakeTemporal, client.Client) {
	t.Helper()
	f := &fakeTemporal{
		t:       t,
		changed: make(chan struct{}),
		pollers: map[string]int{},
		outages: map[string]error{},
		instant: map[string]func(*commonpb.Payloads) *historypb.HistoryEvent{},
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(grpc.UnaryInterceptor(f.intercept))
	workflowservice.RegisterWorkflowServiceServer(server, f)
	go func() { _ = server.Serve(listener) }() // it returns once the server is stopped
	t.Cleanup(server.Stop)
	c, err := client.Dial(client.Options{
		HostPort:          listener.Addr().String(),
		Logger:            log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		ConnectionOptions: client.ConnectionOptions{GetSystemInfoTimeout: hangTimeout},
	})
	must(t, err)
	t.Cleanup(c.Close)
	return f, c
}

// intercept runs each call under the lock, and copies its response before it unlocks.
func (f *fakeTemporal) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.outages[filepath.Base(info.FullMethod)]; err != nil {
		return nil, serviceerror.ToStatus(err).Err()
	}
	response, err := handler(ctx, request)
	if err != nil {
		return nil, serviceerror.ToStatus(err).Err()
	}
	return proto.Clone(response.(proto.Message)), nil
}

func (f *fakeTemporal) notify() {
	close(f.changed)
	f.changed = make(chan struct{})
}

// waitLocked releases the lock until done reports true, or ctx ends.
func (f *fakeTemporal) waitLocked(ctx context.Context, done func() bool) error {
	for !done() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		changed := f.changed
		f.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		f.mu.Lock()
	}
	return nil
}

// do runs change under the lock, and wakes whatever waits for a change.
func (f *fakeTemporal) do(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	f.notify()
}

// await waits until done, which runs under the lock, reports true.
func (f *fakeTemporal) await(what string, done func() bool) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), hangTimeout)
	defer cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waitLocked(ctx, done) != nil {
		f.t.Fatalf("it never happened that %s", what)
	}
}

// find returns the run of that workflow ID, or its latest if runID is "", or nil.
func (f *fakeTemporal) find(id, runID string) *execution {
	for _, e := range slices.Backward(f.executions) {
		if e.id == id && (runID == "" || e.runID == runID) {
			return e
		}
	}
	return nil
}

func (f *fakeTemporal) findOpen(wanted *commonpb.WorkflowExecution) (*execution, error) {
	e := f.find(wanted.GetWorkflowId(), wanted.GetRunId())
	if e == nil || !e.open() {
		return nil, serviceerror.NewNotFound("workflow execution already completed")
	}
	return e, nil
}

func (f *fakeTemporal) create(id, workflow, queue string, input *commonpb.Payloads) *execution {
	e := &execution{id: id, runID: uuid.NewString()}
	started := time.Now()
	if last := f.find(id, ""); last != nil && !started.After(last.info.GetStartTime().AsTime()) {
		started = last.info.GetStartTime().AsTime().Add(time.Nanosecond)
	}
	e.info = &workflowpb.WorkflowExecutionInfo{
		Execution: &commonpb.WorkflowExecution{WorkflowId: id, RunId: e.runID},
		Type:      &commonpb.WorkflowType{Name: workflow},
		TaskQueue: queue,
		Status:    running,
		StartTime: timestamppb.New(started),
		Memo:      &commonpb.Memo{Fields: map[string]*commonpb.Payload{}},
	}
	e.append(workflowStarted(e, input))
	f.executions = append(f.executions, e)
	f.notify()
	return e
}

func (f *fakeTemporal) StartWorkflowExecution(_ context.Context, request *workflowservice.StartWorkflowExecutionRequest) (*workflowservice.StartWorkflowExecutionResponse, error) {
	if holder := f.find(request.GetWorkflowId(), ""); holder != nil && holder.open() {
		return nil, serviceerror.NewWorkflowExecutionAlreadyStarted("already running", "", holder.runID)
	}
	workflow := request.GetWorkflowType().GetName()
	e := f.create(request.GetWorkflowId(), workflow, request.GetTaskQueue().GetName(), request.GetInput())
	maps.Copy(e.info.Memo.Fields, request.GetMemo().GetFields())
	if answer := f.instant[workflow]; answer != nil {
		e.close(answer(request.GetInput()))
	}
	return &workflowservice.StartWorkflowExecutionResponse{RunId: e.runID, Started: true}, nil
}

func (f *fakeTemporal) DescribeWorkflowExecution(_ context.Context, request *workflowservice.DescribeWorkflowExecutionRequest) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	e := f.find(request.GetExecution().GetWorkflowId(), request.GetExecution().GetRunId())
	if e == nil {
		return nil, serviceerror.NewNotFound("workflow not found")
	}
	return &workflowservice.DescribeWorkflowExecutionResponse{
		WorkflowExecutionInfo: e.info,
		PendingActivities:     e.pending,
		WorkflowExtendedInfo:  &workflowpb.WorkflowExecutionExtendedInfo{CancelRequested: e.cancelRequested},
	}, nil
}

// GetWorkflowExecutionHistory uses the run's ID and the number of events sent as its page token.
func (f *fakeTemporal) GetWorkflowExecutionHistory(ctx context.Context, request *workflowservice.GetWorkflowExecutionHistoryRequest) (*workflowservice.GetWorkflowExecutionHistoryResponse, error) {
	runID := request.GetExecution().GetRunId()
	sent := 0
	if token := request.GetNextPageToken(); len(token) > 0 {
		if _, err := fmt.Sscan(string(token), &runID, &sent); err != nil {
			return nil, serviceerror.NewInvalidArgument(err.Error())
		}
	}
	e := f.find(request.GetExecution().GetWorkflowId(), runID)
	if e == nil {
		return nil, serviceerror.NewNotFound("workflow not found")
	}
	onlyClose := request.GetHistoryEventFilterType() == enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT
	if request.GetWaitNewEvent() {
		if err := f.waitLocked(ctx, func() bool { return !e.open() || !onlyClose && len(e.history) > sent }); err != nil {
			return nil, err
		}
	}
	response := &workflowservice.GetWorkflowExecutionHistoryResponse{History: &historypb.History{}}
	switch {
	case !onlyClose:
		response.History.Events = e.history[sent:]
	case !e.open():
		response.History.Events = e.history[len(e.history)-1:]
	}
	if request.GetWaitNewEvent() && e.open() {
		response.NextPageToken = fmt.Appendf(nil, "%s %d", e.runID, len(e.history))
	}
	return response, nil
}

func (f *fakeTemporal) ListWorkflowExecutions(_ context.Context, request *workflowservice.ListWorkflowExecutionsRequest) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	var found []*workflowpb.WorkflowExecutionInfo
	for _, e := range slices.Backward(f.executions) {
		if f.matches(e, request.GetQuery()) {
			found = append(found, e.info)
		}
	}
	from, _ := strconv.Atoi(string(request.GetNextPageToken())) // the first page has no token
	to := min(from+listPageSize, len(found))
	response := &workflowservice.ListWorkflowExecutionsResponse{Executions: found[min(from, to):to]}
	if to < len(found) {
		response.NextPageToken = []byte(strconv.Itoa(to))
	}
	return response, nil
}

// matches evaluates the few kinds of visibility query that the package makes.
func (f *fakeTemporal) matches(e *execution, query string) bool {
	for clause := range strings.SplitSeq(query, " AND ") {
		condition, quoted, _ := strings.Cut(clause, `"`)
		value := strings.TrimSuffix(quoted, `"`)
		var holds bool
		switch strings.TrimSpace(condition) {
		case "WorkflowId =":
			holds = e.id == value
		case "WorkflowId STARTS_WITH":
			holds = strings.HasPrefix(e.id, value)
		case "WorkflowType =", "WorkflowType IN (":
			holds = strings.Contains(clause, strconv.Quote(e.info.GetType().GetName()))
		case "ExecutionStatus =":
			holds = e.info.GetStatus().String() == value
		case "CloseTime >=":
			since, err := time.Parse(time.RFC3339Nano, value)
			holds = err == nil && !e.open() && !e.info.GetCloseTime().AsTime().Before(since)
		default:
			f.t.Errorf("the fake cannot evaluate %s", clause)
		}
		if !holds {
			return false
		}
	}
	return true
}

func (f *fakeTemporal) SignalWorkflowExecution(_ context.Context, request *workflowservice.SignalWorkflowExecutionRequest) (*workflowservice.SignalWorkflowExecutionResponse, error) {
	e, err := f.findOpen(request.GetWorkflowExecution())
	if err != nil {
		return nil, err
	}
	e.append(signaled(request.GetSignalName(), request.GetInput()))
	f.notify()
	return &workflowservice.SignalWorkflowExecutionResponse{}, nil
}

func (f *fakeTemporal) RequestCancelWorkflowExecution(_ context.Context, request *workflowservice.RequestCancelWorkflowExecutionRequest) (*workflowservice.RequestCancelWorkflowExecutionResponse, error) {
	e, err := f.findOpen(request.GetWorkflowExecution())
	if err != nil {
		return nil, err
	}
	e.cancelRequested = true
	f.notify()
	return &workflowservice.RequestCancelWorkflowExecutionResponse{}, nil
}

func (f *fakeTemporal) TerminateWorkflowExecution(_ context.Context, request *workflowservice.TerminateWorkflowExecutionRequest) (*workflowservice.TerminateWorkflowExecutionResponse, error) {
	e, err := f.findOpen(request.GetWorkflowExecution())
	if err != nil {
		return nil, err
	}
	e.close(terminated(request.GetReason()))
	f.notify()
	return &workflowservice.TerminateWorkflowExecutionResponse{}, nil
}

func (f *fakeTemporal) DescribeTaskQueue(_ context.Context, request *workflowservice.DescribeTaskQueueRequest) (*workflowservice.DescribeTaskQueueResponse, error) {
	response := &workflowservice.DescribeTaskQueueResponse{}
	for range f.pollers[request.GetTaskQueue().GetName()] {
		response.Pollers = append(response.Pollers, &taskqueuepb.PollerInfo{Identity: "worker", LastAccessTime: timestamppb.Now()})
	}
	return response, nil
}

func (f *fakeTemporal) UpdateWorkflowExecution(_ context.Context, request *workflowservice.UpdateWorkflowExecutionRequest) (*workflowservice.UpdateWorkflowExecutionResponse, error) {
	if _, err := f.findOpen(request.GetWorkflowExecution()); err != nil {
		return nil, err
	}
	outcome, err := f.onUpdate(request)
	return &workflowservice.UpdateWorkflowExecutionResponse{
		UpdateRef: &updatepb.UpdateRef{WorkflowExecution: request.GetWorkflowExecution(), UpdateId: request.GetRequest().GetMeta().GetUpdateId()},
		Outcome:   outcome,
		Stage:     enumspb.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED,
	}, err
}
