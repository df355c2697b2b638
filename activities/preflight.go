package activities

import (
	"context"

	"example.com/muster/internal/enroll"
	"example.com/muster/internal/preflight"
	"example.com/muster/internal/resolve"
	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// Preflights are the activities of the preflight phase. They change nothing.
type Preflights struct {
	runner    *runner
	config    Config
	resolver  *resolve.Resolver
	preflight *preflight.Checker
	enroller  *enroll.Enroller
}

// CheckRequests validates requests against the worker's configuration, and returns the
// warnings.
func (a *Preflights) CheckRequests(ctx context.Context, in ValidateInput) ([]string, error) {
	return poll(ctx, a.runner, machine.Preflight, machine.DefaultPolicy(), func(ctx context.Context, s *step.Step) ([]string, error) {
		return a.resolver.CheckRequests(ctx, s, in)
	})
}

// ResolveSpec turns one request into a spec.
func (a *Preflights) ResolveSpec(ctx context.Context, request machine.Request, purpose machine.Purpose) (ResolvedSpec, error) {
	return poll(ctx, a.runner, machine.Preflight, machine.DefaultPolicy(), func(ctx context.Context, s *step.Step) (ResolvedSpec, error) {
		return a.resolver.Resolve(ctx, s, request, purpose)
	})
}

// ResolveKeyOnlySpec makes the spec of a machine that has neither VM nor profile.
func (a *Preflights) ResolveKeyOnlySpec(ctx context.Context, name string) (ResolvedSpec, error) {
	return poll(ctx, a.runner, machine.Preflight, machine.DefaultPolicy(), func(ctx context.Context, _ *step.Step) (ResolvedSpec, error) {
		return a.resolver.ResolveKeyOnlySpec(ctx, name)
	})
}

// Preflight finds out, without changing anything, whether the machine can be built.
func (a *Preflights) Preflight(ctx context.Context, spec machine.Spec, replaceKey bool, ttl string, requester machine.Person) (PreflightResult, error) {
	return poll(ctx, a.runner, machine.Preflight, spec.Policy, func(ctx context.Context, s *step.Step) (PreflightResult, error) {
		return a.preflight.Run(ctx, s, spec, replaceKey, ttl, requester)
	})
}

// AwaitClone waits until no clone is under way at the machine's ids.
func (a *Preflights) AwaitClone(ctx context.Context, job Job) error {
	return pollErr(ctx, a.runner, machine.Clone, job.Spec.Policy, func(ctx context.Context, s *step.Step) error {
		return a.preflight.AwaitClone(ctx, s, job)
	})
}

// PreflightExisting is Preflight for a machine that this run does not clone.
func (a *Preflights) PreflightExisting(ctx context.Context, spec machine.Spec, request machine.Request) (PreflightResult, error) {
	return poll(ctx, a.runner, machine.Preflight, spec.Policy, func(ctx context.Context, s *step.Step) (PreflightResult, error) {
		return a.enroller.Preflight(ctx, s, spec, request)
	})
}

// SealingKey returns the public key that all workers can open a request with.
func (a *Preflights) SealingKey(ctx context.Context) (machine.SealingKey, error) {
	return poll(ctx, a.runner, machine.Preflight, machine.DefaultPolicy(), func(ctx context.Context, _ *step.Step) (machine.SealingKey, error) {
		key, err := a.config.SealingKey(ctx)
		return key, step.FailOnSecretOutage(err)
	})
}
