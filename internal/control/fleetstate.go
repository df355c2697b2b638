package control

import (
	"cmp"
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

// member is the state of one machine in a fleet.
type member struct {
	request machine.Request
	// lane is the task queue that the member was started on, or "" before that.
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
func (m *member) queued() bool { return !m.ended && !m.dropped && (m.lane == "" || m.joining) }

// fleetState is a fleet's state, rebuilt from the histories of its pages. Reading those needs
// no worker, and misses no change.
type fleetState struct {
	workflow string
	byKey    map[string]*member
	order    []*member
	// pages are the workflow IDs of the further pages that have been started.
	pages []string
}

// add records new members. It returns those that had been started before an upgrade restarted
// the fleet.
func (s *fleetState) add(members []workflows.Member) (begun []*member) {
	if s.byKey == nil {
		s.byKey = map[string]*member{}
	}
	for _, input := range members {
		m := &member{request: input.Request}
		if earlier := input.Earlier; earlier != nil {
			m.lane = earlier.Queue
			m.runID = earlier.RunID
			m.failure = earlier.Failure
			m.ended = earlier.Queue == ""
			m.started = time.Now()
			begun = append(begun, m)
		}
		s.byKey[workflows.Key(input.Name)] = m
		s.order = append(s.order, m)
	}
	return begun
}

// apply updates the state with one event of any page, and returns the members that changed. It
// ignores a payload that cannot be decoded, as the fleet itself does.
func (s *fleetState) apply(event *historypb.HistoryEvent) (changed []*member) {
	change := func(name string, how func(*member)) {
		if m := s.byKey[workflows.Key(name)]; m != nil {
			how(m)
			changed = append(changed, m)
		}
	}
	child := func(workflowID string, how func(*member)) {
		if name, ok := strings.CutPrefix(workflowID, workflows.IDPrefix); ok {
			change(name, how)
		}
	}
	switch event.GetEventType() {
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
		var in workflows.FleetInput
		started := event.GetWorkflowExecutionStartedEventAttributes()
		if started.GetWorkflowType().GetName() == workflows.FleetName && decodeFirst(started.GetInput(), &in) == nil {
			s.workflow = cmp.Or(in.Workflow, workflows.ProvisionName)
			changed = s.add(in.Machines)
		}
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
		var page []workflows.Member
		var names []string
		switch signal := event.GetWorkflowExecutionSignaledEventAttributes(); {
		case signal.GetSignalName() == workflows.PageSignal && decodesStrictly(signal.GetInput(), &page):
			changed = s.add(page)
		case signal.GetSignalName() == workflows.DropSignal && decodeFirst(signal.GetInput(), &names) == nil:
			for _, name := range names {
				change(name, func(m *member) { m.dropped = true })
			}
		}
	case enumspb.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED:
		initiated := event.GetStartChildWorkflowExecutionInitiatedEventAttributes()
		child(initiated.GetWorkflowId(), func(m *member) {
			m.lane = initiated.GetTaskQueue().GetName()
			m.joining = false
		})
	case enumspb.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_FAILED:
		child(event.GetStartChildWorkflowExecutionFailedEventAttributes().GetWorkflowId(), func(m *member) { m.joining = true })
	case enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED:
		started := event.GetChildWorkflowExecutionStartedEventAttributes()
		if started.GetWorkflowType().GetName() == workflows.FleetPageName {
			s.pages = append(s.pages, started.GetWorkflowExecution().GetWorkflowId())
		}
		child(started.GetWorkflowExecution().GetWorkflowId(), func(m *member) {
			m.runID = started.GetWorkflowExecution().GetRunId()
			m.started = event.GetEventTime().AsTime()
		})
	case enumspb.EVENT_TYPE_WORKFLOW_PROPERTIES_MODIFIED:
		var settled []workflows.Settled
		memo := event.GetWorkflowPropertiesModifiedEventAttributes().GetUpsertedMemo().GetFields()[workflows.SettledKey]
		_ = converter.GetDefaultDataConverter().FromPayload(memo, &settled)
		for _, end := range settled {
			change(end.Name, func(m *member) {
				m.ended = true
				m.runID = end.RunID
				m.failure = end.Failure
			})
		}
	default:
		child(closedChild(event).GetWorkflowId(), func(m *member) { m.ended = true })
	}
	return changed
}

// decodesStrictly decodes a signal's input as strictly as the workflow does, and reports
// whether that worked.
func decodesStrictly(input *commonpb.Payloads, value any) bool {
	return len(input.GetPayloads()) > 0 && workflows.DecodeInput(input.GetPayloads()[0], value) == nil
}

// closedChild returns the child workflow whose end the event records, or nil.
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

func (c *Controller) readFleetState(ctx context.Context, id string) (*fleetState, error) {
	s := &fleetState{}
	visit := func(event *historypb.HistoryEvent) { s.apply(event) }
	if err := c.readHistory(ctx, id, false, visit); err != nil {
		return nil, err
	}
	for _, page := range s.pages {
		if err := c.readHistory(ctx, page, false, visit); err != nil && !activities.IsNotFound(err) {
			return nil, err
		}
	}
	return s, nil
}
