package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// finish follows the ping, so nothing in it is undone: a job that fails leaves a
// working minion, and the marker has the next run try the jobs again.
func (r *run) finish(ctx workflow.Context, outcome machine.Outcome) (machine.Result, error) {
	if r.job.VM.Marker.JobsOwed {
		if err := r.runStartJobs(ctx); err != nil {
			return r.fail(ctx, err)
		}
	}
	if r.job.Existing == nil {
		r.announce(ctx, machine.CreatedEvent)
	}
	return r.succeed(ctx, outcome)
}

func (r *run) runStartJobs(ctx workflow.Context) error {
	r.enter(ctx, machine.StartAction)
	for _, function := range r.job.Spec.StartJobs {
		var jid string
		if err := r.call(ctx, "Start "+function+" on the minion", &jid, r.steps.StartJob, r.job, function); err != nil {
			return err
		}
		if err := r.call(ctx, "Wait for the result of "+function, nil, r.steps.AwaitJob, r.job, function, jid); err != nil {
			return err
		}
	}
	// The jobs are done, so a cancellation now would only have them run twice.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return r.do(ctx, "Record that the jobs have succeeded", r.steps.MarkJobsDone)
}

// announce tells the master's reactors. Not even a cancellation holds back news
// of what has happened, and a failure only warns.
func (r *run) announce(ctx workflow.Context, event machine.Event) {
	if len(r.job.Spec.Masters) == 0 {
		return
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	spec := r.job.Spec
	if marker := r.job.VM.Marker; marker != nil && event != machine.CreatingEvent {
		// A reactor matches the tag exactly, however the name was typed this time.
		spec.Name = marker.Name
	}
	if err := r.call(ctx, "Send the event "+string(event), nil, r.steps.Announce, spec, event); err != nil {
		failure := activities.FailureOf(err)
		r.warn(fmt.Sprintf("the event %s was not sent, so no reactor ran for it: %s. %s", event, failure.Message, failure.Remedy))
	}
}

// surveyMasters records how the machine stands with each of several masters.
func (r *run) surveyMasters(ctx workflow.Context) {
	if len(r.job.Spec.Masters) < 2 || ctx.Err() != nil || r.status.Phase() == machine.AwaitApproval {
		return
	}
	// The step reports each master's trouble itself, and has none of its own.
	_ = r.call(ctx, "Ask each master about the machine", &r.masters, r.steps.CheckMinionOnMasters, r.job)
}

// answeredEverywhere records what a successful ping has shown of several masters.
func (r *run) answeredEverywhere() {
	r.masters = nil
	if len(r.job.Spec.Masters) > 1 {
		r.masters = activities.AllAnswered(r.job.Spec.Masters)
	}
}
