package saltsim

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"example.com/muster/internal/saltmaster"
)

// KeyList holds the ids in each bucket, sorted and never nil.
type KeyList struct {
	Accepted []string `json:"accepted"`
	Pending  []string `json:"pending"`
	Denied   []string `json:"denied"`
	Rejected []string `json:"rejected"`
}

// Keys lists the ids that have a key.
func (m *Master) Keys() KeyList {
	m.mu.Lock()
	defer m.mu.Unlock()
	sorted := func(bucket saltmaster.Bucket) []string {
		ids := m.ids(bucket)
		slices.Sort(ids)
		return ids
	}
	return KeyList{
		Accepted: sorted(saltmaster.Accepted),
		Pending:  sorted(saltmaster.Pending),
		Denied:   sorted(saltmaster.Denied),
		Rejected: sorted(saltmaster.Rejected),
	}
}

// PutKey stores text unchanged, like an administrator who writes the file. On 3008 an id
// has only one entry apart from a denied one, so the new entry replaces the old.
func (m *Master) PutKey(bucket saltmaster.Bucket, id, text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.put(bucket, id, text)
}

// DeleteKey removes one entry, like an administrator who deletes the file.
func (m *Master) DeleteKey(bucket saltmaster.Bucket, id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(bucket, id)
}

// Key returns the text of one entry, and whether there is one.
func (m *Master) Key(bucket saltmaster.Bucket, id string) (string, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.keys.get(bucket, id)
}

func (m *Master) has(bucket saltmaster.Bucket, id string) bool {
	_, ok := m.keys.get(bucket, id)
	return ok
}

// resolve returns the bucket that an operation on bucket really affects. On 3008,
// accepted, pending and rejected are states of a single entry.
func (m *Master) resolve(bucket saltmaster.Bucket, id string) saltmaster.Bucket {
	if m.is3008() && bucket != saltmaster.Denied {
		for _, state := range []saltmaster.Bucket{saltmaster.Accepted, saltmaster.Pending, saltmaster.Rejected} {
			if m.has(state, id) {
				return state
			}
		}
	}
	return bucket
}

func (m *Master) put(bucket saltmaster.Bucket, id, text string) {
	displaced := m.resolve(bucket, id)
	m.keys.set(bucket, id, text)
	if displaced != bucket {
		m.keys.unset(displaced, id)
	}
	m.everHadKey[id] = true
	m.dropStaleSubscribers(id)
}

func (m *Master) remove(bucket saltmaster.Bucket, id string) {
	m.keys.unset(bucket, id)
	m.dropStaleSubscribers(id)
}

// ids lists a bucket in Salt's order, which ignores case.
func (m *Master) ids(bucket saltmaster.Bucket) []string {
	ids := append([]string{}, m.keys.ids(bucket)...)
	slices.SortFunc(ids, inSaltOrder)
	return ids
}

func inSaltOrder(a, b string) int {
	return cmp.Or(cmp.Compare(strings.ToLower(a), strings.ToLower(b)), cmp.Compare(a, b))
}

// selection is Salt's {bucket: [ids]}.
type selection map[saltmaster.Bucket][]string

// matching selects by a string match: globs, separated by commas.
func (m *Master) matching(match string) selection {
	found := selection{}
	names := slices.Compact(slices.SortedFunc(strings.SplitSeq(match, ","), inSaltOrder))
	for _, bucket := range saltmaster.Buckets() {
		var ids []string
		if strings.ContainsAny(match, "*?[/") {
			ids = slices.DeleteFunc(m.ids(bucket), func(id string) bool { return !matchesAny(match, id) })
		} else { // no glob, so look the names up and do not scan every key
			ids = slices.DeleteFunc(slices.Clone(names), func(id string) bool { return !m.has(bucket, id) })
		}
		if len(ids) > 0 {
			found[bucket] = ids
		}
	}
	return found
}

// dictReply returns the reply of a *_dict function: each name that was given, under every
// bucket in which it matches something as a glob.
func (m *Master) dictReply(given selection) selection {
	found := selection{}
	for _, named := range saltmaster.Buckets() {
		for _, name := range given[named] {
			for _, bucket := range saltmaster.Buckets() {
				matches := func(id string) bool { return glob(name, id) }
				isGlob := strings.ContainsAny(name, "*?[")
				if m.has(bucket, name) || isGlob && slices.ContainsFunc(m.ids(bucket), matches) {
					found[bucket] = append(found[bucket], name)
				}
			}
		}
	}
	return found
}

func matchesAny(match, id string) bool {
	return slices.ContainsFunc(strings.Split(match, ","), func(pattern string) bool { return glob(pattern, id) })
}

// glob is Python's fnmatch, which negates with ! and has no escapes.
func glob(pattern, name string) bool {
	matched, err := path.Match(strings.NewReplacer(`\`, `\\`, "[!", "[^", "[^", `[\^`).Replace(pattern), name)
	return matched || err != nil && pattern == name
}
