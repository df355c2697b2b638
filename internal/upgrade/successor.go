package upgrade

import (
	"context"
	"errors"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"

	"example.com/muster/activities"
	"example.com/muster/workflows"
)

// ErrUnderWay means that a run has been ended and is yet to be started again.
var ErrUnderWay = errors.New("an upgrade is restarting the run; if that takes more than a moment, start a worker")

// Successor returns the ID of the run that an upgrade started in place of a
// terminated machine's or fleet's run, or "" if there is none.
func Successor(ctx context.Context, c client.Client, terminated activities.Execution) (runID string, err error) {
	closing, err := readHistory(ctx, c, terminated, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	if err != nil || !endedByUpgrade(closing) {
		return "", err
	}
	// The journal is read first, as it closes only after the successor has started.
	journal, err := describe(ctx, c, activities.Execution{WorkflowID: journalPrefix + machinesScope})
	if err != nil {
		return "", err
	}
	successor, free, err := findSuccessor(ctx, c, terminated)
	if err == nil && free && isOpen(journal.GetWorkflowExecutionInfo()) {
		return "", fmt.Errorf("%s: %w", terminated.WorkflowID, ErrUnderWay)
	}
	return successor.RunID, err
}

func endedByUpgrade(events []*historypb.HistoryEvent) bool {
	return len(events) > 0 && events[len(events)-1].GetWorkflowExecutionTerminatedEventAttributes().GetReason() == endReason
}

// findSuccessor returns the run that was started in place of old. If there is none, free
// reports whether old is still the latest run under its ID.
func findSuccessor(ctx context.Context, c client.Client, old activities.Execution) (successor activities.Execution, free bool, err error) {
	description, err := describe(ctx, c, activities.Execution{WorkflowID: old.WorkflowID})
	if err != nil {
		return successor, false, err
	}
	latest := description.GetWorkflowExecutionInfo()
	switch {
	case executionOf(latest) == old:
		return successor, true, nil
	case workflows.PredecessorIn(latest.GetMemo()).RunID == old.RunID:
		return executionOf(latest), false, nil
	}
	runs, err := list(ctx, c, fmt.Sprintf("WorkflowId = %q", old.WorkflowID))
	for _, info := range runs {
		if workflows.PredecessorIn(info.GetMemo()).RunID == old.RunID {
			return executionOf(info), false, nil
		}
	}
	return successor, false, err
}

// describeCurrent describes run or, if upgrades have restarted it, its latest successor.
// It returns nil for a run that Temporal no longer has.
func describeCurrent(ctx context.Context, c client.Client, run activities.Execution) (*workflowpb.WorkflowExecutionInfo, error) {
	description, err := describe(ctx, c, run)
	info := description.GetWorkflowExecutionInfo()
	if err != nil || info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		return info, err
	}
	successor, _, err := findSuccessor(ctx, c, run)
	if err != nil || successor.RunID == "" {
		return info, err
	}
	return describeCurrent(ctx, c, successor)
}
