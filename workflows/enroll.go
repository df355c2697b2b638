package workflows

import (
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// Enroll runs seed-key onward on the existing machine at request.Host. A minion
// that is there keeps its key, version and service account unless the request
// says otherwise.
func Enroll(ctx workflow.Context, request machine.Request) (machine.Result, error) {
	if !isWriter(ctx, request) {
		return delegate(ctx, request, "")
	}
	r, err := newRun(ctx, request)
	if err != nil {
		return machine.Result{}, err
	}
	if err := r.freeze(ctx, machine.ToEnroll); err != nil {
		return r.fail(ctx, err)
	}
	if _, err := r.surveyApproved(ctx, r.surveyExisting); err != nil {
		return r.fail(ctx, err)
	}
	if err := r.makeMinion(ctx); err != nil {
		return r.abandon(ctx, err)
	}
	return r.finish(ctx, machine.Ready)
}

func (r *run) surveyExisting(ctx workflow.Context) (survey activities.PreflightResult, err error) {
	if err = r.call(ctx, "Check the guest and the master", &survey, r.steps.PreflightExisting, r.job.Spec, r.request); err == nil {
		r.applyPreflight(ctx, survey)
	}
	return survey, err
}
