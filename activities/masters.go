package activities

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// namedMaster is a master and what to call it in a message.
type namedMaster struct {
	Master
	name string
}

// eachMaster calls visit for every master of spec, and stops at the first error.
func (s *step) eachMaster(spec machine.Spec, visit func(namedMaster) error) error {
	for _, settings := range spec.Masters {
		master, err := s.Adapters.Master(settings)
		if err != nil {
			return err
		}
		if err := visit(namedMaster{master, nameOf(settings)}); err != nil {
			return err
		}
	}
	return nil
}

// everyMaster is eachMaster for undoing: one that is down spares none of the rest.
func (s *step) everyMaster(spec machine.Spec, visit func(namedMaster) error) (first error) {
	for _, settings := range spec.Masters {
		first = cmp.Or(first, s.eachMaster(machine.Spec{Masters: []machine.Master{settings}}, visit))
	}
	return first
}

// eachKeys is eachMaster with what that master holds under the minion's id.
func (s *step) eachKeys(ctx context.Context, spec machine.Spec, visit func(namedMaster, saltmaster.Keys) error) error {
	return s.eachMaster(spec, func(master namedMaster) error {
		keys, err := master.Keys(ctx, spec.Minion.ID)
		if err != nil {
			return err
		}
		return visit(master, keys)
	})
}

// nameOf has the port too, since two masters may share a host.
func nameOf(master machine.Master) string {
	if parsed, err := url.Parse(master.URL); err == nil && parsed.Host != "" {
		return parsed.Host
	}
	return cmp.Or(master.URL, "localhost")
}

func hostOf(master machine.Master) string { return (&url.URL{Host: nameOf(master)}).Hostname() }

// answersEverywhere reports whether every master has the machine's own key
// accepted and gets an answer to one ping.
func (t *target) answersEverywhere(ctx context.Context) (bool, error) {
	ours := t.marker().Key
	if ours == "" {
		return false, nil
	}
	answers := true
	err := t.eachKeys(ctx, t.Spec, func(master namedMaster, keys saltmaster.Keys) (err error) {
		answers = answers && keys[saltmaster.Accepted] == ours
		if answers {
			answers, err = master.Ping(ctx, t.Spec.Minion.ID)
		}
		return err
	})
	return answers && err == nil, err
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

// checkKeys fails if ours cannot become the accepted key, leaving aside the
// keys that the user has permitted to be replaced.
func checkKeys(master, id string, keys saltmaster.Keys, ours string, replace []string) error {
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

func keyConflict(master, id string, keys saltmaster.Keys, ours string) *machine.Failure {
	own := "this machine has made no key yet"
	if ours != "" {
		own = "this machine's key is " + ours
	}
	return machine.Fail(machine.KeyConflict, "the master %s holds another key for %s: %s; %s", master, id, describeKeys(keys), own)
}

func describeKeys(keys saltmaster.Keys) string {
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

// refuseIfAnswering keeps --replace-key from taking a live minion's id. It pings
// for the whole patience, as one lost ping does not show that a minion is dead.
func (s *step) refuseIfAnswering(ctx context.Context, spec machine.Spec, ours string) error {
	id := spec.Minion.ID
	silent := false
	err := s.eachKeys(ctx, spec, func(master namedMaster, keys saltmaster.Keys) error {
		if accepted := keys[saltmaster.Accepted]; accepted == "" || accepted == ours {
			return nil
		}
		answers, err := master.Ping(ctx, id)
		if answers {
			failure := keyConflict(master.name, id, keys, ours)
			failure.Message += "; a minion still answers with that key, so it is not replaced"
			return failure.WithRemedy("Choose another name, or shut that minion down first.")
		}
		silent = true
		return err
	})
	if err != nil || !silent || s.settled(s.policy.PingPatience) {
		return err
	}
	return machine.Fail(machine.KeyConflict, "there was no time to see whether the old minion %s is dead", id).
		WithRemedy("Keep muster.ping_patience below muster.phases.%s.timeout.", s.phase).
		Waiting("the old minion " + id + " to stay silent")
}

// withdraw removes the entries under id that hold key, on every master.
func (s *step) withdraw(ctx context.Context, spec machine.Spec, id, key string) error {
	if key == "" {
		return nil
	}
	return s.everyMaster(spec, func(master namedMaster) error {
		_, err := master.Remove(ctx, id, key)
		return err
	})
}
