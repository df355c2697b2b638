package workflows

import (
	"go.temporal.io/sdk/workflow"

	"example.com/muster/machine"
)

// Dispatch is registered in place of Provision, Enroll and Destroy on a state folder's
// shared task queue. It moves the run to the machine's own queue, so that a command can
// advance the machines that it names and no others.
func Dispatch(ctx workflow.Context, request machine.Request) (machine.Result, error) {
	queue := OwnQueue(request.Name)
	if !hasMachineID(ctx, request) || machine.CheckName(request.Name) != nil {
		return delegate(ctx, request, queue)
	}
	if ctx.Err() != nil {
		// Continuing as new would drop the cancellation.
		return machine.Result{}, refuseRun(ctx, machine.Fail(machine.Cancelled, "the run was cancelled before it began").
			WithRemedy("It had changed nothing. Start it again, if you still want that."))
	}
	ctx = workflow.WithWorkflowTaskQueue(ctx, queue)
	return machine.Result{}, workflow.NewContinueAsNewError(ctx, workflow.GetInfo(ctx).WorkflowType.Name, request)
}

// DispatchFleet is registered in place of Fleet on a state folder's shared task queue,
// and moves the fleet to a queue of its own.
func DispatchFleet(ctx workflow.Context, in FleetInput) (FleetResult, error) {
	if ctx.Err() != nil {
		// Continuing as new would drop the cancellation.
		return FleetResult{}, ctx.Err()
	}
	ctx = workflow.WithWorkflowTaskQueue(ctx, OwnQueue(FleetPrefix+workflow.GetInfo(ctx).WorkflowExecution.RunID))
	return FleetResult{}, workflow.NewContinueAsNewError(ctx, FleetName, in)
}
