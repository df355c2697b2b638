package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

const (
	// passAttempt is how soon a decision is sent again, and passPatience for how long.
	passAttempt  = 10 * time.Second
	passPatience = time.Minute
)

// relay passes decisions from a workflow that was started by hand, which is the
// one that its author has open, to the child that does the work.
type relay struct {
	name  string
	child workflow.ChildWorkflowFuture
	// restarted is the run that stands in for child after an upgrade.
	restarted *workflow.Execution
}

func newRelay(ctx workflow.Context, kind, name string) (*relay, error) {
	r := &relay{name: name}
	if kind != ProvisionName && kind != EnrollName {
		return r, nil
	}
	r.show(ctx, "")
	for _, verb := range []string{ApproveName, DenyName} {
		err := listen(ctx, message[machine.Decision, machine.Approval]{
			name:        verb,
			description: "Passed on to " + ID(name) + ", if it waits for approval",
			check:       r.check,
			ignored:     r.show,
			apply: func(ctx workflow.Context, decision machine.Decision) (machine.Approval, error) {
				return r.pass(ctx, verb, decision)
			},
		})
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

// check keeps a decision from reaching a run that somebody else asked for.
func (r *relay) check(workflow.Context, machine.Decision) *machine.Failure {
	if r.restarted != nil || r.child != nil && r.child.GetChildWorkflowExecution().IsReady() && !r.child.IsReady() {
		return nil
	}
	return machine.Fail(machine.NotWaiting, "this workflow has no run of its own for %s at the moment", r.name).
		WithRemedy("Send the decision to the workflow %s.", ID(r.name))
}

// pass gives the child's own answer, so that a refusal there is one here too.
func (r *relay) pass(ctx workflow.Context, verb string, decision machine.Decision) (machine.Approval, error) {
	var child workflow.Execution
	if r.restarted != nil {
		child = *r.restarted
	} else if err := r.child.GetChildWorkflowExecution().Get(ctx, &child); err != nil {
		return machine.Approval{}, err
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:                "Pass " + verb + " on to " + child.ID,
		StartToCloseTimeout:    passAttempt,
		ScheduleToCloseTimeout: passPatience,
		RetryPolicy:            &temporal.RetryPolicy{MaximumInterval: time.Second},
	})
	var steps *activities.Activities
	var answer activities.DecisionAnswer
	err := workflow.ExecuteActivity(ctx, steps.PassDecision, activities.PassedDecision{
		Name:     r.name,
		Run:      activities.Execution{WorkflowID: child.ID, RunID: child.RunID},
		Update:   verb,
		Decision: decision,
	}).Get(ctx, &answer)
	if err != nil {
		answer.Refusal = machine.Fail(machine.TimedOut, "%s did not answer within %s", child.ID, passPatience).
			WithRemedy("Look at its status before you try again, since the decision may still take effect.")
	}
	return answer.Approval, refusalOf(answer.Refusal)
}

// awaitAnswers keeps the workflow open for the answer to a decision that has ended
// the child, as a denial does.
func (r *relay) awaitAnswers(ctx workflow.Context) {
	steady, _ := workflow.NewDisconnectedContext(ctx)
	_ = workflow.Await(steady, func() bool { return workflow.AllHandlersFinished(ctx) }) // steady never ends
}

func (r *relay) show(ctx workflow.Context, remark string) {
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("The workflow `%s` does the work. It shows the phase, and the plan if that needs approval.\n\n%s", ID(r.name), remark))
}
