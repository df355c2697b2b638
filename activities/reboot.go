package activities

import (
	"context"

	"example.com/muster/internal/provision"
	"example.com/muster/machine"
)

// AwaitBoot waits out the guest's own restarts.
func (a *Phases) AwaitBoot(ctx context.Context, job Job, mayRestart bool) (Report, error) {
	return a.advance(ctx, machine.Reboot, job, func(ctx context.Context, b *provision.Build) error {
		return b.AwaitBoot(ctx, mayRestart)
	})
}

// Restart restarts the guest and waits for the next boot.
func (a *Phases) Restart(ctx context.Context, job Job, bootID string) (Report, error) {
	return a.advance(ctx, machine.Reboot, job, func(ctx context.Context, b *provision.Build) error {
		return b.Restart(ctx, bootID)
	})
}
