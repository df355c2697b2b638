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

// listen registers the lease's signals and updates. The handlers only queue messages.
// The main loop alone writes to the marker, so that it sees the results in order.
func (l *leaseTimer) listen(ctx workflow.Context, cancelled workflow.ReceiveChannel) error {
	workflow.Go(ctx, func(ctx workflow.Context) {
		cancelled.Receive(ctx, nil)
		l.Lift = true
		l.woken = true
	})
	rereads := workflow.GetSignalChannelWithOptions(ctx, activities.RereadSignal,
		workflow.SignalChannelOptions{Description: "Read the lease in the VM's marker again. It takes no input"})
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			rereads.Receive(ctx, nil)
			l.Reread = true
			l.woken = true
		}
	})
	return listen(workflow.WithValue(ctx, viaSignal{}, true), message[machine.Extension, machine.Lease]{
		name: ExtendName, description: `Add to the lease, as with {"ttl": "4h"}`,
		check: func(_ workflow.Context, extension machine.Extension) *machine.Failure { return extension.Check() },
		apply: l.queueExtension,
		ignored: func(ctx workflow.Context, remark string) {
			l.remark = remark
			l.show(ctx)
		},
	})
}

// queueExtension queues an extension for the main loop. For an update it then waits
// until the extension is in the marker.
func (l *leaseTimer) queueExtension(ctx workflow.Context, extension machine.Extension) (lease machine.Lease, err error) {
	if l.Lease.State == machine.LeaseEnded {
		return lease, applicationError(l.endedFailure())
	}
	l.received++
	if extension.ID == "" {
		// Without an id, a retried activity would add the time twice.
		extension.ID = fmt.Sprintf("%s/%d", currentExecution(ctx).RunID, l.received)
	}
	l.Pending = append(l.Pending, extension)
	l.woken = true
	if ctx.Value(viaSignal{}) != nil {
		return lease, nil
	}
	written, answer := workflow.NewFuture(ctx)
	l.waitingUpdates[extension.ID] = append(l.waitingUpdates[extension.ID], answer)
	err = written.Get(ctx, &lease)
	return lease, err
}

// drainMessages returns once every delivered message is queued and every answer is sent.
func (l *leaseTimer) drainMessages(ctx workflow.Context) {
	// Yield once: a signal that went straight to its receiver is in no channel, and the
	// receiver has yet to run.
	yielded, resume := workflow.NewFuture(ctx)
	workflow.Go(ctx, func(workflow.Context) { resume.Set(nil, nil) })
	_ = yielded.Get(ctx, nil) // it has no error
	extensions := workflow.GetSignalChannel(ctx, ExtendName)
	_ = workflow.Await(ctx, func() bool { // ctx never ends
		return extensions.Len() == 0 && (len(l.waitingUpdates) > 0 || workflow.AllHandlersFinished(ctx))
	})
}

// writeMessage writes the next queued message to the marker, and reports whether the
// activity succeeded.
func (l *leaseTimer) writeMessage(ctx workflow.Context) bool {
	if l.Lift {
		refusal, err := l.edit(ctx, "Lift the lease", activities.LeaseEdit{LiftedBy: &machine.Person{Origin: machine.TemporalOrigin}})
		if refusal != nil && l.Lease.State != machine.LeaseEnded {
			l.Lift = false
			l.remark = "The cancellation was ignored:\n\n" + codeBlock(refusal.Message)
		}
		if err != nil {
			l.failUpdates(activities.FailureOf(err))
		}
		return err == nil
	}
	extension := l.Pending[0]
	refusal, err := l.edit(ctx, "Extend the lease", activities.LeaseEdit{Extend: &extension})
	if err != nil {
		l.failUpdates(activities.FailureOf(err))
		return false
	}
	if refusal != nil && !l.isUpdate(extension) {
		refused := RefusedSignal{Signal: ExtendName, Failure: refusal}
		l.remark = refused.remark()
		refused.record(ctx)
	}
	l.Pending = l.Pending[1:]
	l.answer(extension, refusal)
	// Other updates must not wait out a back-off for their answer.
	l.woken = l.woken || len(l.waitingUpdates) > 0
	return true
}

func (l *leaseTimer) isUpdate(extension machine.Extension) bool {
	return len(l.waitingUpdates[extension.ID]) > 0
}

// failUpdates fails every waiting update. Signals stay queued and are retried before any
// destroy, because their senders cannot be told of the failure.
func (l *leaseTimer) failUpdates(failure *machine.Failure) {
	var signals []machine.Extension
	for _, extension := range l.Pending {
		if l.isUpdate(extension) {
			l.answer(extension, failure)
		} else {
			signals = append(signals, extension)
		}
	}
	l.Pending = signals
}

func (l *leaseTimer) answer(extension machine.Extension, refusal *machine.Failure) {
	for _, answer := range l.waitingUpdates[extension.ID] {
		answer.Set(l.Lease, applicationError(refusal))
	}
	delete(l.waitingUpdates, extension.ID)
}

// refusePending fails the updates that are still waiting when the lease has ended.
func (l *leaseTimer) refusePending(ctx workflow.Context) {
	l.failUpdates(l.endedFailure())
	l.drainMessages(ctx)
}

func (l *leaseTimer) endedFailure() *machine.Failure {
	return machine.Fail(machine.NoLease, "the lease of %s has ended: %s", l.Lease.Name, l.Lease.Outcome).
		WithRemedy("Only a machine that is still to be built can be given a new one.")
}
