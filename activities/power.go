package activities

import (
	"context"
	"errors"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// LookupResult is what a provider has under the name of a machine that should exist.
type LookupResult struct {
	Owner string     `json:"owner"`
	VM    machine.VM `json:"vm,omitzero"`
	// Outcome is set where there is nothing to do, and says why.
	Outcome  machine.Outcome `json:"outcome,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
}

// sight searches for the machine, and leaves the rest to judge unless there is no
// VM at all. That is a failure only for a machine that was asked for by name.
func (a *Activities) sight(ctx context.Context, phase machine.Phase, spec machine.Spec, judge func(context.Context, *step, search) (LookupResult, error)) (LookupResult, error) {
	return poll(ctx, a, phase, spec.Policy, func(ctx context.Context, s *step) (LookupResult, error) {
		found, err := s.search(ctx, spec)
		var sighting LookupResult
		switch {
		case err != nil:
		case len(found.ours) > 1:
			err = machine.Fail(machine.NameTaken, "VMs %s and %s both carry Muster's marker for %s", found.ours[0].ID, found.ours[1].ID, spec.Name).
				WithRemedy("One is probably a restored backup. Remove it, or delete the marker from its description.")
		case len(found.ours)+len(found.strangers) > 0:
			sighting, err = judge(ctx, s, found)
		default:
			if err = s.checkOtherProviders(ctx, spec); err == nil {
				sighting, err = absent(spec)
			}
		}
		sighting.Owner = found.owner
		sighting.Warnings = s.warnings
		return sighting, s.impatient(err)
	})
}

func absent(spec machine.Spec) (LookupResult, error) {
	if spec.Map != "" {
		return LookupResult{Outcome: machine.Absent}, nil
	}
	return LookupResult{}, machine.Fail(machine.VMGone, "the provider %s has no VM called %s", spec.Provider, spec.Name).
		WithRemedy("Check the name and the profile. `starter -Q` lists every VM.")
}

// FindToPower finds our VM, and whether action would change it. It changes nothing.
func (a *Activities) FindToPower(ctx context.Context, spec machine.Spec, action machine.PowerAction) (LookupResult, error) {
	return a.sight(ctx, machine.Power, spec, func(_ context.Context, s *step, found search) (LookupResult, error) {
		if len(found.ours) == 0 {
			if vm := found.strangers[0]; spec.Map == "" && vm.Marker == nil && !vm.Template {
				return LookupResult{}, machine.Fail(machine.NameTaken, "VM %s is called %s, but is not ours: Muster did not build it", vm.ID, vm.Name).
					WithRemedy("If it is yours, say so with `starter adopt -m MAP %[1]s` or `starter adopt -p PROFILE %[1]s`, then run this again.", spec.Name)
			}
			return LookupResult{Outcome: machine.Unmanaged}, found.leaveUnmanaged(spec)
		}
		sighting := LookupResult{VM: found.ours[0]}
		switch vm := sighting.VM; {
		case action == machine.PowerStart && vm.Running, action == machine.PowerStop && !vm.PoweredOn():
			sighting.Outcome = machine.Unchanged
		case spec.Map != "" && (vm.Template || action == machine.PowerReboot && !vm.PoweredOn()):
			s.warnf("%s is not running, and is left as it is", spec.Name)
			sighting.Outcome = machine.Unchanged
		}
		return sighting, nil
	})
}

// PowerChange is how far a power action has come.
type PowerChange struct {
	Progress machine.PowerProgress `json:"progress"`
	Done     bool                  `json:"done,omitempty"`
}

// ChangePower takes the action on from progress. It returns as soon as there is
// more progress, for the workflow to record and hand back.
func (a *Activities) ChangePower(ctx context.Context, job Job, action machine.PowerAction, progress machine.PowerProgress) (PowerChange, error) {
	return poll(ctx, a, machine.Power, job.Spec.Policy, func(ctx context.Context, s *step) (PowerChange, error) {
		t, err := s.observe(ctx, job)
		if err != nil {
			return PowerChange{}, err
		}
		change := PowerChange{Progress: progress}
		err = t.hypervisor.Power(ctx, t.VM, action, &change.Progress)
		if _, waiting := errors.AsType[*machine.Wait](err); waiting && change.Progress != progress {
			return change, nil
		}
		change.Done = err == nil
		return change, err
	})
}

// HasMinion reports whether a VM of ours has a minion that is expected to answer.
func HasMinion(vm machine.VM) bool {
	marker := vm.Marker
	handedOver := marker.Ready() || marker.Adopted || marker.Created && !marker.Withdrawn
	return handedOver && marker.Key != "" && marker.Removal == nil
}

// AwaitMinionBack pings a machine that has just been started or rebooted, until it
// answers every master with its own key. It changes nothing.
func (a *Activities) AwaitMinionBack(ctx context.Context, job Job, done machine.Outcome) (Report, error) {
	job.Spec.Minion.ID = job.VM.Marker.MinionID
	return poll(ctx, a, machine.VerifyPing, job.Spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		spec := job.Spec
		marker := job.VM.Marker
		const remedy = "Run `starter doctor %s`."
		err := s.eachKeys(ctx, spec, func(master namedMaster, keys saltmaster.Keys) error {
			if keys[saltmaster.Accepted] != marker.Key {
				return machine.Fail(machine.NotAnswering, "%s was %s, but cannot answer: the master %s does not accept its key, and holds %s", spec.Name, done, master.name, describeKeys(keys)).
					WithRemedy("If its key was deleted, `starter up` accepts it again once it is pending. Otherwise run `starter doctor %s`.", spec.Name)
			}
			if answers, err := master.Ping(ctx, marker.MinionID); answers || err != nil {
				return err
			}
			s.allowForBoot(ctx, job)
			return machine.Fail(machine.NotAnswering, "%s was %s, but does not answer test.ping from %s", spec.Name, done, master.name).
				WithRemedy(remedy, spec.Name).Waiting("the minion to answer")
		})
		return Report{}, err
	})
}

// allowForBoot keeps a long boot, as with Windows updates, from using up the short wait
// for a ping. While the hypervisor sees no address in the guest, the boot gets as long
// as the reboot phase of a build.
func (s *step) allowForBoot(ctx context.Context, job Job) {
	if s.progress.Held >= s.policy.Phases[machine.Reboot].Timeout {
		return
	}
	hypervisor, err := s.Adapters.Hypervisor(job.Spec)
	if err != nil {
		return
	}
	_, err = hypervisor.Address(ctx, job.VM, job.Spec)
	if _, booting := errors.AsType[*machine.Wait](err); booting {
		s.progress.Held += s.restartClock()
	}
}
