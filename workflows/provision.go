package workflows

import (
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// mostRestarts bounds the restarts that a guest may ask for in the reboot phase.
const mostRestarts = 3

// Provision turns a template into a minion that answers. It finishes a
// half-built machine, and only pings one that was ready before.
func Provision(ctx workflow.Context, request machine.Request) (machine.Result, error) {
	if !isWriter(ctx, request) {
		return delegate(ctx, request, "")
	}
	r, err := newRun(ctx, request)
	if err != nil {
		return machine.Result{}, err
	}
	survey, err := r.preflight(ctx)
	if err == nil {
		err = r.orderLease(ctx, survey)
	}
	switch {
	case err != nil:
		return r.fail(ctx, err)
	case survey.Finding == activities.Unmanaged:
		return r.succeed(ctx, machine.Unmanaged)
	case survey.Finding == activities.Finished:
		return r.revisit(ctx, survey)
	}
	outcome, err := r.build(ctx, survey.KnownIDs)
	if err != nil {
		return r.abandon(ctx, err)
	}
	return r.finish(ctx, outcome)
}

func (r *run) preflight(ctx workflow.Context) (survey activities.PreflightResult, err error) {
	if err := r.freeze(ctx, machine.ToBuild); err != nil {
		return survey, err
	}
	return r.surveyApproved(ctx, r.survey)
}

func (r *run) survey(ctx workflow.Context) (survey activities.PreflightResult, err error) {
	if err := r.checkLease(ctx); err != nil {
		return survey, err
	}
	for {
		survey = activities.PreflightResult{}
		if err := r.call(ctx, "Check the hypervisor, the installer and the master", &survey, r.steps.Preflight, r.job.Spec, r.request.ReplaceKey, r.request.TTL, r.request.Requester); err != nil {
			return survey, err
		}
		r.applyPreflight(ctx, survey)
		if survey.Finding != activities.Cloning {
			return survey, nil
		}
		if err := r.call(ctx, "Wait for a clone that is under way", nil, r.steps.AwaitClone, r.job); err != nil {
			return survey, err
		}
	}
}

func (r *run) applyPreflight(ctx workflow.Context, survey activities.PreflightResult) {
	r.job = survey.Job
	r.leasable = survey.Leasable
	r.job.Token = r.token(ctx)
	r.job.Requester = r.status.Requester
	r.see(r.job.VM)
	r.warn(survey.Warnings...)
}

// revisit checks on a finished machine. It keeps the marker up to date and runs any
// start jobs that have not yet succeeded, and changes nothing else of the machine's.
func (r *run) revisit(ctx workflow.Context, survey activities.PreflightResult) (machine.Result, error) {
	if survey.MarkerOutdated {
		if err := r.do(ctx, "Record the map and the protection in the marker", r.steps.RecordFiles); err != nil {
			return r.fail(ctx, err)
		}
	}
	// A run that an upgrade restarted may have finished the machine just before.
	builtIt := r.predecessor.Job != nil && r.isOwnClone(ctx, r.job.VM)
	if !r.job.Spec.Deploy && builtIt {
		return r.finish(ctx, machine.Created)
	}
	if !r.job.Spec.Deploy {
		return r.succeed(ctx, machine.Unchanged)
	}
	r.enter(ctx, machine.VerifyPing)
	if err := r.do(ctx, "Ping the finished minion", r.steps.PingFinished); err != nil {
		return r.fail(ctx, err)
	}
	r.answeredEverywhere()
	if builtIt || r.job.VM.Marker.JobsOwed {
		return r.finish(ctx, machine.Ready)
	}
	return r.succeed(ctx, machine.Unchanged)
}

func (r *run) build(ctx workflow.Context, known activities.IDFilter) (machine.Outcome, error) {
	r.enter(ctx, machine.Clone)
	if err := r.clone(ctx); err != nil {
		return "", err
	}
	r.enter(ctx, machine.Customize)
	if err := r.do(ctx, "Apply the profile's VM settings", r.steps.ApplyHardware); err != nil {
		return "", err
	}
	if r.job.Spec.CustomizedOutside() {
		if err := r.do(ctx, "Power on and wait for the hypervisor's customization", r.steps.AwaitCustomization); err != nil {
			return "", err
		}
	}
	if !r.job.Spec.Deploy {
		return machine.Created, r.do(ctx, "Hand the VM over without a minion", r.steps.HandOver)
	}
	if err := r.firstBoot(ctx); err != nil {
		return "", err
	}
	if err := r.do(ctx, "Set the computer name, time zone and domain", r.steps.CustomizeGuest, known); err != nil {
		return "", err
	}
	if err := r.reboot(ctx); err != nil {
		return "", err
	}
	return machine.Ready, r.makeMinion(ctx)
}

// clone keeps its place after a failure, since the hypervisor's task may run on.
func (r *run) clone(ctx workflow.Context) error {
	// There is no bottleneck where the VM is there already.
	if r.job.Bottleneck != "" {
		if err := r.takePlace(ctx); err != nil {
			r.leavePlace(ctx)
			return err
		}
	}
	r.announce(ctx, machine.CreatingEvent)
	err := r.do(ctx, "Clone the template", r.steps.Clone)
	if err == nil {
		r.leavePlace(ctx)
	}
	return err
}

// firstBoot holds the template's address, if clones share one, from power-on
// until the guest has moved to its own.
func (r *run) firstBoot(ctx workflow.Context) error {
	if r.job.Readdresses() {
		var turn activities.Execution
		if err := r.call(ctx, "Take a turn at the template's address", &turn, r.steps.AcquireAddressLock, r.job); err != nil {
			return err
		}
		defer endTurn(ctx, turn)
	}
	return r.do(ctx, "Power on and reach the guest", r.steps.FirstBoot)
}

func (r *run) reboot(ctx workflow.Context) error {
	r.enter(ctx, machine.Reboot)
	for restarts := 0; ; restarts++ {
		boot, err := r.report(ctx, "See the guest settled under its name", r.steps.AwaitBoot, restarts < mostRestarts)
		if err != nil || boot.RestartFrom == "" {
			return err
		}
		if err := r.do(ctx, "Restart the guest", r.steps.Restart, boot.RestartFrom); err != nil {
			return err
		}
	}
}
