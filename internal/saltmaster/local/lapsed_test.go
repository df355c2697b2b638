package local_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"example.com/muster/internal/attempt"
)

// thawed is an attempt that was frozen just after a Check that passed.
type thawed struct{}

func (thawed) Check(context.Context) error { return nil }
func (thawed) Report(string)               {}
func (thawed) LiveUntil() time.Time        { return time.Now().Add(-time.Second) }

func TestALapsedAttemptStartsNoCommand(t *testing.T) {
	s := newScene(t)
	ctx := attempt.With(t.Context(), thawed{})
	_, removeErr := s.client.Remove(ctx, "m", s.fingerprint)
	for _, err := range []error{removeErr, s.client.Accept(ctx, "m", s.fingerprint), s.client.Announce(ctx, "some/tag", nil)} {
		if !errors.Is(err, attempt.ErrLapsed) {
			t.Errorf("got %v", err)
		}
	}
	if starts := s.CommandStarts(); len(starts) > 0 {
		t.Errorf("started %v", starts)
	}
}
