package api_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/saltkey"
	"example.com/muster/internal/saltmaster"
)

const (
	accepted = saltmaster.Accepted
	pending  = saltmaster.Pending
)

type key struct{ text, fingerprint string }

// scene is a master on which our key is pending as "m".
type scene struct {
	master       *saltsim.Master
	client       *saltmaster.Client
	ours, theirs key
}

func onEachRelease(t *testing.T, test func(*testing.T, scene)) {
	newKey := func() key {
		text := saltsim.NewPublicKey()
		fingerprint, err := saltkey.Fingerprint(text)
		must(t, err)
		return key{text, fingerprint}
	}
	for _, release := range saltsim.Releases() {
		t.Run(release, func(t *testing.T) {
			master := newMaster(t, saltsim.Config{Release: release}, saltsim.MinimalACL())
			s := scene{master, connect(t, serve(t, master), password), newKey(), newKey()}
			master.PutKey(pending, "m", s.ours.text)
			test(t, s)
		})
	}
}

func (s scene) expectAccepted(t *testing.T, want string) {
	t.Helper()
	if got, _ := s.master.Key(accepted, "m"); got != want {
		t.Errorf("accepted is %q, want %q", got, want)
	}
}

func TestAcceptAfterAConcurrentRun(t *testing.T) {
	onEachRelease(t, func(t *testing.T, s scene) {
		s.master.Before("key.accept_dict", func() {
			s.master.DeleteKey(pending, "m")
			s.master.PutKey(accepted, "m", s.ours.text)
		})
		expect(t, s.client.Accept(t.Context(), "m", s.ours.fingerprint), "")
		s.expectAccepted(t, s.ours.text)
	})
}

func TestAcceptWithdrawsAKeyThatSlippedIn(t *testing.T) {
	onEachRelease(t, func(t *testing.T, s scene) {
		s.master.Before("key.accept_dict", func() { s.master.PutKey(pending, "m", s.theirs.text) })
		expect(t, s.client.Accept(t.Context(), "m", s.ours.fingerprint), "key-conflict", "withdrawn", s.ours.fingerprint, s.theirs.fingerprint)
		s.expectAccepted(t, "")
	})
}

func TestAcceptSaysWhenItCannotWithdraw(t *testing.T) {
	onEachRelease(t, func(t *testing.T, s scene) {
		s.master.Before("key.accept_dict", func() { s.master.PutKey(pending, "m", s.theirs.text) })
		s.master.Before("key.delete_dict", func() { s.master.SetFault(saltsim.Outage) })
		expect(t, s.client.Accept(t.Context(), "m", s.ours.fingerprint), "key-conflict", "may still be accepted", "salt-key -d m")
	})
}

func TestLostReplies(t *testing.T) {
	onEachRelease(t, func(t *testing.T, s scene) {
		s.master.DropReply("key.accept_dict")
		s.master.DropReply("key.delete_dict")
		expect(t, s.client.Accept(t.Context(), "m", s.ours.fingerprint), "")
		for _, want := range [][]saltmaster.Bucket{{accepted}, nil} {
			if got, err := s.client.Remove(t.Context(), "m", s.ours.fingerprint); err != nil || !slices.Equal(got, want) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		}
		if s.master.KeyChanges() != 2 || s.master.Rotations() != 1 {
			t.Errorf("%d changes and %d rotations, want 2 and 1", s.master.KeyChanges(), s.master.Rotations())
		}
	})
}

func TestRemoveNoticesAKeyThatWasAcceptedMeanwhile(t *testing.T) {
	onEachRelease(t, func(t *testing.T, s scene) {
		s.master.Before("key.delete_dict", func() {
			s.master.DeleteKey(pending, "m")
			s.master.PutKey(accepted, "m", s.ours.text)
		})
		_, err := s.client.Remove(t.Context(), "m", s.ours.fingerprint)
		if err != nil {
			expect(t, err, "retry master-refused")
			_, err = s.client.Remove(t.Context(), "m", s.ours.fingerprint)
		}
		must(t, err)
		s.expectAccepted(t, "")
	})
}

var errSuperseded = errors.New("superseded")

type superseded struct{}

func (superseded) Check(context.Context) error { return errSuperseded }
func (superseded) Report(string)               {}

func TestASupersededAttemptChangesNothing(t *testing.T) {
	onEachRelease(t, func(t *testing.T, s scene) {
		ctx := attempt.With(t.Context(), superseded{})
		_, removeErr := s.client.Remove(ctx, "m", s.ours.fingerprint)
		acceptErr := s.client.Accept(ctx, "m", s.ours.fingerprint)
		if !errors.Is(removeErr, errSuperseded) || !errors.Is(acceptErr, errSuperseded) || s.master.KeyChanges() > 0 {
			t.Errorf("got %v, %v and %d changes", removeErr, acceptErr, s.master.KeyChanges())
		}
	})
}

func TestBadInputIsNeverSent(t *testing.T) {
	onEachRelease(t, func(t *testing.T, s scene) {
		for _, id := range []string{"", "*", "m,n", "../m", "m\n"} {
			expect(t, s.client.Accept(t.Context(), id, s.ours.fingerprint), "bad-input")
			_, err := s.client.Remove(t.Context(), id, s.ours.fingerprint)
			expect(t, err, "bad-input")
			_, err = s.client.Ping(t.Context(), id)
			expect(t, err, "bad-input")
		}
		expect(t, s.client.Accept(t.Context(), "m", saltmaster.Unparsable), "bad-input")
		if s.master.Logins() > 0 {
			t.Error("the master was contacted")
		}
	})
}

// thawed is an attempt that passes its Check, and is then frozen past its deadline.
type thawed struct{ checked atomic.Bool }

func (a *thawed) Check(context.Context) error {
	a.checked.Store(true)
	return nil
}
func (*thawed) Report(string) {}

func (a *thawed) LiveUntil() time.Time {
	if a.checked.Load() {
		return time.Now().Add(-time.Second)
	}
	return time.Time{}
}

func TestALapsedAttemptDeletesNoKey(t *testing.T) {
	onEachRelease(t, func(t *testing.T, s scene) {
		_, err := s.client.Remove(attempt.With(t.Context(), &thawed{}), "m", s.ours.fingerprint)
		if err == nil || s.master.KeyChanges() > 0 {
			t.Errorf("got %v and %d changes", err, s.master.KeyChanges())
		}
	})
}
