package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

const (
	// heartbeatTimeout is how soon another worker takes over from a dead one.
	heartbeatTimeout = 20 * time.Second
	// attemptSlack lets a step reach its own deadline, which explains itself,
	// before Temporal's does.
	attemptSlack = 5 * time.Minute
	briefTimeout = time.Minute
)

// run is the state of one workflow that works on one machine.
type run struct {
	// steps is nil: it only names activities.
	steps   *activities.Activities
	request machine.Request
	job     activities.Job
	status  machine.Status
	masters []machine.MasterResult
	// atGate is set while the run holds, or waits for, a place among the clones.
	atGate bool
	// removed is set once the clean-up has destroyed the VM.
	removed bool
	// predecessor is zero unless an upgrade started the run.
	predecessor Predecessor
	// takesDecisions is set once the run listens for approve and deny.
	takesDecisions bool
	// leasable is set if the request's ttl would put a lease on a half-built VM.
	leasable bool
	// building is set once the run may change the machine. Its end then starts the lease's time.
	building bool
}

func newRun(ctx workflow.Context, request machine.Request) (*run, error) {
	r := &run{request: request, status: machine.Status{Name: request.Name, Profile: request.Profile, Requester: request.Requester.WithDefaultOrigin()}}
	r.job.Spec.Policy = machine.DefaultPolicy()
	r.predecessor = predecessorOf(ctx)
	if err := r.inheritApproval(ctx); err != nil {
		return nil, err
	}
	err := workflow.SetQueryHandlerWithOptions(ctx, StatusKey, func() (machine.Status, error) { return r.status, nil },
		workflow.QueryHandlerOptions{Description: "The phase, the step in progress, warnings and, at the end, the result"})
	return r, err
}

// freeze begins preflight by turning the request into a spec.
func (r *run) freeze(ctx workflow.Context, purpose machine.Purpose) error {
	r.enter(ctx, machine.Preflight)
	if r.predecessor.Ending != nil {
		return r.predecessor.Ending
	}
	return r.resolveSpec(ctx, purpose)
}

func (r *run) resolveSpec(ctx workflow.Context, purpose machine.Purpose) error {
	var frozen activities.ResolvedSpec
	if err := r.callBriefly(ctx, "Read the configuration", &frozen, r.steps.ResolveSpec, r.request, purpose); err != nil {
		return err
	}
	if referral := frozen.Spec; referral.IsReferral() {
		// Only the provider's own workers have its settings, files and secrets.
		r.job.Spec = referral
		frozen = activities.ResolvedSpec{}
		if err := r.call(ctx, "Read the configuration at the provider's site", &frozen, r.steps.ResolveSpec, r.request, purpose); err != nil {
			return err
		}
	}
	r.job.Spec = frozen.Spec
	r.status.Profile = frozen.Spec.Profile
	r.status.Provider = frozen.Spec.Provider
	r.status.Digest = frozen.Spec.Digest()
	r.warn(frozen.Warnings...)
	return workflow.UpsertTypedSearchAttributes(ctx,
		temporal.NewSearchAttributeKeyKeyword(ProfileAttribute).ValueSet(r.status.Profile),
		temporal.NewSearchAttributeKeyKeyword(ProviderAttribute).ValueSet(r.status.Provider))
}

// enter shows that the run has reached phase.
func (r *run) enter(ctx workflow.Context, phase machine.Phase) {
	if len(r.status.Phases) > 0 && r.status.Phase() == phase {
		return
	}
	r.status.Phases = append(r.status.Phases, machine.PhaseStart{Phase: phase, At: workflow.Now(ctx)})
	r.status.Step = ""
	r.publish(ctx, phase)
}

// publish only informs, so its failure is logged and stops nothing.
func (r *run) publish(ctx workflow.Context, phase machine.Phase) {
	err := errors.Join(
		workflow.UpsertTypedSearchAttributes(ctx, temporal.NewSearchAttributeKeyKeyword(PhaseAttribute).ValueSet(string(phase))),
		workflow.UpsertMemo(ctx, map[string]any{StatusKey: r.status}))
	if err != nil {
		workflow.GetLogger(ctx).Warn("The status could not be published.", "error", err)
	}
}

// call runs one activity under the current phase's policy. The activity keeps
// the deadline and counts its own errors, as Temporal's clock would run on while
// the run is paused and its count would include killed processes.
func (r *run) call(ctx workflow.Context, summary string, result, activity any, args ...any) error {
	limits := r.job.Spec.Policy.Phases
	policy := limits[r.status.Phase()]
	r.status.Step = summary
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("**%s**: %s", r.status.Phase(), summary))
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:             summary,
		TaskQueue:           r.job.Spec.TaskQueue,
		StartToCloseTimeout: policy.Timeout + attemptSlack,
		HeartbeatTimeout:    heartbeatTimeout,
		// Nothing is undone while a cancelled step may still be acting.
		WaitForCancellation: true,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: policy.RetryInterval,
			MaximumInterval: max(policy.RetryInterval, policy.MaxRetryInterval),
		},
	})
	return workflow.ExecuteActivity(ctx, activity, args...).Get(ctx, result)
}

// callBriefly is call for a step that changes nothing outside and seldom waits. It is
// tried once inside the workflow's own task, which costs Temporal a quarter as
// much, and gets its retries and heartbeats only if it needs them.
func (r *run) callBriefly(ctx workflow.Context, summary string, result, activity any, args ...any) error {
	// A provider with its own queue may be out of this worker's reach.
	if r.job.Spec.TaskQueue != "" {
		return r.call(ctx, summary, result, activity, args...)
	}
	local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		Summary: summary, StartToCloseTimeout: briefTimeout, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	err := workflow.ExecuteLocalActivity(local, activity, args...).Get(ctx, result)
	if final, ok := errors.AsType[*temporal.ApplicationError](err); err == nil || ctx.Err() != nil || ok && final.NonRetryable() {
		return err
	}
	return r.call(ctx, summary, result, activity, args...)
}

// do runs a step that takes the job, and takes in what it reports.
func (r *run) do(ctx workflow.Context, summary string, activity any, args ...any) error {
	_, err := r.report(ctx, summary, activity, args...)
	return err
}

func (r *run) report(ctx workflow.Context, summary string, activity any, args ...any) (activities.Report, error) {
	var report activities.Report
	err := r.call(ctx, summary, &report, activity, append([]any{r.job}, args...)...)
	r.see(report.VM)
	r.warn(report.Warnings...)
	return report, err
}

func (r *run) see(vm machine.VM) {
	if vm.Marker != nil {
		r.job.VM = vm
		r.status.Address = vm.Marker.Address
		r.status.Transport = vm.Marker.Transport
	}
}

func (r *run) warn(warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(r.status.Warnings, warning) {
			r.status.Warnings = append(r.status.Warnings, warning)
		}
	}
}

// failureOf names what ended the run.
func (r *run) failureOf(ctx workflow.Context, err error) *machine.Failure {
	if ctx.Err() != nil {
		failure := machine.Fail(machine.Cancelled, "the run was cancelled in the %s phase", r.status.Phase())
		switch {
		case r.status.Phase() == machine.AwaitApproval:
			return failure.WithRemedy("It had changed nothing. Repeat the command that began it, if you still want that.")
		case workflow.GetInfo(ctx).WorkflowType.Name != ProvisionName:
			return failure.WithRemedy("Repeat the command that began it, to finish it.")
		}
		return failure.WithRemedy("Run `starter up` for it again to finish it, or `starter destroy %s` to remove the machine.", r.request.Name)
	}
	if failure, ok := errors.AsType[*machine.Failure](err); ok {
		return failure
	}
	return activities.FailureOf(err)
}

func (r *run) succeed(ctx workflow.Context, outcome machine.Outcome) (machine.Result, error) {
	return r.end(ctx, machine.Result{Status: outcome, Phase: r.status.Phase()})
}

// fail ends a run that has nothing of its own to undo.
func (r *run) fail(ctx workflow.Context, err error) (machine.Result, error) {
	switch {
	case !r.inPreflight():
	case r.predecessor.Job != nil:
		return r.abandonPredecessor(ctx, err)
	case r.predecessor.Phase == machine.Destroy:
		r.warn("its removal had begun before the upgrade, so the VM may be powered off and without its key")
	}
	result := machine.FailedResult(r.request.Name, r.status.Phase(), r.failureOf(ctx, err))
	r.surveyMasters(ctx)
	return r.end(ctx, result)
}

// end closes the run so that Temporal's own status agrees with the result.
func (r *run) end(ctx workflow.Context, result machine.Result) (machine.Result, error) {
	result.Lease = r.closeLease(ctx)
	result.Name = r.request.Name
	result.Warnings = r.status.Warnings
	result.Address = r.status.Address
	result.Transport = r.status.Transport
	result.Profile = r.status.Profile
	result.Provider = r.status.Provider
	result.Driver = r.job.Spec.Driver
	result.ID = r.job.VM.ID
	result.Masters = r.masters
	r.status.Step = ""
	r.status.Result = &result
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("**%s**", result.Status))
	r.publish(ctx, result.Phase)
	return result, errorOf(result)
}

func errorOf(result machine.Result) error {
	switch failure := result.Failure; {
	case failure == nil:
		return nil
	case failure.Code == machine.Cancelled:
		return temporal.NewCanceledError(result)
	default:
		return temporal.NewNonRetryableApplicationError(failure.Message+"\n"+failure.Remedy, string(failure.Code), nil, result)
	}
}
