package mastercontract

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"example.com/muster/internal/saltmaster"
)

const (
	accepted = saltmaster.Accepted
	pending  = saltmaster.Pending
	rejected = saltmaster.Rejected
	denied   = saltmaster.Denied
)

func (s suite) check(t *testing.T) {
	before, err := s.client.List(t.Context())
	must(t, err)
	must(t, s.client.Check(t.Context()))
	after, err := s.client.List(t.Context())
	must(t, err)
	if diff := cmp.Diff(before, after); diff != "" || len(after) != len(saltmaster.Buckets()) {
		t.Errorf("want the four buckets unchanged, got %v\n%s", after, diff)
	}
}

func (s suite) masterKey(t *testing.T) {
	got, err := s.client.MasterKey(t.Context())
	must(t, err)
	if want := saltmaster.Fingerprint(s.PublicKey(t)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func (s suite) keyFormats(t *testing.T) {
	key, _ := twoKeys()
	for id, text := range map[string]string{
		"text-crlf":    strings.ReplaceAll(key, "\n", "\r\n"),
		"text-trimmed": strings.TrimSpace(key),
		"text-bom":     "\ufeff" + key,
	} {
		s.PutKey(t, accepted, id, text)
		s.expect(t, id, keyTexts{accepted: key})
	}
	for _, unknown := range []string{"text", "TEXT-BOM", "master.pub"} {
		s.expect(t, unknown, nil)
	}
}

func (s suite) accept(t *testing.T) {
	ours, theirs := twoKeys()
	for _, c := range []struct {
		id, want string
		// A nil after means that nothing changes.
		before, after keyTexts
	}{
		{"pending", "", keyTexts{pending: ours}, keyTexts{accepted: ours}},
		{"accepted", "", keyTexts{accepted: ours}, nil},
		{"pending-again", "", keyTexts{accepted: ours, pending: ours}, keyTexts{accepted: ours}},
		{"other-key-denied", "", keyTexts{pending: ours, denied: theirs}, keyTexts{accepted: ours, denied: theirs}},
		{"absent", "wait for key-not-presented", nil, nil},
		{"only-denied", "wait for key-not-presented", keyTexts{denied: ours}, nil},
		{"other-key-pending", "key-conflict", keyTexts{pending: theirs, denied: ours}, nil},
		{"other-key-accepted", "key-conflict", keyTexts{accepted: theirs, denied: ours}, nil},
		{"other-key-rejected", "key-conflict", keyTexts{rejected: theirs}, nil},
		{"garbage-pending", "key-conflict", keyTexts{pending: "garbage"}, nil},
		{"rejected", "key-rejected", keyTexts{rejected: ours}, nil},
	} {
		t.Run(c.id, func(t *testing.T) {
			id := "accept-" + c.id
			s.put(t, id, c.before)
			for range 2 {
				if got := describeError(s.client.Accept(t.Context(), id, saltmaster.Fingerprint(ours))); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			}
			if c.after == nil {
				c.after = c.before
			}
			s.expect(t, id, c.after)
		})
	}
}

func (s suite) concurrentAccepts(t *testing.T) {
	ours, _ := twoKeys()
	s.PutKey(t, pending, "twin", ours)
	var callers errgroup.Group
	for range 2 {
		callers.Go(func() error { return s.client.Accept(t.Context(), "twin", saltmaster.Fingerprint(ours)) })
	}
	must(t, callers.Wait())
	s.expect(t, "twin", keyTexts{accepted: ours})
}

func (s suite) remove(t *testing.T) {
	ours, theirs := twoKeys()
	type buckets = []saltmaster.Bucket
	for _, c := range []struct {
		id, key       string
		before, after keyTexts
		want          buckets
	}{
		{"absent", ours, nil, nil, nil},
		{"pending", ours, keyTexts{pending: ours}, nil, buckets{pending}},
		{"rejected", ours, keyTexts{rejected: ours}, nil, buckets{rejected}},
		{"twice", ours, keyTexts{accepted: ours, denied: ours}, nil, buckets{accepted, denied}},
		{"other-key", ours, keyTexts{pending: theirs}, keyTexts{pending: theirs}, nil},
		{"other-key-accepted", ours, keyTexts{accepted: theirs, denied: ours}, keyTexts{accepted: theirs}, buckets{denied}},
		{"other-key-denied", ours, keyTexts{accepted: ours, denied: theirs}, keyTexts{denied: theirs}, buckets{accepted}},
		{"garbage", "garbage", keyTexts{accepted: "garbage", denied: ours}, keyTexts{denied: ours}, buckets{accepted}},
	} {
		t.Run(c.id, func(t *testing.T) {
			id := "remove-" + c.id
			s.put(t, id, c.before)
			for _, want := range []buckets{c.want, nil} {
				got, err := s.client.Remove(t.Context(), id, saltmaster.Fingerprint(c.key))
				if err != nil || !slices.Equal(got, want) {
					t.Errorf("got %v, %v; want %v", got, err, want)
				}
			}
			s.expect(t, id, c.after)
		})
	}
}

// manyKeys makes concurrent calls, which the client batches, next to an entry that none
// of them may touch.
func (s suite) manyKeys(t *testing.T) {
	ours, theirs := twoKeys()
	ids := []string{"1", "1_0", "many", "true", "1.50"} // YAML would read most as something else
	all := func(do func(id string) error) {
		var callers errgroup.Group
		for _, id := range ids {
			callers.Go(func() error { return do(id) })
		}
		must(t, callers.Wait())
	}
	s.put(t, "many2", keyTexts{pending: theirs})
	for _, id := range ids {
		s.put(t, id, keyTexts{pending: ours, denied: theirs})
	}
	all(func(id string) error { return s.client.Accept(t.Context(), id, saltmaster.Fingerprint(ours)) })
	all(func(id string) error {
		removed, err := s.client.Remove(t.Context(), id, saltmaster.Fingerprint(ours))
		if err == nil && !slices.Equal(removed, []saltmaster.Bucket{accepted}) {
			return fmt.Errorf("removed %v of %s", removed, id)
		}
		return err
	})
	for _, id := range ids {
		s.expect(t, id, keyTexts{denied: theirs})
	}
	s.expect(t, "many2", keyTexts{pending: theirs})
}

func (s suite) minionLifecycle(t *testing.T) {
	const id = "life.example.com"
	key, stop := s.StartMinion(t, id)
	s.awaitEntry(t, pending, id)
	if s.ping(t, id) {
		t.Error("a pending minion answered")
	}
	must(t, s.client.Accept(t.Context(), id, saltmaster.Fingerprint(key)))
	await(t, "an answer", func() bool { return s.ping(t, id) })
	stop()
	if s.ping(t, id) {
		t.Error("a stopped minion answered")
	}
	_, err := s.client.Remove(t.Context(), id, saltmaster.Fingerprint(key))
	must(t, err)
	s.expect(t, id, nil)
}

// wrongKey reproduces saltstack/salt issue 61328, in which the master has accepted
// another key under the minion's id, and then repairs it.
func (s suite) wrongKey(t *testing.T) {
	const id = "duplicate"
	stale, _ := twoKeys()
	s.PutKey(t, accepted, id, stale)
	key, _ := s.StartMinion(t, id)
	s.awaitEntry(t, denied, id)
	s.expect(t, id, keyTexts{accepted: stale, denied: key})

	_, err := s.client.Remove(t.Context(), id, saltmaster.Fingerprint(stale))
	must(t, err)
	s.awaitEntry(t, pending, id)
	must(t, s.client.Accept(t.Context(), id, saltmaster.Fingerprint(key)))
	await(t, "an answer", func() bool { return s.ping(t, id) })
	s.expect(t, id, keyTexts{accepted: key, denied: key})
}
