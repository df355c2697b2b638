package activities

import (
	"context"
	"errors"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"example.com/muster/machine"
)

// A turn is a workflow that does nothing but run until it is signalled. Temporal
// lets only one workflow have an ID, which makes it a lock across all workers.
const (
	AddressLockWorkflow      = "Turn"
	ReleaseAddressLockSignal = "end-turn"
	// HolderKey names the memo with the Execution that holds the turn.
	HolderKey = "holder"
)

// Execution names one run of a workflow.
type Execution struct {
	WorkflowID string `json:"workflow_id"`
	RunID      string `json:"run_id"`
}

// AcquireAddressLock waits until no other clone is using the template's address, and
// returns the turn to be ended once the guest has moved.
func (a *Activities) AcquireAddressLock(ctx context.Context, job Job) (Execution, error) {
	caller := activity.GetInfo(ctx).WorkflowExecution
	self := Execution{caller.ID, caller.RunID}
	address := job.Spec.Guest.Address
	return poll(ctx, a, machine.Customize, job.Spec.Policy, func(ctx context.Context, s *step) (Execution, error) {
		turn, holder, err := a.claim(ctx, AddressLockID(address), self)
		if err != nil || holder == self {
			return turn, err
		}
		if holder.RunID != s.progress.Seen {
			// The deadline is for one holder: a queue that moves may be long.
			s.progress.Seen = holder.RunID
			s.restartClock()
		}
		paused, err := a.checkHolder(ctx, turn, holder)
		if err != nil {
			return turn, err
		}
		failure := machine.Fail(machine.AddressInUse, "the run %s has not moved its clone off %s", holder.WorkflowID, address).
			WithRemedy("Finish that run with `starter resume`, or cancel it, then run the same command again.")
		what := fmt.Sprintf("its turn at %s, after %s", address, holder.WorkflowID)
		switch {
		case !paused:
			s.progress.SettlingSince = 0
			return turn, failure.Waiting(what)
		case s.settled(s.policy.StaleLock):
			failure.Message += ", and is paused"
			return turn, failure
		}
		return turn, failure.Waiting(what + ", which is paused: `starter resume` finishes it")
	})
}

// claim starts the turn, or finds the one that runs, and says whose it is.
func (a *Activities) claim(ctx context.Context, id string, self Execution) (turn, holder Execution, err error) {
	run, err := a.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: id, TaskQueue: a.SharedQueue,
		WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		Memo:                     map[string]any{HolderKey: self},
		StaticSummary:            "Held by " + self.WorkflowID,
	}, AddressLockWorkflow)
	if err != nil {
		return turn, holder, fmt.Errorf("asking for a turn at %s: %w", id, err)
	}
	turn = Execution{id, run.GetRunID()}
	description, err := a.Temporal.DescribeWorkflowExecution(ctx, id, turn.RunID)
	if err != nil {
		return turn, holder, fmt.Errorf("reading the turn at %s: %w", id, err)
	}
	memo := description.GetWorkflowExecutionInfo().GetMemo().GetFields()[HolderKey]
	err = converter.GetDefaultDataConverter().FromPayload(memo, &holder)
	return turn, holder, err
}

// checkHolder reports whether the holder has no worker, and ends a turn whose
// holder was terminated before it could.
func (a *Activities) checkHolder(ctx context.Context, turn, holder Execution) (paused bool, err error) {
	if open, attended, err := a.presence(ctx, holder); open || err != nil {
		return !attended, err
	}
	if err := a.Temporal.SignalWorkflow(ctx, turn.WorkflowID, turn.RunID, ReleaseAddressLockSignal, nil); !IsNotFound(err) {
		return false, err
	}
	return false, nil
}

// IsNotFound reports whether Temporal said that a workflow does not exist, or has closed.
func IsNotFound(err error) bool {
	_, ok := errors.AsType[*serviceerror.NotFound](err)
	return ok
}

// AddressLockID is the workflow ID of the turn at an address.
func AddressLockID(address string) string { return "address/" + address }
