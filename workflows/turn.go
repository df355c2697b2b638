package workflows

import (
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
)

// Turn is a lock: its workflow ID names what is held, until it is signalled.
func Turn(ctx workflow.Context) error {
	workflow.NewSelector(ctx).
		AddReceive(workflow.GetSignalChannel(ctx, activities.ReleaseAddressLockSignal), func(c workflow.ReceiveChannel, _ bool) { c.Receive(ctx, nil) }).
		AddReceive(ctx.Done(), func(workflow.ReceiveChannel, bool) {}).
		Select(ctx)
	return ctx.Err()
}

// endTurn may fail without harm: the next in line ends a turn whose holder is gone.
func endTurn(ctx workflow.Context, turn activities.Execution) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if err := workflow.SignalExternalWorkflow(ctx, turn.WorkflowID, turn.RunID, activities.ReleaseAddressLockSignal, nil).Get(ctx, nil); err != nil {
		workflow.GetLogger(ctx).Warn("The turn could not be ended.", "turn", turn.WorkflowID, "error", err)
	}
}
