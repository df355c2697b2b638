package activities

import (
	"context"

	"example.com/muster/internal/provision"
	"example.com/muster/machine"
)

// SeedKey has the guest make its key pair, and records the public half's fingerprint in
// the marker.
func (a *Phases) SeedKey(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.SeedKey, job, func(ctx context.Context, b *provision.Build) error {
		return b.SeedKey(ctx)
	})
}
