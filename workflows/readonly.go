package workflows

import (
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// Doctor diagnoses one machine and changes nothing, so it may have any workflow
// ID and run beside the machine's writer. With request.Host it examines the
// machine at that address rather than a VM of ours.
func Doctor(ctx workflow.Context, request machine.Request) (machine.Diagnosis, error) {
	var diagnosis machine.Diagnosis
	r, err := newRun(ctx, request)
	if err != nil {
		return diagnosis, err
	}
	if err = r.freeze(ctx, DoctorPurpose(request)); err == nil {
		err = r.call(ctx, "Gather evidence", &diagnosis, r.steps.DiagnoseByName, r.job.Spec, request.Host != "")
	}
	if err != nil {
		_, err = r.fail(ctx, err)
	}
	return diagnosis, err
}

// DoctorPurpose is what Doctor resolves a request for: a machine that is given by
// its address needs no hypervisor.
func DoctorPurpose(request machine.Request) machine.Purpose {
	if request.Host != "" {
		return machine.ToEnroll
	}
	return machine.ToDiagnose
}

// Validate judges requests together against a worker's configuration, and
// returns the warnings. A client without the files runs it before any change.
func Validate(ctx workflow.Context, in activities.ValidateInput) ([]string, error) {
	r, err := newRun(ctx, machine.Request{})
	if err != nil {
		return nil, err
	}
	var warnings []string
	if err = r.call(ctx, "Check the requests against the configuration", &warnings, r.steps.CheckRequests, in); err != nil {
		_, err = r.fail(ctx, err)
	}
	return warnings, err
}
