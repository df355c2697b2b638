package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"example.com/muster/activities"
)

// A journal is a workflow that no worker runs. Its input lists the runs that are
// being moved, and it is open until all have been.
const (
	journalWorkflow = "Upgrade"
	journalQueue    = "muster-upgrade"
	journalPrefix   = "upgrade/"
)

// endReason is the reason with which the migration terminates a run. Successor
// recognizes such a run by this exact text.
const endReason = "An upgrade of Muster ended this run, to start it again if it has work left."

type journal struct {
	activities.Execution
	entries []entry
}

// entry is one run in a journal.
type entry struct {
	activities.Execution
	Type string `json:"type"`
	// Cancelled is set if the run, or one above it, had been asked to stop.
	Cancelled bool `json:"cancelled,omitempty"`
}

// openJournal returns the scope's open journal, or begins one, or returns nil if
// there is nothing to move.
func (m *Migration) openJournal(ctx context.Context) (*journal, error) {
	// List before reading the journal. A run that the list no longer shows is then
	// either in the open journal or already moved.
	entries, err := m.find(ctx)
	if err != nil {
		return nil, err
	}
	run := activities.Execution{WorkflowID: journalPrefix + m.Scope.Name}
	if len(entries) == 0 {
		description, err := describe(ctx, m.Temporal, run)
		if err != nil || !isOpen(description.GetWorkflowExecutionInfo()) {
			return nil, err
		}
		return m.readJournal(ctx, executionOf(description.GetWorkflowExecutionInfo()))
	}
	started, err := m.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                       run.WorkflowID,
		TaskQueue:                journalQueue,
		WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		StaticSummary:            "The runs that an upgrade is restarting. No worker runs this.",
	}, journalWorkflow, entries)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", run.WorkflowID, err)
	}
	run.RunID = started.GetRunID()
	return m.readJournal(ctx, run)
}

func (m *Migration) readJournal(ctx context.Context, run activities.Execution) (*journal, error) {
	events, err := readHistory(ctx, m.Temporal, run, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	if err != nil {
		return nil, err
	}
	j := &journal{Execution: run}
	if len(events) == 0 {
		return j, nil
	}
	started := events[0].GetWorkflowExecutionStartedEventAttributes()
	decodeErr := converter.GetDefaultDataConverter().FromPayloads(started.GetInput(), &j.entries)
	if started.GetWorkflowType().GetName() != journalWorkflow || decodeErr != nil {
		return nil, fmt.Errorf("the workflow %s is not Muster's, and has an ID that Muster needs; terminate it", run.WorkflowID)
	}
	return j, nil
}

// applyJournal terminates all of a journal's runs before it restarts any, so that each
// restart reads histories that can no longer change.
func (m *Migration) applyJournal(ctx context.Context, j *journal, report *Report) error {
	for _, e := range j.entries {
		if err := m.terminate(ctx, e.Execution, endReason); err != nil {
			return err
		}
	}
	slices.SortStableFunc(j.entries, func(a, b entry) int { return cmp.Compare(m.Scope.Kinds[a.Type].Order, m.Scope.Kinds[b.Type].Order) })
	var started []activities.Execution
	var ids []string
	for _, e := range j.entries {
		successor, err := m.restart(ctx, e)
		if unrestartable, ok := errors.AsType[unrestartableError](err); ok {
			warning := fmt.Sprintf("%s was ended, and could not be started again (%v); ask for it again", e.WorkflowID, unrestartable)
			report.Warnings = append(report.Warnings, warning)
			continue
		}
		if err != nil {
			return err
		}
		if successor.RunID != "" {
			started = append(started, successor)
			ids = append(ids, e.WorkflowID)
		}
	}
	if err := m.awaitListed(ctx, started); err != nil {
		return err
	}
	if m.OnRestarted != nil {
		m.OnRestarted(ctx, ids)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	report.Restarted = append(report.Restarted, ids...)
	return m.terminate(ctx, j.Execution, "All of its runs have been moved.")
}

// terminate terminates a run. A run that has already ended is no error.
func (m *Migration) terminate(ctx context.Context, run activities.Execution, reason string) error {
	if err := m.Temporal.TerminateWorkflow(ctx, run.WorkflowID, run.RunID, reason); err != nil && !activities.IsNotFound(err) {
		return fmt.Errorf("ending %s: %w", run.WorkflowID, err)
	}
	return nil
}
