package saltsim

import (
	"errors"
	"maps"
	"slices"

	"example.com/muster/internal/lab/minionkey"
	"example.com/muster/internal/saltmaster"
)

// invalidArguments is how 3008.2 reports a missing key, with success: true.
const invalidArguments = "\nPassed invalid arguments: 'NoneType' object is not subscriptable\n\nUsage: ..."

func (m *Master) gen(command) (any, error) {
	m.config.Violations.Addf("salt: key.gen puts a private key in the job cache and on the event bus")
	pair, err := minionkey.New()
	return object{"priv": pair.Private, "pub": pair.Public}, err
}

func (m *Master) genAccept(c command) (any, error) {
	m.config.Violations.Addf("salt: key.gen_accept puts a private key in the job cache and on the event bus")
	id := c.text("id_")
	if m.has(m.resolve(saltmaster.Accepted, id), id) && !c.flag("force") {
		return object{}, nil
	}
	pair, err := minionkey.New()
	if err != nil {
		return nil, err
	}
	m.put(saltmaster.Accepted, id, pair.Public)
	return object{"priv": pair.Private, "pub": pair.Public}, nil
}

// sources lists the buckets that an accept or a reject takes keys from.
func sources(c command) []saltmaster.Bucket {
	buckets := []saltmaster.Bucket{saltmaster.Pending}
	for _, bucket := range []saltmaster.Bucket{saltmaster.Accepted, saltmaster.Rejected, saltmaster.Denied} {
		if c.flag("include_" + bucket.Word()) {
			buckets = append(buckets, bucket)
		}
	}
	return buckets
}

func (m *Master) accept(c command) (any, error) {
	return m.moveMatching("key.accept", c, saltmaster.Accepted)
}

func (m *Master) reject(c command) (any, error) {
	m.rotations++
	return m.moveMatching("key.reject", c, saltmaster.Rejected)
}

func (m *Master) moveMatching(function string, c command, to saltmaster.Bucket) (any, error) {
	match := c.text("match")
	chosen := m.matching(match)
	m.checkSingleMinion(function, match, chosen, sources(c))
	err := m.move(chosen, sources(c), to)
	return m.matching(match), err
}

func (m *Master) acceptDict(c command) (any, error) {
	chosen, err := parseSelection(c["match"])
	if err != nil {
		return nil, err
	}
	err = m.move(chosen, sources(c), saltmaster.Accepted)
	if _, missing := errors.AsType[exception](err); missing && m.is3008() {
		return invalidArguments, nil
	}
	return m.dictReply(chosen), err
}

func (m *Master) move(chosen selection, from []saltmaster.Bucket, to saltmaster.Bucket) error {
	for _, named := range from {
		for _, id := range chosen[named] {
			bucket := m.resolve(named, id)
			text, ok := m.keys.get(bucket, id)
			if !ok {
				return raise("FileNotFoundError", "[Errno 2] No such file or directory: '/etc/salt/pki/master/%s/%s'", named, id)
			}
			if bucket == to {
				continue
			}
			if bucket == saltmaster.Denied && to == saltmaster.Accepted && m.has(to, id) {
				m.config.Violations.Addf("salt: include_denied replaced the accepted key of %s", id)
			}
			m.put(to, id, text)
			m.remove(bucket, id)
		}
	}
	return nil
}

func (m *Master) delete(c command) (any, error) {
	match := c.text("match")
	chosen := m.matching(match)
	m.checkSingleMinion("key.delete", match, chosen, saltmaster.Buckets())
	if !slices.ContainsFunc(slices.Collect(maps.Keys(m.everHadKey)), func(id string) bool { return matchesAny(match, id) }) {
		m.reportNeedlessDelete(match)
	}
	m.deleteAll(chosen)
	return m.matching(match), nil
}

func (m *Master) deleteDict(c command) (any, error) {
	chosen, err := parseSelection(c["match"])
	if err != nil {
		return nil, err
	}
	m.deleteAll(chosen)
	return m.dictReply(chosen), nil
}

func (m *Master) deleteAll(chosen selection) {
	m.rotations++
	for _, bucket := range saltmaster.Buckets() {
		for _, id := range chosen[bucket] {
			if !m.everHadKey[id] && !m.has(bucket, id) {
				m.reportNeedlessDelete(id)
			}
			m.remove(m.resolve(bucket, id), id)
		}
	}
}

func (m *Master) reportNeedlessDelete(id string) {
	m.config.Violations.Addf("salt: a delete for %s, which never had a key, made the whole fleet authenticate again", id)
}

// checkSingleMinion records a violation if a string match changes the keys of several
// ids.
func (m *Master) checkSingleMinion(function, match string, chosen selection, from []saltmaster.Bucket) {
	ids := map[string]bool{}
	for _, bucket := range from {
		for _, id := range chosen[bucket] {
			ids[id] = true
		}
	}
	if len(ids) > 1 {
		m.config.Violations.Addf("salt: %s of %q changed the keys of %d minions", function, match, len(ids))
	}
}

// parseSelection reads {bucket: ids}. It iterates over ids as Python would: a mapping
// yields its keys, and a string its characters.
func parseSelection(match any) (selection, error) {
	buckets, ok := match.(object)
	if !ok {
		return nil, raise("AttributeError", "'str' object has no attribute 'items'")
	}
	chosen := selection{}
	for bucket, value := range buckets {
		var ids []string
		switch value := value.(type) {
		case []any:
			ids = texts(value)
		case object:
			ids = slices.Sorted(maps.Keys(value))
		case string:
			for _, character := range value {
				ids = append(ids, string(character))
			}
		}
		chosen[saltmaster.Bucket(bucket)] = ids
	}
	return chosen, nil
}

// texts returns the strings in a list.
func texts(list []any) []string {
	var found []string
	for _, item := range list {
		if text, ok := item.(string); ok {
			found = append(found, text)
		}
	}
	return found
}
