package activities

import (
	"context"

	"example.com/muster/internal/provision"
	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// PrepareGuest copies file_map and runs preflight_cmds.
func (a *Phases) PrepareGuest(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, b *provision.Build) error {
		return b.PrepareGuest(ctx)
	})
}

// InstallSalt runs the installer with the service stopped.
func (a *Phases) InstallSalt(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, b *provision.Build) error {
		return b.InstallSalt(ctx)
	})
}

// ConfigureMinion puts key, configuration and grains in the root that the guest names, and
// removes the staging folder.
func (a *Phases) ConfigureMinion(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, b *provision.Build) error {
		return b.ConfigureMinion(ctx)
	})
}

// RemoveStaleKeys makes sure, just before the minion starts, that its key will not be
// denied.
func (a *Phases) RemoveStaleKeys(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, b *provision.Build) error {
		return b.RemoveStaleKeys(ctx)
	})
}

// RecordEnrolledKey puts the enrolled minion's id and key in the marker of the VM of ours
// that it runs in.
func (a *Phases) RecordEnrolledKey(ctx context.Context, job Job) (Report, error) {
	return poll(ctx, a.runner, machine.Install, job.Spec.Policy, func(ctx context.Context, s *step.Step) (Report, error) {
		return a.enroller.RecordEnrolledKey(ctx, s, job)
	})
}

// StartMinion starts the service and watches the minion's process stay up.
func (a *Phases) StartMinion(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, b *provision.Build) error {
		return b.StartMinion(ctx)
	})
}
