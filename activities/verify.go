package activities

import (
	"context"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// AwaitAnswer pings until the minion answers. The pings are short and repeated,
// because one that is sent before the minion has subscribed is lost.
func (a *Activities) AwaitAnswer(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.VerifyPing, job, func(ctx context.Context, t *target) error {
		if answers, err := t.answersEverywhere(ctx); answers || err != nil {
			return err
		}
		if t.pulse.worked() > t.policy.PingPatience {
			err := t.glance(ctx, func(g guest.Operations) error {
				service, err := g.MinionService(ctx)
				if err != nil {
					return err
				}
				return t.judge(service)
			})
			if err != nil {
				return err
			}
		}
		return machine.Fail(machine.NotAnswering, "%s never answered test.ping with its key accepted", t.Spec.Minion.ID).
			WithRemedy("Check that the guest can reach the master on port %d, and read the minion's log.", t.Spec.Minion.PublishPort).
			Waiting("an answer to test.ping")
	})
}

// ConfirmAnswer pings again after a while, and then marks the machine as ready.
// It asks only Salt: by now the user's states may have closed the guest to us.
func (a *Activities) ConfirmAnswer(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.VerifyPing, job, func(ctx context.Context, t *target) error {
		if t.settled(t.policy.PingSettle) {
			answers, err := t.answersEverywhere(ctx)
			if err != nil {
				return err
			}
			if answers {
				return t.markReady(ctx)
			}
		}
		return machine.Fail(machine.NotAnswering, "%s answered test.ping once, and then no more", t.Spec.Minion.ID).
			WithRemedy("Read the minion's log, and check what your start-up states and reactors do to it.").
			Waiting("a second answer to test.ping")
	})
}

// markReady and giveUp exclude each other, through the marker's atomic change.
func (t *target) markReady(ctx context.Context) error {
	if err := t.requirePresentSettings(); err != nil {
		return err
	}
	err := t.mark(ctx, func(m *machine.Marker) {
		if !m.Withdrawn && m.Removal == nil && !m.Ready() {
			m.Phase = machine.VerifyPing
			m.JobsOwed = len(t.startJobs()) > 0
		}
	})
	if err == nil && t.marker().Removal != nil {
		return beingRemoved(t.VM)
	}
	if err == nil && !t.marker().Ready() {
		return machine.Fail(machine.Busy, "another run of %s has failed or was cancelled, and is withdrawing its key", t.Spec.Name).
			WithRemedy("Run the same command again.")
	}
	return err
}

// IsPinged reports whether a finished machine has a minion that should answer.
func IsPinged(vm machine.VM, spec machine.Spec) bool {
	return spec.Deploy && (!vm.Marker.Adopted || vm.Marker.Key != "")
}

// cannotAnswer returns the failure of a finished machine that no ping would reach.
func cannotAnswer(vm machine.VM, spec machine.Spec) error {
	switch {
	case vm.Marker.Key == "":
		return machine.Fail(machine.NotAnswering, "%s was adopted with no accepted key, so it is no minion of this master", spec.Name).
			WithRemedy("Make it one with `starter enroll -p %s %s --host ADDRESS`. If it has an accepted key by now, adopt it again.", spec.Profile, spec.Name)
	case !vm.Running:
		return machine.Fail(machine.NotAnswering, "%s was finished earlier, but VM %s is %s", spec.Name, vm.ID, vm.PowerState()).
			WithRemedy("If it should be running, run `starter -a start %s`. `up` changes no finished machine.", spec.Name)
	}
	return nil
}

// checkOwnKey fails if an answer under the finished machine's id would be another's.
func checkOwnKey(master string, keys saltmaster.Keys, marker *machine.Marker) error {
	if accepted := keys[saltmaster.Accepted]; accepted != "" && accepted != marker.Key {
		return machine.Fail(machine.NotAnswering, "%s was built with the key %s, but the master %s now accepts another for %s (%s), so an answer would not be its own",
			marker.Name, marker.Key, master, marker.MinionID, accepted).
			WithRemedy("Run `starter doctor %s`. If you gave it that key yourself, `starter enroll` records it.", marker.Name)
	}
	return nil
}

// PingFinished asks whether a machine that was once ready still answers. The only
// thing that it changes is to accept the machine's own key again, if that has been
// deleted and is now pending.
func (a *Activities) PingFinished(ctx context.Context, job Job) (Report, error) {
	spec := job.Spec
	marker := job.VM.Marker
	spec.Minion.ID = marker.MinionID
	return poll(ctx, a, machine.VerifyPing, spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		if err := cannotAnswer(job.VM, spec); err != nil {
			return Report{}, err
		}
		err := s.eachKeys(ctx, spec, func(master namedMaster, keys saltmaster.Keys) error {
			if err := checkOwnKey(master.name, keys, marker); err != nil {
				return err
			}
			if keys[saltmaster.Pending] == marker.Key && keys[saltmaster.Rejected] == "" {
				if err := s.restoreKey(ctx, job, master); err != nil {
					return err
				}
			}
			if answers, err := master.Ping(ctx, marker.MinionID); answers || err != nil {
				return err
			}
			failure := machine.Fail(machine.NotAnswering, "%s was finished earlier and VM %s is running, but it does not answer test.ping from %s, which holds %s",
				spec.Name, job.VM.ID, master.name, describeKeys(keys)).
				WithRemedy("Run `starter doctor %s`. Muster changes no finished machine.", spec.Name)
			if s.settled(s.policy.PingPatience) {
				return failure
			}
			return failure.Waiting("an answer to test.ping")
		})
		return Report{VM: job.VM, Warnings: s.warnings}, err
	})
}

// restoreKey reads the VM again first, since a removal may be why the key is gone.
func (s *step) restoreKey(ctx context.Context, job Job, master namedMaster) error {
	t, err := s.observe(ctx, job)
	if err != nil {
		return err
	}
	marker := t.marker()
	if marker.Removal != nil {
		return beingRemoved(t.VM)
	}
	if err := master.Accept(ctx, marker.MinionID, marker.Key); err != nil {
		return err
	}
	s.warnf("the machine's own key was pending on the master %s, and has been accepted again", master.name)
	// The minion needs time to notice, so the wait for its answer begins anew.
	s.progress.SettlingSince = 0
	return nil
}
