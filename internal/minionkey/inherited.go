package minionkey

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/saltkey"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/target"
	"example.com/muster/machine"
)

// IDFilter is a Bloom filter of the entries on the masters, since a large master's whole
// list would swell every history. Its only possible mistake is to say that an entry was
// there, which keeps a key. An empty filter says that of every entry.
type IDFilter []byte

const (
	filterBytesPerEntry = 3
	filterLeastBytes    = 64
)

// entryName treats accepted, pending and rejected as one, since an
// administrator may move a key between them at any time.
func entryName(master string, bucket saltmaster.Bucket, id string) string {
	if bucket == saltmaster.Denied {
		return master + " denied " + id
	}
	return master + " held " + id
}

func newIDFilter(entries []string) IDFilter {
	filter := make(IDFilter, max(filterLeastBytes, filterBytesPerEntry*len(entries)))
	for _, entry := range entries {
		for _, bit := range filter.bits(entry) {
			filter[bit/8] |= 1 << (bit % 8)
		}
	}
	return filter
}

func (f IDFilter) mayHave(entry string) bool {
	return len(f) == 0 || !slices.ContainsFunc(f.bits(entry), func(bit uint32) bool { return f[bit/8]&(1<<(bit%8)) == 0 })
}

func (f IDFilter) bits(entry string) []uint32 {
	sum := sha256.Sum256([]byte(entry))
	var bits []uint32
	for word := range slices.Chunk(sum[:], 4) {
		bits = append(bits, binary.BigEndian.Uint32(word)%uint32(8*len(f)))
	}
	return bits
}

// KnownIDs records the ids that the masters hold now. It leaves out the minion's own id
// if that is known to have been free.
func (m *Masters) KnownIDs(ctx context.Context, spec machine.Spec, ownWasFree bool) (IDFilter, error) {
	var entries []string
	err := m.Each(spec, func(master NamedMaster) error {
		buckets, err := master.List(ctx)
		for bucket, ids := range buckets {
			for _, id := range ids {
				if !ownWasFree || id != spec.Minion.ID {
					entries = append(entries, entryName(master.Name, bucket, id))
				}
			}
		}
		return err
	})
	if machine.CodeOf(err) == machine.PermissionDenied {
		return nil, nil // without key.list_all no key counts as new, so none is removed
	}
	return newIDFilter(entries), err
}

// RemoveInheritedKeys withdraws what a template's minion presented before it was
// stopped: only a key found in this guest, in an entry that preflight did not see.
func (m *Masters) RemoveInheritedKeys(ctx context.Context, t *target.Target, inherited guest.Inherited, known IDFilter) error {
	var fingerprints []string
	for _, key := range inherited.PublicKeys {
		if fingerprint, err := saltkey.Fingerprint(key); err == nil && fingerprint != t.Marker().Key {
			fingerprints = append(fingerprints, fingerprint)
		}
	}
	if len(fingerprints) == 0 {
		return nil
	}
	return m.Each(t.Spec, func(master NamedMaster) error {
		for _, id := range inherited.IDs {
			if machine.CheckName(id) != nil {
				continue
			}
			if err := removeInheritedKeysUnder(ctx, t, master, id, fingerprints, known); err != nil {
				return err
			}
		}
		return nil
	})
}

func removeInheritedKeysUnder(ctx context.Context, t *target.Target, master NamedMaster, id string, fingerprints []string, known IDFilter) error {
	keys, err := master.Keys(ctx, id)
	if err != nil {
		return err
	}
	for _, fingerprint := range fingerprints {
		present := false
		old := false
		for bucket, key := range keys {
			if key == fingerprint {
				present = true
				old = old || known.mayHave(entryName(master.Name, bucket, id))
			}
		}
		switch {
		case old:
			t.Warnf("the template carries the key of the minion %s, which the master %s may have held before this run; it is left there", id, master.Name)
		case present:
			if _, err := master.Remove(ctx, id, fingerprint); err != nil {
				return err
			}
			t.Warnf("the template's own minion presented its key to the master %s as %s; that key was removed", master.Name, id)
		}
	}
	return nil
}
