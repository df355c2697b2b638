package activities

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"example.com/muster/machine"
)

// holderLook is how long one look waits for a run to end.
const holderLook = 30 * time.Second

// RunRequest is a run that is wanted for a machine whose workflow ID another holds.
type RunRequest struct {
	WorkflowID string          `json:"workflow_id"`
	Workflow   string          `json:"workflow"`
	Request    machine.Request `json:"request"`
	// Displaces has a holder of another kind cancelled. One of the same kind is
	// joined however it was asked for, unless it would spare what the claim does not.
	Displaces bool `json:"displaces,omitempty"`
	// Made is when the claim was refused. It has no say on a run that began later.
	Made time.Time `json:"made,omitzero"`
}

// ConflictResult is what came of a claim. If it is zero, the workflow ID is free now.
type ConflictResult struct {
	// RunID is the run that did the same, and has ended.
	RunID     string `json:"run_id,omitempty"`
	Succeeded bool   `json:"succeeded,omitempty"`
	// Failure says why the claim was given up.
	Failure *machine.Failure `json:"failure,omitempty"`
}

// AwaitConflictingRun waits for the end of a run that does what the claim asks for, or
// that the claim displaces. The wait has no deadline: each step of that run has.
func (a *Activities) AwaitConflictingRun(ctx context.Context, claim RunRequest) (ConflictResult, error) {
	return poll(ctx, a, machine.CleanUp, machine.DefaultPolicy(), func(ctx context.Context, s *step) (ConflictResult, error) {
		description, err := a.Temporal.DescribeWorkflowExecution(ctx, claim.WorkflowID, s.progress.Seen)
		if IsNotFound(err) {
			return ConflictResult{}, nil
		}
		if err != nil {
			return ConflictResult{}, err
		}
		info := description.GetWorkflowExecutionInfo()
		runID := info.GetExecution().GetRunId()
		open := info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
		// A run that ended before it was seen open may be too old to speak for now.
		if !open && s.progress.Seen == "" || info.GetStartTime().AsTime().After(claim.Made) || info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
			return ConflictResult{}, nil
		}
		difference, err := claim.Difference(ctx, a.Temporal, info.GetType().GetName(), runID)
		switch {
		case err != nil, !open && difference != "":
			return ConflictResult{}, err
		case !open:
			return ConflictResult{RunID: runID, Succeeded: info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED}, nil
		case difference != "" && !claim.Displaces:
			return ConflictResult{Failure: claim.Busy(difference)}, nil
		case difference != "":
			if err := a.Temporal.CancelWorkflow(ctx, claim.WorkflowID, runID); err != nil && !IsNotFound(err) {
				return ConflictResult{}, err
			}
		}
		wait := claim.Busy("has not ended").Waiting("the open run of " + claim.Request.Name)
		s.progress.Seen = runID
		s.pulse.update(s.progress, wait.Error())
		looking, cancel := context.WithTimeout(ctx, holderLook)
		defer cancel()
		// This only passes the time. The next look says how the run stands.
		a.Temporal.GetWorkflowHistory(looking, claim.WorkflowID, runID, true, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT).HasNext()
		s.restartClock()
		return ConflictResult{}, wait
	})
}

// Difference says how the holder, a run of the workflow kind, differs from the
// claim. It is "" if it does not.
func (c RunRequest) Difference(ctx context.Context, temporal client.Client, kind, runID string) (string, error) {
	if kind != c.Workflow {
		return "is " + kind + " rather than " + c.Workflow, nil
	}
	held, err := RequestOf(ctx, temporal, Execution{c.WorkflowID, runID})
	if err != nil {
		return "", err
	}
	if c.Displaces {
		return narrowing(held, c.Request), nil
	}
	if differing := held.Differences(c.Request); len(differing) > 0 {
		return "was asked for with another " + strings.Join(differing, " and "), nil
	}
	return "", nil
}

// narrowing says why the destroy held may spare a VM that wanted would remove.
func narrowing(held, wanted machine.Request) string {
	switch {
	case held.OnlyVM != (machine.VMRef{}) && held.OnlyVM != wanted.OnlyVM:
		return "destroys only the VM with the UUID " + held.OnlyVM.UUID
	case held.OnlyFrom != "" && held.OnlyFrom != wanted.OnlyFrom:
		return "destroys only a VM that has left the map " + held.OnlyFrom
	case held.Reason() == machine.LeaseOver && wanted.Reason() != machine.LeaseOver:
		return "destroys the VM only if its lease is over"
	case held.MapPath != "" && held.MapPath != wanted.MapPath:
		return "destroys only a VM that no other map than " + held.MapPath + " claims"
	case wanted.Unprotect && !held.Unprotect:
		return "spares a protected VM"
	}
	return ""
}

// Busy is the failure of a claim whose holder differs.
func (c RunRequest) Busy(difference string) *machine.Failure {
	return machine.Fail(machine.Busy, "%s has an open run that %s", c.Request.Name, difference).
		WithRemedy("Let it finish with `starter resume %s`, or end it with `starter cancel %[1]s`.", c.Request.Name)
}

// RequestOf returns what a machine's run was asked to do.
func RequestOf(ctx context.Context, temporal client.Client, run Execution) (request machine.Request, err error) {
	history := temporal.GetWorkflowHistory(ctx, run.WorkflowID, run.RunID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	err = errors.New("it has no history")
	if history.HasNext() {
		first, readErr := history.Next()
		if err = readErr; err == nil {
			err = converter.GetDefaultDataConverter().FromPayloads(first.GetWorkflowExecutionStartedEventAttributes().GetInput(), &request)
		}
	}
	if err != nil {
		return request, fmt.Errorf("reading the request of %s: %w", run.WorkflowID, err)
	}
	return request, nil
}
