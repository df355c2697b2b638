package provision

import (
	"context"

	"example.com/muster/internal/drift"
	"example.com/muster/internal/guest"
	"example.com/muster/internal/saltkey"
	"example.com/muster/machine"
)

// SeedKey has the guest make its key pair, and records the public half's
// fingerprint in the marker. The guest returns the same pair when asked again.
func (b *Build) SeedKey(ctx context.Context) error {
	var publicKey string
	err := b.inGuest(ctx, func(g guest.Operations) (err error) {
		publicKey, err = g.SeedKey(ctx, guest.KeyRequest{Bits: b.Spec.Minion.KeySize, Keep: b.Marker().Key})
		return err
	})
	if err != nil {
		return err
	}
	fingerprint, err := saltkey.Fingerprint(publicKey)
	if err != nil {
		return machine.Fail(machine.GuestScriptFailed, "the guest returned an unusable key: %v", err).
			WithRemedy("Destroy the machine and build it again. If this repeats, report it.")
	}
	// The marker is the only record of an earlier key or id of this machine,
	// so what was presented under them goes before the record does.
	id := b.Spec.Minion.ID
	if old := b.Marker(); b.Existing == nil && (old.Key != fingerprint || old.MinionID != id) {
		if err := b.masters.RemoveKey(ctx, b.Spec, old.MinionID, old.Key); err != nil {
			return err
		}
	}
	err = b.Mark(ctx, func(m *machine.Marker) {
		if m.Key != fingerprint {
			drift.Record(m, b.Spec, machine.KeyStage)
		}
		m.Key = fingerprint
		m.MinionID = id
	})
	if err != nil {
		return err
	}
	return b.FinishPhase(ctx)
}
