package control

import (
	"context"
	"fmt"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/converter"

	"example.com/muster/activities"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// seat is how one member of a fleet stands.
type seat struct {
	request machine.Request
	// lane is the queue that the member was started on, once it was.
	lane string
	// runID is that of the member's own child, or of a run that it joined.
	runID   string
	started time.Time
	// joining is set while another run holds the machine.
	joining bool
	dropped bool
	ended   bool
	// failure is set for a member that ended with no run.
	failure *machine.Failure
}

// queued reports whether the member may yet be given a run of its own.
func (s *seat) queued() bool { return !s.ended && !s.dropped && (s.lane == "" || s.joining) }

// roster is a fleet as its pages' histories tell it. Reading those needs no
// worker, and misses nothing.
type roster struct {
	workflow string
	seats    map[string]*seat
	order    []*seat
	// pages are the workflow IDs of the further pages that have been started.
	pages []string
}

// enlist returns the members that were begun before an upgrade restarted the fleet.
func (r *roster) enlist(members []workflows.Member) (begun []*seat) {
	if r.seats == nil {
		r.seats = map[string]*seat{}
	}
	for _, member := range members {
		s := &seat{request: member.Request}
		if earlier := member.Earlier; earlier != nil {
			s.lane = earlier.Queue
			s.runID = earlier.RunID
			s.failure = earlier.Failure
			s.ended = earlier.Queue == ""
			s.started = time.Now()
			begun = append(begun, s)
		}
		r.seats[workflows.Key(member.Name)] = s
		r.order = append(r.order, s)
	}
	return begun
}

// apply takes in one event of any page, and returns the seats that it changed.
// A payload that cannot be read was sent by hand, and the fleet ignores it too.
func (r *roster) apply(event *historypb.HistoryEvent) (changed []*seat) {
	change := func(name string, how func(*seat)) {
		if s := r.seats[workflows.Key(name)]; s != nil {
			how(s)
			changed = append(changed, s)
		}
	}
	child := func(workflowID string, how func(*seat)) {
		if name, ok := strings.CutPrefix(workflowID, workflows.IDPrefix); ok {
			change(name, how)
		}
	}
	switch event.GetEventType() {
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
		var in workflows.FleetInput
		if started := event.GetWorkflowExecutionStartedEventAttributes(); started.GetWorkflowType().GetName() == workflows.FleetName && decodeFirst(started.GetInput(), &in) == nil {
			r.workflow = in.Workflow
			if r.workflow == "" {
				r.workflow = workflows.ProvisionName
			}
			changed = r.enlist(in.Machines)
		}
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
		var page []workflows.Member
		var names []string
		switch signal := event.GetWorkflowExecutionSignaledEventAttributes(); {
		case signal.GetSignalName() == workflows.PageSignal && isAccepted(signal.GetInput(), &page):
			changed = r.enlist(page)
		case signal.GetSignalName() == workflows.DropSignal && decodeFirst(signal.GetInput(), &names) == nil:
			for _, name := range names {
				change(name, func(s *seat) { s.dropped = true })
			}
		}
	case enumspb.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED:
		initiated := event.GetStartChildWorkflowExecutionInitiatedEventAttributes()
		child(initiated.GetWorkflowId(), func(s *seat) {
			s.lane = initiated.GetTaskQueue().GetName()
			s.joining = false
		})
	case enumspb.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_FAILED:
		child(event.GetStartChildWorkflowExecutionFailedEventAttributes().GetWorkflowId(), func(s *seat) { s.joining = true })
	case enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED:
		started := event.GetChildWorkflowExecutionStartedEventAttributes()
		if started.GetWorkflowType().GetName() == workflows.FleetPageName {
			r.pages = append(r.pages, started.GetWorkflowExecution().GetWorkflowId())
		}
		child(started.GetWorkflowExecution().GetWorkflowId(), func(s *seat) {
			s.runID = started.GetWorkflowExecution().GetRunId()
			s.started = event.GetEventTime().AsTime()
		})
	case enumspb.EVENT_TYPE_WORKFLOW_PROPERTIES_MODIFIED:
		var settled []workflows.Settled
		memo := event.GetWorkflowPropertiesModifiedEventAttributes().GetUpsertedMemo().GetFields()[workflows.SettledKey]
		_ = converter.GetDefaultDataConverter().FromPayload(memo, &settled)
		for _, end := range settled {
			change(end.Name, func(s *seat) {
				s.ended = true
				s.runID = end.RunID
				s.failure = end.Failure
			})
		}
	default:
		child(closedChild(event).GetWorkflowId(), func(s *seat) { s.ended = true })
	}
	return changed
}

// isAccepted decodes a signal's input as strictly as the workflow does.
func isAccepted(input *commonpb.Payloads, value any) bool {
	return len(input.GetPayloads()) > 0 && workflows.DecodeInput(input.GetPayloads()[0], value) == nil
}

// closedChild is the child whose end the event records, or nil.
func closedChild(event *historypb.HistoryEvent) *commonpb.WorkflowExecution {
	for _, attributes := range []interface {
		GetWorkflowExecution() *commonpb.WorkflowExecution
	}{
		event.GetChildWorkflowExecutionCompletedEventAttributes(), event.GetChildWorkflowExecutionFailedEventAttributes(),
		event.GetChildWorkflowExecutionCanceledEventAttributes(), event.GetChildWorkflowExecutionTerminatedEventAttributes(),
		event.GetChildWorkflowExecutionTimedOutEventAttributes(),
	} {
		if execution := attributes.GetWorkflowExecution(); execution != nil {
			return execution
		}
	}
	return nil
}

// readHistory visits a page's events: those so far, or with toEnd all until it closes.
func (c *Controller) readHistory(ctx context.Context, id string, toEnd bool, visit func(*historypb.HistoryEvent)) error {
	history := c.Temporal.GetWorkflowHistory(ctx, id, "", toEnd, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for history.HasNext() {
		event, err := history.Next()
		if err != nil {
			return fmt.Errorf("reading the history of %s: %w", id, err)
		}
		visit(event)
	}
	return nil
}

func (c *Controller) readRoster(ctx context.Context, id string) (*roster, error) {
	r := &roster{}
	visit := func(event *historypb.HistoryEvent) { r.apply(event) }
	if err := c.readHistory(ctx, id, false, visit); err != nil {
		return nil, err
	}
	for _, page := range r.pages {
		if err := c.readHistory(ctx, page, false, visit); err != nil && !activities.IsNotFound(err) {
			return nil, err
		}
	}
	return r, nil
}
