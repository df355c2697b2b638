package minionkey

import (
	"context"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// RemoveKey removes the entries under id that hold key, on every master.
func (m *Masters) RemoveKey(ctx context.Context, spec machine.Spec, id, key string) error {
	if key == "" {
		return nil
	}
	return m.Every(spec, func(master NamedMaster) error {
		_, err := master.Remove(ctx, id, key)
		return err
	})
}

// WarnOfRemainingKeys warns of each master that still holds a key under the minion's id.
func (m *Masters) WarnOfRemainingKeys(ctx context.Context, s *step.Step, spec machine.Spec) error {
	return m.EachKeys(ctx, spec, func(master NamedMaster, keys saltmaster.Keys) error {
		if len(keys) > 0 {
			s.Warnf("the master %s still holds a key for %s (%s), which is left alone as no VM here shows that it is ours",
				master.Name, spec.Minion.ID, DescribeKeys(keys))
		}
		return nil
	})
}
