package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// viaSignal is a context key that tells a signal from an update. A signal is handled in
// the context that listen was given, and an update in the workflow's root context.
type viaSignal struct{}

// listen queues what is sent to a Lease. Only the workflow's main loop writes to the
// marker, so that it sees each result in order.
func (a *alarm) listen(ctx workflow.Context, cancelled workflow.ReceiveChannel) error {
	workflow.Go(ctx, func(ctx workflow.Context) {
		cancelled.Receive(ctx, nil)
		a.Lift = true
		a.woken = true
	})
	rereads := workflow.GetSignalChannelWithOptions(ctx, activities.RereadSignal,
		workflow.SignalChannelOptions{Description: "Read the lease in the VM's marker again. It takes no input"})
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			rereads.Receive(ctx, nil)
			a.Reread = true
			a.woken = true
		}
	})
	return listen(workflow.WithValue(ctx, viaSignal{}, true), message[machine.Extension, machine.Lease]{
		name: ExtendName, description: `Add to the lease, as with {"ttl": "4h"}`,
		check: func(_ workflow.Context, extension machine.Extension) *machine.Failure { return extension.Check() },
		apply: a.queue,
		ignored: func(ctx workflow.Context, remark string) {
			a.remark = remark
			a.show(ctx)
		},
	})
}

// queue answers an update once its extension is in the marker.
func (a *alarm) queue(ctx workflow.Context, extension machine.Extension) (lease machine.Lease, err error) {
	if a.Lease.State == machine.LeaseEnded {
		return lease, refusalOf(a.overFailure())
	}
	a.received++
	if extension.ID == "" {
		// Without one, a step that is repeated would add the time twice.
		extension.ID = fmt.Sprintf("%s/%d", self(ctx).RunID, a.received)
	}
	a.Pending = append(a.Pending, extension)
	a.woken = true
	if ctx.Value(viaSignal{}) != nil {
		return lease, nil
	}
	written, answer := workflow.NewFuture(ctx)
	a.answers[extension.ID] = append(a.answers[extension.ID], answer)
	err = written.Get(ctx, &lease)
	return lease, err
}

// takeMessages returns once each message that has been delivered is queued, and each
// answer is sent.
func (a *alarm) takeMessages(ctx workflow.Context) {
	// A signal that went straight to its receiver shows in no channel, so let that run.
	turn, give := workflow.NewFuture(ctx)
	workflow.Go(ctx, func(workflow.Context) { give.Set(nil, nil) })
	_ = turn.Get(ctx, nil) // it has no error
	extensions := workflow.GetSignalChannel(ctx, ExtendName)
	_ = workflow.Await(ctx, func() bool { // ctx never ends
		return extensions.Len() == 0 && (len(a.answers) > 0 || workflow.AllHandlersFinished(ctx))
	})
}

// writeMessage takes one message to the marker, and reports whether it got there.
func (a *alarm) writeMessage(ctx workflow.Context) bool {
	if a.Lift {
		refusal, err := a.edit(ctx, "Lift the lease", activities.LeaseEdit{LiftedBy: &machine.Person{Origin: machine.TemporalOrigin}})
		if refusal != nil && a.Lease.State != machine.LeaseEnded {
			a.Lift = false
			a.remark = "The cancellation was ignored:\n\n" + verbatim(refusal.Message)
		}
		if err != nil {
			a.failUpdates(activities.FailureOf(err))
		}
		return err == nil
	}
	extension := a.Pending[0]
	refusal, err := a.edit(ctx, "Extend the lease", activities.LeaseEdit{Extend: &extension})
	if err != nil {
		a.failUpdates(activities.FailureOf(err))
		return false
	}
	if refusal != nil && !a.isUpdate(extension) {
		refused := RefusedSignal{Signal: ExtendName, Failure: refusal}
		a.remark = refused.remark()
		refused.record(ctx)
	}
	a.Pending = a.Pending[1:]
	a.answer(extension, refusal)
	// Other updates must not wait out a back-off for their answer.
	a.woken = a.woken || len(a.answers) > 0
	return true
}

func (a *alarm) isUpdate(extension machine.Extension) bool { return len(a.answers[extension.ID]) > 0 }

// failUpdates answers the updates that wait. A signal's sender hears of no failure, so
// signals stay in the queue, ahead of any destroy.
func (a *alarm) failUpdates(failure *machine.Failure) {
	var signals []machine.Extension
	for _, extension := range a.Pending {
		if a.isUpdate(extension) {
			a.answer(extension, failure)
		} else {
			signals = append(signals, extension)
		}
	}
	a.Pending = signals
}

func (a *alarm) answer(extension machine.Extension, refusal *machine.Failure) {
	for _, answer := range a.answers[extension.ID] {
		answer.Set(a.Lease, refusalOf(refusal))
	}
	delete(a.answers, extension.ID)
}

// refusePending answers the updates that a lease which has ended leaves waiting.
func (a *alarm) refusePending(ctx workflow.Context) {
	a.failUpdates(a.overFailure())
	a.takeMessages(ctx)
}

func (a *alarm) overFailure() *machine.Failure {
	return machine.Fail(machine.NoLease, "the lease of %s has ended: %s", a.Lease.Name, a.Lease.Outcome).
		WithRemedy("Only a machine that is still to be built can be given a new one.")
}
