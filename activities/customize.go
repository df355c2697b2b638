package activities

import (
	"context"

	"example.com/muster/internal/provision"
	"example.com/muster/machine"
)

// ApplyHardware sets the profile's VM settings.
func (a *Phases) ApplyHardware(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Customize, job, func(ctx context.Context, b *provision.Build) error {
		return b.ApplyHardware(ctx)
	})
}

// AwaitCustomization powers the VM on and waits for the hypervisor's verdict on its own
// customization.
func (a *Phases) AwaitCustomization(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Customize, job, func(ctx context.Context, b *provision.Build) error {
		return b.AwaitCustomization(ctx)
	})
}

// HandOver leaves a VM that is to get no minion as the profile asks.
func (a *Phases) HandOver(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Customize, job, func(ctx context.Context, b *provision.Build) error {
		return b.HandOver(ctx)
	})
}

// FirstBoot powers the VM on, stops a minion that came with the template, and moves the
// guest to its own address.
func (a *Phases) FirstBoot(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Customize, job, func(ctx context.Context, b *provision.Build) error {
		return b.FirstBoot(ctx)
	})
}

// CustomizeGuestInput is the input of CustomizeGuest.
type CustomizeGuestInput struct {
	Job
	// KnownIDs is what the masters held before the guest first booted.
	KnownIDs IDFilter `json:"known_ids"`
}

// CustomizeGuest clears up after a template's minion, then sets the computer name, time
// zone and domain.
func (a *Phases) CustomizeGuest(ctx context.Context, in CustomizeGuestInput) (Report, error) {
	return a.advance(ctx, machine.Customize, in.Job, func(ctx context.Context, b *provision.Build) error {
		return b.CustomizeGuest(ctx, in.KnownIDs)
	})
}
