package workflows

import (
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// What has failed, or has to wait, is tried again at intervals between these two.
const (
	firstLeaseRetry   = 15 * time.Second
	slowestLeaseRetry = time.Hour
)

// alarm is the state of one Lease.
type alarm struct {
	activities.LeaseInput
	// steps is nil: it only names activities.
	steps *activities.Activities
	// woken is set by a message, which cuts a wait short.
	woken bool
	// received counts the extensions, to give an id to each that has none.
	received int
	// answers has, by an extension's id, the updates that wait for it to be written.
	answers map[string][]workflow.Settable
	// remark says, as Markdown, why the last signal was ignored.
	remark string
}

// Lease is the alarm clock of the lease in one VM's marker. It wakes for the warning
// and for the end, reads the marker, and has the VM destroyed if its time is up.
// It writes each extension into the marker. Cancelling it lifts the lease there.
func Lease(ctx workflow.Context, in activities.LeaseInput) (machine.Lease, error) {
	if self(ctx).WorkflowID != activities.LeaseID(in.Lease.Name) || in.Lease.UUID == "" {
		return in.Lease, refusalOf(machine.Fail(machine.BadInput, "a lease is begun only by the run that builds its VM").
			WithRemedy(`Give Provision a "ttl".`))
	}
	a := &alarm{LeaseInput: in, answers: map[string][]workflow.Settable{}}
	// A cancellation is one more message, and cuts no step short.
	steady, _ := workflow.NewDisconnectedContext(ctx)
	if err := a.listen(steady, ctx.Done()); err != nil {
		return in.Lease, err
	}
	for a.Lease.State != machine.LeaseEnded {
		a.takeMessages(steady)
		a.publish(steady)
		if workflow.GetInfo(ctx).GetContinueAsNewSuggested() && len(a.answers) == 0 {
			return a.Lease, workflow.NewContinueAsNewError(steady, activities.LeaseWorkflow, a.LeaseInput)
		}
		a.advance(steady)
	}
	a.refusePending(steady)
	a.publish(steady)
	if a.Lift {
		return a.Lease, temporal.NewCanceledError()
	}
	return a.Lease, nil
}

// advance does the one thing that is due, or waits until something is. Messages come
// first, so that one which was sent while no worker ran comes before an overdue end.
func (a *alarm) advance(ctx workflow.Context) {
	now := workflow.Now(ctx)
	woken := a.woken
	a.woken = false
	warned := a.Warned.Equal(a.Lease.WarnAt)
	switch {
	case now.Before(a.RetryAt) && !woken:
		a.sleepUntil(ctx, a.RetryAt, "It is tried again")
	case a.Lift || len(a.Pending) > 0:
		a.writeMessage(ctx)
	case a.Reread:
		a.reread(ctx)
	case !warned && now.Before(a.Lease.WarnAt):
		a.sleepUntil(ctx, a.Lease.WarnAt, "The warning is due")
	case !warned:
		a.warn(ctx)
	case now.Before(a.Lease.Ends):
		a.sleepUntil(ctx, a.Lease.Ends, "The lease ends")
	default:
		a.expire(ctx)
	}
}

// sleepUntil returns early for a message.
func (a *alarm) sleepUntil(ctx workflow.Context, at time.Time, summary string) {
	options := workflow.AwaitOptions{Timeout: max(at.Sub(workflow.Now(ctx)), time.Millisecond), TimerOptions: workflow.TimerOptions{Summary: summary}}
	_, _ = workflow.AwaitWithOptions(ctx, options, func() bool { return a.woken }) // ctx never ends
}

// edit reads or changes the marker, and takes in the lease that is there afterwards.
// After an error the alarm backs off.
func (a *alarm) edit(ctx workflow.Context, summary string, edit activities.LeaseEdit) (refusal *machine.Failure, err error) {
	edit.Lease = a.Lease
	var edited activities.EditedLease
	if err := workflow.ExecuteActivity(withLeaseOptions(ctx, summary, machine.Preflight), a.steps.EditLease, edit).Get(ctx, &edited); err != nil {
		failure := activities.FailureOf(err)
		a.backOff(ctx, fmt.Sprintf("its marker cannot be read or written (%s): %s", failure.Code, failure.Message))
		return nil, err
	}
	if edited.Lease.Ends.Equal(a.Lease.Ends) && a.isOverdue(ctx) {
		edited.Lease.Trouble = a.Lease.Trouble
	} else {
		a.RetryAt = time.Time{}
		a.Pause = 0
	}
	a.Lease = edited.Lease
	return edited.Refusal, nil
}

func (a *alarm) isOverdue(ctx workflow.Context) bool { return !workflow.Now(ctx).Before(a.Lease.Ends) }

func (a *alarm) backOff(ctx workflow.Context, trouble string) {
	a.Lease.Trouble = trouble
	a.Pause = min(max(2*a.Pause, firstLeaseRetry), slowestLeaseRetry)
	a.RetryAt = workflow.Now(ctx).Add(a.Pause)
}

func (a *alarm) reread(ctx workflow.Context) {
	// Cleared first, so that a signal which comes meanwhile has it read once more.
	a.Reread = false
	if _, err := a.edit(ctx, "Read the lease in the marker", activities.LeaseEdit{}); err != nil {
		a.Reread = true
	}
}

func (a *alarm) warn(ctx workflow.Context) {
	due := a.Lease.WarnAt
	_, err := a.edit(ctx, "Give the warning", activities.LeaseEdit{Warn: true})
	if err == nil && a.Lease.State != machine.LeaseEnded && a.Lease.WarnAt.Equal(due) {
		a.Warned = due
		a.Lease.State = machine.LeaseEnding
	}
}

// expire reads the marker first, so that a lease which was extended elsewhere leaves no
// Destroy run behind. It is Destroy's own reading that decides.
func (a *alarm) expire(ctx workflow.Context) {
	a.reread(ctx)
	a.takeMessages(ctx)
	if a.Reread || a.woken || a.Lease.State == machine.LeaseEnded || !a.isOverdue(ctx) || !a.Warned.Equal(a.Lease.WarnAt) {
		return
	}
	destroy := a.startDestroy(ctx)
	// Until the removal has begun, a message can still save the machine.
	for !destroy.IsReady() {
		_ = workflow.Await(ctx, func() bool { return destroy.IsReady() || a.woken }) // ctx never ends
		a.woken = false
		for (a.Lift || len(a.Pending) > 0) && a.Lease.State != machine.LeaseEnded && a.writeMessage(ctx) {
			a.woken = false
		}
	}
	var result machine.Result
	err := destroy.Get(ctx, &result)
	if err == nil && result.Status == machine.Destroyed {
		a.Lease = a.Lease.Ended("the VM and its key were destroyed")
		a.Lift = false
		return
	}
	// The VM may be gone, or have more time. Only if it has neither does the trouble stand.
	a.reread(ctx)
	if a.Lease.State != machine.LeaseEnded && a.isOverdue(ctx) {
		a.backOff(ctx, whyNotDestroyed(result, err))
	}
}

// startDestroy waits for the machine's writer rather than displace it, since that one
// may be building this machine, or a later one of the name.
func (a *alarm) startDestroy(ctx workflow.Context) workflow.Future {
	lease := a.Lease
	options := workflow.ChildWorkflowOptions{
		WorkflowID: ID(lease.Name), ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary: "Destroy " + lease.Name + " at the end of its lease",
	}
	if inStateFolder(ctx) {
		options.TaskQueue = OwnQueue(lease.Name)
	}
	request := machine.Request{Name: lease.Name, Provider: lease.Provider, OnlyVM: lease.VM(), Requester: machine.Person{Origin: machine.LeaseOrigin}}
	return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), DestroyName, request)
}

func whyNotDestroyed(result machine.Result, err error) string {
	if err == nil {
		return fmt.Sprintf("its destroy ended as %s", result.Status)
	}
	if isHeld(err) {
		return "another run is open for the machine, and must end first"
	}
	failure := activities.FailureOf(err)
	if ended, ok := ResultOf(err); ok {
		failure = ended.Failure
	}
	return fmt.Sprintf("destroying it failed (%s): %s", failure.Code, failure.Message)
}

// withLeaseOptions is for an activity that keeps the default deadline of phase itself.
func withLeaseOptions(ctx workflow.Context, summary string, phase machine.Phase) workflow.Context {
	policy := machine.DefaultPolicy().Phases[phase]
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: summary, StartToCloseTimeout: policy.Timeout + attemptSlack, HeartbeatTimeout: heartbeatTimeout,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: policy.RetryInterval, MaximumInterval: policy.MaxRetryInterval},
	})
}

// publish only informs, so its failure is logged and stops nothing.
func (a *alarm) publish(ctx workflow.Context) {
	a.show(ctx)
	lease := a.Lease
	if !a.isOverdue(ctx) {
		lease.Trouble = "" // readers take any for a reason why the VM has outlived its lease
	}
	if err := workflow.UpsertMemo(ctx, map[string]any{activities.LeaseKey: lease}); err != nil {
		workflow.GetLogger(ctx).Warn("The lease could not be published.", "error", err)
	}
}

func (a *alarm) show(ctx workflow.Context) {
	lease := a.Lease
	if lease.State == machine.LeaseEnded {
		workflow.SetCurrentDetails(ctx, "**ended**\n\n"+verbatim(lease.Outcome))
		return
	}
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("**%s**: `%s` and its key are destroyed %s\n\n%s\n\n"+
		"To add time, send the update or signal `%s` with `{\"ttl\": \"4h\"}`. To keep the machine for good, cancel this workflow. "+
		"Terminating it lifts nothing.\n\n%s",
		lease.State, lease.Name, lease.When(), verbatim(lease.Trouble), ExtendName, a.remark))
}

// EditLease reads or changes the lease in a machine's marker. It only edits the marker,
// so it may run beside the machine's own run.
func EditLease(ctx workflow.Context, edit activities.LeaseEdit) (activities.EditedLease, error) {
	var steps *activities.Activities
	return read[activities.EditedLease](ctx, "Change the lease in the marker", steps.EditLease, edit)
}
