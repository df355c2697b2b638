package upgrade

import (
	"context"
	"errors"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/converter"

	"example.com/muster/activities"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// restartFleet resends the fleet's original pages. Each member that has ended, was
// dropped, or has a run is marked as such, and the new fleet starts only the others.
func restartFleet(ctx context.Context, old OldRun) (Restart, error) {
	var in workflows.FleetInput
	if err := old.Input(&in); err != nil {
		return Restart{}, err
	}
	progress := &fleetProgress{old: old, members: map[string]workflows.Earlier{}, dropped: map[string]bool{}}
	if err := progress.read(ctx, old.Events); err != nil {
		return Restart{}, err
	}
	if err := progress.mark(ctx, in.Machines); err != nil {
		return Restart{}, err
	}
	restart := Restart{Input: in}
	for _, page := range progress.pages {
		if err := progress.mark(ctx, page); err != nil {
			return Restart{}, err
		}
		input, err := converter.GetDefaultDataConverter().ToPayloads(page)
		if err != nil {
			return Restart{}, unrestartableError{err}
		}
		restart.Signals = append(restart.Signals, Signal{Name: workflows.PageSignal, Input: input})
	}
	return restart, nil
}

// fleetProgress is what the histories of an old fleet's pages tell of its members.
type fleetProgress struct {
	old OldRun
	// pages are the pages after the first, as they were signalled to the fleet.
	pages [][]workflows.Member
	// members and dropped are by workflows.Key. A member with a run and no success
	// may still be at work.
	members map[string]workflows.Earlier
	dropped map[string]bool
}

func (p *fleetProgress) read(ctx context.Context, events []*historypb.HistoryEvent) error {
	for _, event := range events {
		p.readSignal(event.GetWorkflowExecutionSignaledEventAttributes())
		p.readSettled(event.GetWorkflowPropertiesModifiedEventAttributes())
		if completed := event.GetChildWorkflowExecutionCompletedEventAttributes().GetWorkflowExecution(); completed != nil {
			p.members[memberKey(completed.GetWorkflowId())] = workflows.Earlier{RunID: completed.GetRunId(), Succeeded: true}
		}
		started := event.GetChildWorkflowExecutionStartedEventAttributes()
		if started == nil {
			continue
		}
		child := activities.Execution{WorkflowID: started.GetWorkflowExecution().GetWorkflowId(), RunID: started.GetWorkflowExecution().GetRunId()}
		if started.GetWorkflowType().GetName() != workflows.FleetPageName {
			p.members[memberKey(child.WorkflowID)] = workflows.Earlier{RunID: child.RunID}
			continue
		}
		page, err := readHistory(ctx, p.old.Temporal, child, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			// Its members may have ended and been destroyed since, so none can be started.
			return unrestartableError{errors.New("the history of one of its pages has expired")}
		}
		if err := p.read(ctx, page); err != nil {
			return err
		}
	}
	return nil
}

func memberKey(workflowID string) string { return strings.TrimPrefix(workflowID, workflows.IDPrefix) }

func (p *fleetProgress) readSignal(signal *historypb.WorkflowExecutionSignaledEventAttributes) {
	var page []workflows.Member
	var names []string
	switch name := signal.GetSignalName(); {
	case name == workflows.PageSignal && Decode(firstPayload(signal.GetInput()), &page):
		p.pages = append(p.pages, page)
	case name == workflows.DropSignal && Decode(firstPayload(signal.GetInput()), &names):
		for _, dropped := range names {
			p.dropped[workflows.Key(dropped)] = true
		}
	}
}

func (p *fleetProgress) readSettled(modified *historypb.WorkflowPropertiesModifiedEventAttributes) {
	var settled []workflows.Settled
	Decode(modified.GetUpsertedMemo().GetFields()[workflows.SettledKey], &settled)
	for _, end := range settled {
		p.members[workflows.Key(end.Name)] = workflows.Earlier{RunID: end.RunID, Failure: end.Failure}
	}
}

func (p *fleetProgress) mark(ctx context.Context, members []workflows.Member) (err error) {
	for i := range members {
		if members[i].Earlier, err = p.earlier(ctx, members[i]); err != nil {
			return err
		}
	}
	return nil
}

// earlier returns how far a member had got, or nil if it is still to be started.
func (p *fleetProgress) earlier(ctx context.Context, member workflows.Member) (*workflows.Earlier, error) {
	key := workflows.Key(member.Name)
	earlier, known := p.members[key]
	if inherited := member.Earlier; inherited != nil && (!known || inherited.Queue == "") {
		earlier = *inherited
		known = true
	}
	switch {
	case !known && p.dropped[key]:
		return &workflows.Earlier{Failure: workflows.Dropped()}, nil
	case !known && p.old.Cancelled:
		failure := machine.Fail(machine.NotStarted, "its fleet was cancelled first").WithRemedy("Run the same command again.")
		return &workflows.Earlier{Failure: failure}, nil
	case !known:
		return nil, nil
	case earlier.RunID == "" || earlier.Succeeded:
		return &earlier, nil
	}
	run, err := describeCurrent(ctx, p.old.Temporal, activities.Execution{WorkflowID: workflows.ID(member.Name), RunID: earlier.RunID})
	if err != nil || run == nil {
		return &workflows.Earlier{RunID: earlier.RunID}, err
	}
	now := &workflows.Earlier{RunID: executionOf(run).RunID, Succeeded: run.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED}
	if isOpen(run) {
		now.Queue = run.GetTaskQueue()
	}
	return now, nil
}
