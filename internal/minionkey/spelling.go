package minionkey

import (
	"context"
	"slices"
	"strings"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// Case never tells two machines apart, but Salt takes "Web" and "web" for two minions.
// The functions here keep a name from reaching a second id, or missing its own.

// otherSpellings returns the ids in those buckets, on any master, that differ from the
// minion's only by case. It returns none where the ids may not be listed.
func (m *Masters) otherSpellings(ctx context.Context, spec machine.Spec, buckets ...saltmaster.Bucket) ([]string, error) {
	var others []string
	err := m.Each(spec, func(master NamedMaster) error {
		entries, err := master.List(ctx)
		if machine.CodeOf(err) == machine.PermissionDenied {
			return nil
		}
		for _, bucket := range buckets {
			for _, id := range entries[bucket] {
				if id != spec.Minion.ID && strings.EqualFold(id, spec.Minion.ID) {
					others = append(others, id)
				}
			}
		}
		return err
	})
	slices.Sort(others)
	return slices.Compact(others), err
}

// CheckSpelling refuses to make a minion whose id differs only by case from one that is
// accepted, unless that is own, the id that the machine has had so far.
func (m *Masters) CheckSpelling(ctx context.Context, spec machine.Spec, own string) error {
	if !spec.Deploy {
		return nil
	}
	others, err := m.otherSpellings(ctx, spec, saltmaster.Accepted)
	others = slices.DeleteFunc(others, func(id string) bool { return id == own })
	if err != nil || len(others) == 0 {
		return err
	}
	return machine.Fail(machine.KeyConflict, "a key is accepted for %s, which differs from %s only by case", others[0], spec.Minion.ID).
		WithRemedy("Choose another name. If that key belongs to a machine that is gone, spell the name as it does and add --replace-key, or delete it with `salt-key -d %s`.", others[0])
}

// CheckNewID is CheckSpelling for a build. It passes a half-built machine that keeps its
// id, since the minion that came with its template may have presented any spelling.
func (m *Masters) CheckNewID(ctx context.Context, spec machine.Spec, vm machine.VM) error {
	if vm.Marker == nil {
		return m.CheckSpelling(ctx, spec, "")
	}
	if own := vm.Marker.MinionID; own != "" && own != spec.Minion.ID {
		return m.CheckSpelling(ctx, spec, own)
	}
	return nil
}

// KnownID returns the minion's id as the masters spell it in those buckets. The spec's
// own spelling wins if they have it, or have no other.
func (m *Masters) KnownID(ctx context.Context, spec machine.Spec, buckets ...saltmaster.Bucket) (string, error) {
	known := false
	err := m.EachKeys(ctx, spec, func(_ NamedMaster, keys saltmaster.Keys) error {
		known = known || slices.ContainsFunc(buckets, func(bucket saltmaster.Bucket) bool { return keys[bucket] != "" })
		return nil
	})
	if err != nil || known {
		return spec.Minion.ID, err
	}
	others, err := m.otherSpellings(ctx, spec, buckets...)
	switch {
	case err != nil || len(others) == 0:
		return spec.Minion.ID, err
	case len(others) > 1:
		return "", machine.Fail(machine.KeyConflict, "the ids %s all have keys, and differ from %s only by case", strings.Join(others, " and "), spec.Minion.ID).
			WithRemedy("Spell the name as the one that is meant.")
	}
	return others[0], nil
}

// FindMinionID returns the id under which the masters hold the keys of a machine that
// has no marker to tell.
func (m *Masters) FindMinionID(ctx context.Context, spec machine.Spec) (string, error) {
	return m.KnownID(ctx, spec, saltmaster.Buckets()...)
}
