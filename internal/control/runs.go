package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"

	"example.com/muster/activities"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// ErrNoRun means that Temporal remembers no run for a machine.
var ErrNoRun = errors.New("no run is known")

const isOpen = `ExecutionStatus = "Running"`

// Run is one look at a machine's run. It is read without a worker.
type Run struct {
	machine.Status
	Workflow string
	RunID    string
	Open     bool
	Started  time.Time
	// Ended is zero while the run is open.
	Ended time.Time
	// Doing is what the step in progress is waiting for. Only Describe sets it.
	Doing string
	// Fleet and Queued are set for a machine that has no run yet, but waits its turn.
	Fleet  string
	Queued machine.Request

	queue string
	// cancelling is set once the run has been asked to stop. Only Describe sets it.
	cancelling bool
}

// Describe returns a machine's latest run.
func (c *Controller) Describe(ctx context.Context, name string) (Run, error) {
	return c.describe(ctx, name, "")
}

func (c *Controller) describe(ctx context.Context, name, runID string) (Run, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	description, err := c.Temporal.DescribeWorkflowExecution(ctx, workflows.ID(name), runID)
	if activities.IsNotFound(err) {
		return Run{}, fmt.Errorf("%w for %s", ErrNoRun, name)
	}
	if err != nil {
		return Run{}, fmt.Errorf("asking Temporal about %s: %w", name, err)
	}
	successor, err := c.restartedAs(ctx, description.GetWorkflowExecutionInfo())
	if err != nil {
		return Run{}, err
	}
	if successor != "" {
		return c.describe(ctx, name, successor)
	}
	run := runOf(description.GetWorkflowExecutionInfo())
	run.cancelling = description.GetWorkflowExtendedInfo().GetCancelRequested()
	if idle := len(description.GetPendingActivities()) == 0 && description.GetPendingWorkflowTask() == nil; idle && run.Open && run.WaitingFor != "" {
		run.Doing = "waiting for " + run.WaitingFor
	}
	for _, pending := range description.GetPendingActivities() {
		var progress activities.Progress
		if decodeFirst(pending.GetHeartbeatDetails(), &progress) == nil {
			run.Doing = progress.Doing
		}
		if queue, untaken := untakenOn(pending); untaken && c.Local == nil {
			run.Doing = fmt.Sprintf("waiting for a worker on the task queue %q", cmp.Or(queue, run.queue))
		}
	}
	return run, nil
}

func runOf(info *workflowpb.WorkflowExecutionInfo) Run {
	run := Run{
		Workflow: info.GetType().GetName(),
		RunID:    info.GetExecution().GetRunId(),
		Open:     info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING,
		Started:  info.GetStartTime().AsTime(),
		queue:    info.GetTaskQueue(),
	}
	memo := info.GetMemo().GetFields()[workflows.StatusKey]
	if memo == nil || converter.GetDefaultDataConverter().FromPayload(memo, &run.Status) != nil {
		run.Name = strings.TrimPrefix(info.GetExecution().GetWorkflowId(), workflows.IDPrefix)
	}
	if run.Open {
		return run
	}
	run.Ended = info.GetCloseTime().AsTime()
	if run.Approval != nil && run.Approval.State == machine.ApprovalPending {
		run.Approval.State = machine.ApprovalWithdrawn // it was terminated
	}
	if run.Result == nil && info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		result := machine.FailedResult(run.Name, run.Phase(),
			machine.Fail(machine.Cancelled, "Temporal shows the run as %s, so nothing was cleaned up", strings.ToLower(info.GetStatus().String())).
				WithRemedy("Run `starter up` to finish the machine, or `starter destroy` to remove it."))
		run.Result = &result
	}
	return run
}

// List returns the latest run of each machine, by name. With onlyOpen it leaves
// out those that have ended. Temporal's list may lag by a moment.
func (c *Controller) List(ctx context.Context, onlyOpen bool) ([]Run, error) {
	query := fmt.Sprintf("WorkflowId STARTS_WITH %q", workflows.IDPrefix)
	if onlyOpen {
		query += " AND " + isOpen
	}
	latest := map[string]Run{}
	err := c.each(ctx, query, func(info *workflowpb.WorkflowExecutionInfo) {
		id := info.GetExecution().GetWorkflowId()
		run := runOf(info)
		// A run started by hand may have a machine's prefix and be no writer.
		if workflows.ID(run.Name) == id && run.Started.After(latest[id].Started) {
			latest[id] = run
		}
	})
	if err != nil {
		return nil, err
	}
	runs := make([]Run, 0, len(latest))
	for _, run := range latest {
		runs = append(runs, run)
	}
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Compare(a.Name, b.Name) })
	return runs, nil
}

func (c *Controller) each(ctx context.Context, query string, visit func(*workflowpb.WorkflowExecutionInfo)) error {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: query}
	for {
		page, err := c.Temporal.ListWorkflow(ctx, request)
		if err != nil {
			return fmt.Errorf("listing runs: %w", err)
		}
		for _, info := range page.GetExecutions() {
			visit(info)
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			return nil
		}
	}
}

// Current is List with a fresh look at each run that the list shows as open.
func (c *Controller) Current(ctx context.Context, onlyOpen bool) ([]Run, error) {
	runs, err := c.List(ctx, onlyOpen)
	for i := 0; i < len(runs) && err == nil; i++ {
		if runs[i].Open {
			runs[i], err = c.Describe(ctx, runs[i].Name)
		}
	}
	return slices.DeleteFunc(runs, func(run Run) bool { return onlyOpen && !run.Open }), err
}

// Request returns what a run was asked to do.
func (c *Controller) Request(ctx context.Context, run Run) (machine.Request, error) {
	return activities.RequestOf(ctx, c.Temporal, activities.Execution{WorkflowID: workflows.ID(run.Name), RunID: run.RunID})
}

// Attended reports whether a worker is asking for the run's work.
func (c *Controller) Attended(ctx context.Context, run Run) (bool, error) {
	return activities.HasWorker(ctx, c.Temporal, run.queue, c.Dead)
}

func decodeFirst(payloads *commonpb.Payloads, value any) error {
	if len(payloads.GetPayloads()) == 0 {
		return errors.New("there is no payload")
	}
	return converter.GetDefaultDataConverter().FromPayload(payloads.GetPayloads()[0], value)
}
