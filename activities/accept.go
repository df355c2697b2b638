package activities

import (
	"context"
	"strings"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// AcceptKey waits for the minion's key on each master and accepts it if it is
// the seeded one. It is safe to repeat because it compares keys, not ids.
func (a *Activities) AcceptKey(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Accept, job, func(ctx context.Context, t *target) error {
		id := t.Spec.Minion.ID
		ours := t.marker().Key
		var missing []string
		err := t.eachKeys(ctx, t.Spec, func(master namedMaster, keys saltmaster.Keys) error {
			if err := checkKeys(master.name, id, keys, ours, nil); err != nil {
				return err
			}
			switch ours {
			// Salt 3008 may hold a key in both buckets, and then treats it as pending.
			case keys[saltmaster.Pending]:
				return master.Accept(ctx, id, ours)
			case keys[saltmaster.Accepted]:
				return nil
			}
			missing = append(missing, master.name)
			return nil
		})
		if err != nil {
			return err
		}
		if len(missing) == 0 {
			return t.finish(ctx)
		}
		err = t.glance(ctx, func(g guest.Operations) error {
			_, err := t.keepUp(ctx, g)
			return err
		})
		if err != nil {
			return err
		}
		masters := strings.Join(missing, ", ")
		return machine.Fail(machine.KeyNotPresented, "no key for %s reached the master %s", id, masters).
			WithRemedy("Check minion.master, and that the guest can reach it on ports %d and %d.", t.Spec.Minion.PublishPort, t.Spec.Minion.RequestPort).
			Waiting("the minion's key to reach " + masters)
	})
}
