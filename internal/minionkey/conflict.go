package minionkey

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// CheckID looks for other keys under the minion's id, and returns those that
// --replace-key permits removing later.
func (m *Masters) CheckID(ctx context.Context, s *step.Step, spec machine.Spec, ours string, replaceKey bool) (replace []string, free bool, err error) {
	id := spec.Minion.ID
	free = true
	err = m.EachKeys(ctx, spec, func(master NamedMaster, keys saltmaster.Keys) error {
		free = free && len(keys) == 0
		for _, bucket := range saltmaster.Buckets() {
			if key := keys[bucket]; replaceKey && key != "" && key != ours && !slices.Contains(replace, key) {
				replace = append(replace, key)
			}
		}
		if denied := keys[saltmaster.Denied]; !replaceKey && denied != "" && denied != ours {
			s.Warnf("the master %s has a denied entry for %s with another key (%s); it blocks nothing and is left alone", master.Name, id, denied)
		}
		return CheckKeys(master.Name, id, keys, ours, replace)
	})
	if err != nil || len(replace) == 0 {
		return nil, free, err
	}
	return replace, free, m.RefuseIfAnswering(ctx, s, spec, ours)
}

// blockingKeys returns the fingerprints that would keep ours from being
// accepted. A denied entry blocks nothing: it is only the record of a past try.
func blockingKeys(keys saltmaster.Keys, ours string) []string {
	if ours != "" && keys[saltmaster.Accepted] == ours && keys[saltmaster.Rejected] == "" {
		return nil
	}
	var others []string
	for _, bucket := range []saltmaster.Bucket{saltmaster.Accepted, saltmaster.Pending, saltmaster.Rejected} {
		if key := keys[bucket]; key != "" && key != ours && !slices.Contains(others, key) {
			others = append(others, key)
		}
	}
	return others
}

// CheckKeys fails if ours cannot become the accepted key, leaving aside the
// keys that the user has permitted to be replaced.
func CheckKeys(master, id string, keys saltmaster.Keys, ours string, replace []string) error {
	if ours != "" && keys[saltmaster.Rejected] == ours {
		return machine.Fail(machine.KeyRejected, "the master %s has rejected this machine's key for %s (%s)", master, id, ours).
			WithRemedy("Find out who rejected it. To go on, delete it with `salt-key -d %s` and run the same command again.", id)
	}
	for _, key := range blockingKeys(keys, ours) {
		if !slices.Contains(replace, key) {
			return keyConflict(master, id, keys, ours).
				WithRemedy("Choose another name, or, if that key belongs to a machine that is gone, run again with --replace-key and this machine's name.")
		}
	}
	return nil
}

// CheckOwnKey fails if an answer under the finished machine's id would be another's.
func CheckOwnKey(master string, keys saltmaster.Keys, marker *machine.Marker) error {
	if accepted := keys[saltmaster.Accepted]; accepted != "" && accepted != marker.Key {
		return machine.Fail(machine.NotAnswering, "%s was built with the key %s, but the master %s now accepts another for %s (%s), so an answer would not be its own",
			marker.Name, marker.Key, master, marker.MinionID, accepted).
			WithRemedy("Run `starter doctor %s`. If you gave it that key yourself, `starter enroll` records it.", marker.Name)
	}
	return nil
}

func keyConflict(master, id string, keys saltmaster.Keys, ours string) *machine.Failure {
	own := "this machine has made no key yet"
	if ours != "" {
		own = "this machine's key is " + ours
	}
	return machine.Fail(machine.KeyConflict, "the master %s holds another key for %s: %s; %s", master, id, DescribeKeys(keys), own)
}

// DescribeKeys lists the entries under one minion id, for a message.
func DescribeKeys(keys saltmaster.Keys) string {
	var entries []string
	for _, bucket := range saltmaster.Buckets() {
		if key := keys[bucket]; key != "" {
			entries = append(entries, fmt.Sprintf("%s %s", bucket.Word(), key))
		}
	}
	if len(entries) == 0 {
		return "no key"
	}
	return strings.Join(entries, ", ")
}

// StaleKeys returns the keys to remove before the minion starts: those in replace, and
// ours if its only entry is a denial.
func StaleKeys(keys saltmaster.Keys, ours string, replace []string) []string {
	var stale []string
	for _, bucket := range saltmaster.Buckets() {
		if key := keys[bucket]; key != ours && slices.Contains(replace, key) && !slices.Contains(stale, key) {
			stale = append(stale, key)
		}
	}
	if keys[saltmaster.Denied] == ours && keys[saltmaster.Accepted] != ours && keys[saltmaster.Pending] != ours {
		stale = append(stale, ours)
	}
	return stale
}

// RefuseIfAnswering keeps --replace-key from taking a live minion's id. It pings for all
// of ping_patience, as one lost ping does not show that a minion is dead.
func (m *Masters) RefuseIfAnswering(ctx context.Context, s *step.Step, spec machine.Spec, ours string) error {
	id := spec.Minion.ID
	silent := false
	err := m.EachKeys(ctx, spec, func(master NamedMaster, keys saltmaster.Keys) error {
		if accepted := keys[saltmaster.Accepted]; accepted == "" || accepted == ours {
			return nil
		}
		answers, err := master.Ping(ctx, id)
		if answers {
			failure := keyConflict(master.Name, id, keys, ours)
			failure.Message += "; a minion still answers with that key, so it is not replaced"
			return failure.WithRemedy("Choose another name, or shut that minion down first.")
		}
		silent = true
		return err
	})
	if err != nil || !silent || s.Settled(s.Policy.PingPatience) {
		return err
	}
	return machine.Fail(machine.KeyConflict, "there was no time to see whether the old minion %s is dead", id).
		WithRemedy("Keep muster.ping_patience below muster.phases.%s.timeout.", s.Phase).
		Waiting("the old minion " + id + " to stay silent")
}
