package activities

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"example.com/muster/machine"
)

// PassedDecision is a decision on its way to the run that it is about.
type PassedDecision struct {
	Name string    `json:"name"`
	Run  Execution `json:"run"`
	// Update is the name of the update: approve or deny.
	Update   string           `json:"update"`
	Decision machine.Decision `json:"decision"`
}

// DecisionAnswer is what the run said to a decision.
type DecisionAnswer struct {
	Approval machine.Approval `json:"approval,omitzero"`
	Refusal  *machine.Failure `json:"refusal,omitempty"`
}

// PassDecision sends a decision as an update, which a workflow cannot do itself, and
// returns the answer. Every attempt has the same update ID, so they count as one.
func (a *Activities) PassDecision(ctx context.Context, in PassedDecision) (DecisionAnswer, error) {
	info := activity.GetInfo(ctx)
	var answer DecisionAnswer
	handle, err := a.Temporal.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		UpdateID:     info.WorkflowExecution.RunID + "/" + info.ActivityID,
		WorkflowID:   in.Run.WorkflowID,
		RunID:        in.Run.RunID,
		UpdateName:   in.Update,
		Args:         []any{in.Decision},
		WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(ctx, &answer.Approval)
	}
	if _, refused := errors.AsType[*temporal.ApplicationError](err); !refused && !IsNotFound(err) {
		return answer, err
	}
	answer.Refusal = FailureOf(err)
	if answer.Refusal.Code == machine.Internal {
		// The run has ended, or takes no such update since it has not asked for approval.
		answer.Refusal = machine.Fail(machine.NotWaiting, "%s is not waiting for approval", in.Name).WithRemedy("Its status shows how it stands.")
	}
	return answer, nil
}
