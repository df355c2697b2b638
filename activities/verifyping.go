package activities

import (
	"context"

	"example.com/muster/internal/provision"
	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// AwaitAnswer pings until the minion answers.
func (a *Phases) AwaitAnswer(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.VerifyPing, job, func(ctx context.Context, b *provision.Build) error {
		return b.AwaitAnswer(ctx)
	})
}

// ConfirmAnswer pings again after a while, and then marks the machine as ready.
func (a *Phases) ConfirmAnswer(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.VerifyPing, job, func(ctx context.Context, b *provision.Build) error {
		return b.ConfirmAnswer(ctx)
	})
}

// PingFinished asks whether a machine that was once ready still answers.
func (a *Phases) PingFinished(ctx context.Context, job Job) (Report, error) {
	return poll(ctx, a.runner, machine.VerifyPing, job.Spec.Policy, func(ctx context.Context, s *step.Step) (Report, error) {
		return a.provisioner.PingFinished(ctx, s, job)
	})
}
