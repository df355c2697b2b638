package local

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/saltmaster/batch"
)

// heldKey is a certain key under a certain id.
type heldKey struct{ id, fingerprint string }

// acceptance is the outcome for one key. Neither field is set for a key that salt-key was
// not given, whatever became of the command, so that its caller knows that nothing was
// done.
type acceptance struct {
	moved bool
	err   error
}

func (r *route) Accept(ctx context.Context, id, fingerprint string) error {
	fared, err := r.accepts.Do(ctx, heldKey{id, fingerprint})
	if err = cmp.Or(err, fared.err); err == nil && !fared.moved {
		return saltmaster.FunctionFailed(r, saltKey, "it did not accept the key of "+id)
	}
	return err
}

// acceptAll tells which keys salt-key says that it has moved.
func (r *route) acceptAll(ctx context.Context, round *batch.Round[heldKey, acceptance]) (map[heldKey]acceptance, error) {
	var named []heldKey
	said, err := r.run(ctx, command{program: saltKey, guard: round.StillLive, arguments: func() ([]string, error) {
		// The keys are read again, as the callers may have checked them long before this
		// round.
		wanted := round.LiveKeys()
		held, err := r.Keys(ctx, idsOf(wanted))
		named = slices.DeleteFunc(wanted, func(key heldKey) bool {
			keys := held[key.id]
			return keys[saltmaster.Pending] != key.fingerprint || cmp.Or(keys[saltmaster.Accepted], key.fingerprint) != key.fingerprint
		})
		if err != nil || len(named) == 0 {
			return nil, err
		}
		return []string{"-y", "-a", strings.Join(idsOf(named), ",")}, nil
	}})
	if len(named) == 0 {
		return nil, err
	}
	if err == nil && said.failed {
		err = r.failure(saltKey, said)
	}
	fared := map[heldKey]acceptance{}
	for _, key := range named {
		fared[key] = acceptance{strings.Contains(said.stdout, "Key for minion "+key.id+" accepted."), err}
	}
	return fared, nil
}

// Delete ignores the given buckets, and reads them again just before the command runs.
func (r *route) Delete(ctx context.Context, id, fingerprint string, _ []saltmaster.Bucket) error {
	_, err := r.deletes.Do(ctx, heldKey{id, fingerprint})
	return err
}

// deleteAll calls the function behind salt-key -d, since that command would empty
// every bucket of an id, whoever's key is there.
func (r *route) deleteAll(ctx context.Context, round *batch.Round[heldKey, struct{}]) (map[heldKey]struct{}, error) {
	match := saltmaster.Entries{}
	said, err := r.run(ctx, command{program: saltRun, guard: round.StillLive, arguments: func() ([]string, error) {
		wanted := round.LiveKeys()
		held, err := r.Keys(ctx, idsOf(wanted))
		for _, key := range wanted {
			for _, bucket := range held[key.id].Holding(key.fingerprint) {
				match[bucket] = append(match[bucket], key.id)
			}
		}
		if err != nil || len(match) == 0 {
			return nil, err
		}
		return []string{"salt.cmd", "saltutil.wheel", "key.delete_dict", "match=" + flowYAML(match)}, nil
	}})
	if err != nil || len(match) == 0 {
		return nil, err
	}
	var result struct {
		Success bool `json:"success"`
		Return  any  `json:"return"`
	}
	_ = json.Unmarshal(said.result(), &result) // any other output is a failure
	if text, raised := result.Return.(string); raised {
		return nil, saltmaster.FunctionFailed(r, "key.delete_dict", saltmaster.Cause(text))
	}
	if !result.Success {
		return nil, r.failure(saltRun, said)
	}
	return nil, nil
}

func idsOf(keys []heldKey) []string {
	var ids []string
	for _, key := range keys {
		ids = append(ids, key.id)
	}
	return ids
}
