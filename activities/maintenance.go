package activities

import (
	"context"

	"example.com/muster/internal/adopt"
	"example.com/muster/internal/mapclaim"
	"example.com/muster/internal/power"
	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// Maintenance are the activities for a machine that exists: power, adoption and the
// claims of maps.
type Maintenance struct {
	runner  *runner
	power   *power.Controller
	adopter *adopt.Adopter
	claims  *mapclaim.Recorder
}

// FindToPower finds our VM, and whether action would change it.
func (a *Maintenance) FindToPower(ctx context.Context, spec machine.Spec, action machine.PowerAction) (LookupResult, error) {
	return poll(ctx, a.runner, machine.Power, spec.Policy, func(ctx context.Context, s *step.Step) (LookupResult, error) {
		return a.power.FindToPower(ctx, s, spec, action)
	})
}

// ChangePower takes the action on from progress.
func (a *Maintenance) ChangePower(ctx context.Context, job Job, action machine.PowerAction, progress machine.PowerProgress) (PowerChange, error) {
	return poll(ctx, a.runner, machine.Power, job.Spec.Policy, func(ctx context.Context, s *step.Step) (PowerChange, error) {
		return a.power.ChangePower(ctx, s, job, action, progress)
	})
}

// AwaitMinionBack pings a machine that has just been started or rebooted, until it answers
// every master with its own key.
func (a *Maintenance) AwaitMinionBack(ctx context.Context, job Job, done machine.Outcome) (Report, error) {
	return poll(ctx, a.runner, machine.VerifyPing, job.Spec.Policy, func(ctx context.Context, s *step.Step) (Report, error) {
		return a.power.AwaitMinionBack(ctx, s, job, done)
	})
}

// FindToAdopt finds the one VM that may be adopted, and proposes its marker.
func (a *Maintenance) FindToAdopt(ctx context.Context, spec machine.Spec) (LookupResult, error) {
	return poll(ctx, a.runner, machine.Adopt, spec.Policy, func(ctx context.Context, s *step.Step) (LookupResult, error) {
		return a.adopter.FindToAdopt(ctx, s, spec)
	})
}

// MarkAdopted writes the marker that FindToAdopt made.
func (a *Maintenance) MarkAdopted(ctx context.Context, job Job) (Report, error) {
	return poll(ctx, a.runner, machine.Adopt, job.Spec.Policy, func(ctx context.Context, _ *step.Step) (Report, error) {
		return a.adopter.MarkAdopted(ctx, job)
	})
}

// RecordFiles writes the map's claim and prevent_destroy into a finished machine's
// marker.
func (a *Maintenance) RecordFiles(ctx context.Context, job Job) (Report, error) {
	return poll(ctx, a.runner, machine.Clone, job.Spec.Policy, func(ctx context.Context, s *step.Step) (Report, error) {
		return a.claims.RecordFiles(ctx, s, job)
	})
}

// AddClaim is RecordFiles for a machine that a map lists, but whose own run did not get
// that far.
func (a *Maintenance) AddClaim(ctx context.Context, spec machine.Spec) error {
	return pollErr(ctx, a.runner, machine.Preflight, spec.Policy, func(ctx context.Context, s *step.Step) error {
		return a.claims.AddClaim(ctx, s, spec)
	})
}

// DropClaim takes the claim of the hard map request.OnlyFrom off request.OnlyVM.
func (a *Maintenance) DropClaim(ctx context.Context, spec machine.Spec, request machine.Request) error {
	return pollErr(ctx, a.runner, machine.Preflight, spec.Policy, func(ctx context.Context, s *step.Step) error {
		return a.claims.DropClaim(ctx, s, spec, request)
	})
}
