package workflows

import (
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
)

// AddressLock is a mutex on the IP address that clones of a template first boot with.
// Its workflow ID names the address, and the lock is held until the workflow is
// signalled or cancelled.
func AddressLock(ctx workflow.Context) error {
	workflow.NewSelector(ctx).
		AddReceive(workflow.GetSignalChannel(ctx, activities.ReleaseAddressLockSignal), func(c workflow.ReceiveChannel, _ bool) { c.Receive(ctx, nil) }).
		AddReceive(ctx.Done(), func(workflow.ReceiveChannel, bool) {}).
		Select(ctx)
	return ctx.Err()
}

// releaseAddressLock signals the lock to end. A failure is only logged, because the next
// run in line releases a lock whose holder has ended.
func releaseAddressLock(ctx workflow.Context, turn activities.Execution) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if err := workflow.SignalExternalWorkflow(ctx, turn.WorkflowID, turn.RunID, activities.ReleaseAddressLockSignal, nil).Get(ctx, nil); err != nil {
		workflow.GetLogger(ctx).Warn("The turn could not be ended.", "turn", turn.WorkflowID, "error", err)
	}
}
