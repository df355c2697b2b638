package workflows

import (
	"errors"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// holderAttempt bounds one attempt at waiting for another run, which is then repeated.
const holderAttempt = 24 * time.Hour

// isWriter reports whether this workflow has the machine's own ID. One that was
// started by hand, in the Temporal UI, may have any.
func isWriter(ctx workflow.Context, request machine.Request) bool {
	return workflow.GetInfo(ctx).WorkflowExecution.ID == ID(request.Name)
}

// Dispatch stands in for Provision, Enroll and Destroy on the shared queue of a
// state folder. It moves the run to the machine's own queue, so that a command
// can advance the machines that it names and no others.
func Dispatch(ctx workflow.Context, request machine.Request) (machine.Result, error) {
	queue := OwnQueue(request.Name)
	if !isWriter(ctx, request) || machine.CheckName(request.Name) != nil {
		return delegate(ctx, request, queue)
	}
	ctx = workflow.WithWorkflowTaskQueue(ctx, queue)
	return machine.Result{}, workflow.NewContinueAsNewError(ctx, workflow.GetInfo(ctx).WorkflowType.Name, request)
}

// delegate runs this workflow again as a child that has the machine's own ID,
// on queue, or on this one's if that is empty.
func delegate(ctx workflow.Context, request machine.Request, queue string) (machine.Result, error) {
	if err := machine.CheckName(request.Name); err != nil {
		return refuse(request, machine.Fail(machine.BadInput, "%.300q is no machine name: %v", request.Name, err).
			WithRemedy(`Give the input as {"profile": "...", "name": "..."}.`))
	}
	var result machine.Result
	kind := workflow.GetInfo(ctx).WorkflowType.Name
	decisions, err := newRelay(ctx, kind, request.Name)
	if err != nil {
		return result, err
	}
	if child := predecessorOf(ctx).Child; child != nil {
		return awaitRestartedChild(ctx, *child, decisions)
	}
	for {
		decisions.child = workflow.ExecuteChildWorkflow(asParent(ctx, ID(request.Name), queue), kind, request)
		err := decisions.child.Get(ctx, &result)
		decisions.awaitAnswers(ctx)
		if ended, ok := ResultOf(err); ok {
			return ended, errorOf(ended)
		}
		if !isHeld(err) {
			return result, err
		}
		// Once a run that did the same has ended, another finds it done and says so.
		joined, err := meetHolder(ctx, kind, request)
		if err != nil {
			return result, err
		}
		if joined.Failure != nil {
			return refuse(request, joined.Failure)
		}
	}
}

// asParent starts children that outlive no parent, but always get to clean up.
func asParent(ctx workflow.Context, id, queue string) workflow.Context {
	return workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: id, TaskQueue: queue,
		ParentClosePolicy:   enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		WaitForCancellation: true,
	})
}

func isHeld(err error) bool {
	_, held := errors.AsType[*temporal.ChildWorkflowExecutionAlreadyStartedError](err)
	return held
}

// ClaimFor is the claim that a run of the workflow kind has on its machine.
func ClaimFor(kind string, request machine.Request) activities.RunRequest {
	return activities.RunRequest{WorkflowID: ID(request.Name), Workflow: kind, Request: request, Displaces: kind == DestroyName}
}

func meetHolder(ctx workflow.Context, kind string, request machine.Request) (joined activities.ConflictResult, err error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: "Meet the open run of " + request.Name, StartToCloseTimeout: holderAttempt, HeartbeatTimeout: heartbeatTimeout,
		RetryPolicy: &temporal.RetryPolicy{MaximumInterval: time.Minute},
	})
	var steps *activities.Activities
	claim := ClaimFor(kind, request)
	claim.Made = workflow.Now(ctx)
	err = workflow.ExecuteActivity(ctx, steps.AwaitConflictingRun, claim).Get(ctx, &joined)
	return joined, err
}

func refuse(request machine.Request, failure *machine.Failure) (machine.Result, error) {
	result := machine.FailedResult(request.Name, machine.Preflight, failure)
	return result, errorOf(result)
}
