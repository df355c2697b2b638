package activities

import (
	"context"
	"errors"
	"fmt"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// FindClone finds what an interrupted Clone left, once its task has ended. A
// task that was only just submitted shows nothing yet, so "no VM" must hold for
// a while before it is believed.
func (a *Activities) FindClone(ctx context.Context, job Job) (Report, error) {
	return poll(ctx, a, machine.Destroy, job.Spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		found, err := s.searchAs(ctx, job.Spec, job.Owner)
		switch {
		case err != nil:
			return Report{}, err
		case len(found.ours) > 0:
			return Report{VM: found.ours[0]}, nil
		case s.settled(s.policy.BootSettle):
			return Report{}, nil
		}
		return Report{}, machine.Fail(machine.TimedOut, "a clone of %s may still appear", job.Spec.Name).
			WithRemedy("Run `starter destroy` for it.").Waiting("a clone that may just have started")
	})
}

// Withdraw follows a failure: it stops the minion if it can, so that the key is
// not presented again, and removes the entries that hold that key. A machine
// that has meanwhile become ready is left alone, and so is whatever worked on a
// machine before it was enrolled.
func (a *Activities) Withdraw(ctx context.Context, job Job) (Report, error) {
	return poll(ctx, a, machine.CleanUp, job.Spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		t, err := s.observe(ctx, job)
		if machine.CodeOf(err) == machine.VMGone {
			t = &target{step: s, Job: job}
			err = nil
			t.VM.Running = false
		}
		if err != nil {
			return Report{}, err
		}
		if t.marker().Key != "" {
			err = t.withdrawMinion(ctx)
		}
		return Report{VM: t.VM, Warnings: s.warnings}, err
	})
}

func (t *target) withdrawMinion(ctx context.Context) error {
	if err := t.giveUp(ctx); err != nil || t.marker().Ready() {
		return err
	}
	if t.VM.Running && !t.progress.StopTried {
		if err := t.leaveMinion(ctx); err != nil {
			return err
		}
		t.progress.StopTried = true
	}
	if t.Existing != nil && t.Existing.KeyAccepted {
		return nil
	}
	spec := t.Spec
	ours := t.marker().Key
	spec.Minion.ID = t.marker().MinionID
	return t.everyMaster(spec, func(master namedMaster) error {
		keys, err := master.Keys(ctx, spec.Minion.ID)
		// A rejection is an administrator's decision, which a rerun must meet again.
		if err == nil && keys[saltmaster.Rejected] != ours {
			_, err = master.Remove(ctx, spec.Minion.ID, ours)
		}
		return err
	})
}

// giveUp keeps a twin run from marking the machine as ready, unless it already has.
func (t *target) giveUp(ctx context.Context) error {
	if m := t.marker(); m.Withdrawn || m.Ready() {
		return nil
	}
	return t.mark(ctx, func(m *machine.Marker) { m.Withdrawn = !m.Ready() })
}

// leaveMinion stops the minion, or starts one again that ran before it was
// enrolled. If the guest cannot be reached, it only warns.
func (t *target) leaveMinion(ctx context.Context) error {
	work := func(g guest.Operations) error { return g.StopMinion(ctx) }
	warning := "the minion could not be stopped, so its key may turn up on the master again: %s"
	if t.Existing != nil && t.Existing.MinionRunning {
		work = func(g guest.Operations) error { return restore(ctx, g, t.marker().Key) }
		warning = "the minion was running before, and may be down now; enroll the machine again to bring it back: %s"
	}
	err := t.visitOnce(ctx, work)
	wait, waiting := errors.AsType[*machine.Wait](err)
	if waiting && wait.Expiry.Code == machine.GuestLoginFailed && t.remaining() > t.limits().Timeout/2 {
		return err // it is only not yet this machine's turn to log on
	}
	if err != nil {
		t.warnf(warning, explain(err))
	}
	return nil
}

func restore(ctx context.Context, g guest.Operations, key string) error {
	service, err := g.RestoreMinion(ctx, key)
	if err == nil && service.State != guest.ServiceRunning {
		return fmt.Errorf("its service is %s", service.State)
	}
	return err
}
