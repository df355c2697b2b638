package activities

import (
	"context"

	"example.com/muster/internal/provision"
	"example.com/muster/machine"
)

// AcceptKey waits for the minion's key on each master and accepts it if it is the seeded
// one.
func (a *Phases) AcceptKey(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Accept, job, func(ctx context.Context, b *provision.Build) error {
		return b.AcceptKey(ctx)
	})
}

// RunInlineScript runs inline_script.
func (a *Phases) RunInlineScript(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, b *provision.Build) error {
		return b.RunInlineScript(ctx)
	})
}
