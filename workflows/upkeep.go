package workflows

import (
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// The names of the workflows that change a machine which already exists, or did.
const (
	StartName     = "Start"
	StopName      = "Stop"
	RebootName    = "Reboot"
	AdoptName     = "Adopt"
	ForgetKeyName = "ForgetKey"
)

// Start powers a VM of ours on, and waits for its minion.
func Start(ctx workflow.Context, request machine.Request) (machine.Result, error) {
	return power(ctx, request, machine.PowerStart, machine.Started)
}

// Stop powers a VM of ours off.
func Stop(ctx workflow.Context, request machine.Request) (machine.Result, error) {
	return power(ctx, request, machine.PowerStop, machine.Stopped)
}

// Reboot restarts a VM of ours, and waits for its minion to answer from the new boot.
func Reboot(ctx workflow.Context, request machine.Request) (machine.Result, error) {
	return power(ctx, request, machine.PowerReboot, machine.Rebooted)
}

func power(ctx workflow.Context, request machine.Request, action machine.PowerAction, done machine.Outcome) (machine.Result, error) {
	return upkeep(ctx, request, func(r *run) (machine.Outcome, error) {
		if outcome, err := r.sight(ctx, machine.Power, r.steps.FindToPower, action); outcome != "" || err != nil {
			return outcome, err
		}
		// The progress is in the history, so that no crash makes for a second reboot.
		var change activities.PowerChange
		for !change.Done {
			if err := r.call(ctx, "Have the hypervisor "+string(action)+" the VM", &change, r.steps.ChangePower, r.job, action, change.Progress); err != nil {
				return "", err
			}
		}
		if action == machine.PowerStop || !activities.HasMinion(r.job.VM) {
			return done, nil
		}
		r.enter(ctx, machine.VerifyPing)
		return done, r.do(ctx, "Wait for the minion to answer", r.steps.AwaitMinionBack, done)
	})
}

// Adopt marks a VM that Muster did not build as ours, with the key that is accepted
// under its minion id. The guest is not touched.
func Adopt(ctx workflow.Context, request machine.Request) (machine.Result, error) {
	return upkeep(ctx, request, func(r *run) (machine.Outcome, error) {
		if outcome, err := r.sight(ctx, machine.Adopt, r.steps.FindToAdopt); outcome != "" || err != nil {
			return outcome, err
		}
		r.job.Requester = r.status.Requester
		return machine.Adopted, r.do(ctx, "Write the marker", r.steps.MarkAdopted)
	})
}

// ForgetKey removes the keys of a machine whose VM was deleted by hand. Without a
// profile, the name is the minion id.
func ForgetKey(ctx workflow.Context, request machine.Request) (machine.Result, error) {
	return upkeep(ctx, request, func(r *run) (machine.Outcome, error) {
		if err := r.freezeGone(ctx); err != nil {
			return "", err
		}
		if err := r.call(ctx, "See how the masters spell the minion id", &r.job.Spec.Minion.ID, r.steps.FindMinionID, r.job.Spec); err != nil {
			return "", err
		}
		r.enter(ctx, machine.Destroy)
		if err := r.call(ctx, "Check that no provider has the VM", nil, r.steps.RequireNoVM, r.job.Spec); err != nil {
			return "", err
		}
		var keys []string
		if err := r.call(ctx, "Check that no minion answers", &keys, r.steps.FindOrphanedKeys, r.job.Spec); err != nil {
			return "", err
		}
		if len(keys) == 0 {
			r.warn("no master holds a key for " + r.job.Spec.Minion.ID)
			return machine.Absent, nil
		}
		return machine.Destroyed, r.do(ctx, "Remove the keys", r.steps.RemoveKeys, keys)
	})
}

// upkeep runs work as the machine's one writer. A failure has nothing to undo.
func upkeep(ctx workflow.Context, request machine.Request, work func(*run) (machine.Outcome, error)) (machine.Result, error) {
	if !isWriter(ctx, request) || machine.CheckName(request.Name) != nil {
		return delegate(ctx, request, "")
	}
	r, err := newRun(ctx, request)
	if err != nil {
		return machine.Result{}, err
	}
	outcome, err := work(r)
	if err != nil {
		return r.fail(ctx, err)
	}
	return r.succeed(ctx, outcome)
}

// sight finds the VM that phase is to act on. An outcome means that there is
// nothing to do.
func (r *run) sight(ctx workflow.Context, phase machine.Phase, find any, args ...any) (machine.Outcome, error) {
	if err := r.freeze(ctx, machine.ToFind); err != nil {
		return "", err
	}
	limits := r.job.Spec.Policy.Phases
	limits[phase] = limits[machine.Destroy]
	r.enter(ctx, phase)
	var sighting activities.LookupResult
	err := r.call(ctx, "Find the VM and see whose it is", &sighting, find, append([]any{r.job.Spec}, args...)...)
	r.job.Owner = sighting.Owner
	r.see(sighting.VM)
	r.warn(sighting.Warnings...)
	return sighting.Outcome, err
}

// freezeGone is freeze for a machine that has no marker to tell its profile.
func (r *run) freezeGone(ctx workflow.Context) error {
	if r.request.Profile != "" {
		return r.freeze(ctx, machine.ToFind)
	}
	r.enter(ctx, machine.Preflight)
	var frozen activities.ResolvedSpec
	if err := r.call(ctx, "Read the configuration", &frozen, r.steps.ResolveKeyOnlySpec, r.request.Name); err != nil {
		return err
	}
	r.job.Spec = frozen.Spec
	return nil
}
