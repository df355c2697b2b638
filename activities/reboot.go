package activities

import (
	"context"

	"example.com/muster/internal/provision"
	"example.com/muster/machine"
)

// AwaitBootInput is the input of AwaitBoot.
type AwaitBootInput struct {
	Job
	// MayRestart is false once the guest has been restarted often enough.
	MayRestart bool `json:"may_restart"`
}

// AwaitBoot waits out the guest's own restarts.
func (a *Phases) AwaitBoot(ctx context.Context, in AwaitBootInput) (Report, error) {
	return a.advance(ctx, machine.Reboot, in.Job, func(ctx context.Context, b *provision.Build) error {
		return b.AwaitBoot(ctx, in.MayRestart)
	})
}

// RestartInput is the input of Restart.
type RestartInput struct {
	Job
	// BootID is the boot to restart from. On any other, nothing is done.
	BootID string `json:"boot_id"`
}

// Restart restarts the guest and waits for the next boot.
func (a *Phases) Restart(ctx context.Context, in RestartInput) (Report, error) {
	return a.advance(ctx, machine.Reboot, in.Job, func(ctx context.Context, b *provision.Build) error {
		return b.Restart(ctx, in.BootID)
	})
}
