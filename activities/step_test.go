package activities

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"

	"example.com/muster/internal/attempt"
	"example.com/muster/machine"
)

// server answers an attempt that asks whether it is still live.
type server struct {
	client.Client
	verdict error
}

func (s server) RecordActivityHeartbeat(context.Context, []byte, ...any) error { return s.verdict }

// attemptOnce runs one attempt of an install step whose earlier attempts left progress.
func attemptOnce(progress Progress, verdict error, look func(context.Context, *step) error) error {
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.SetHeartbeatDetails(progress)
	policy := machine.DefaultPolicy()
	policy.PollInterval = time.Millisecond
	env.RegisterActivityWithOptions(func(ctx context.Context) (bool, error) {
		return poll(ctx, &Activities{Temporal: server{verdict: verdict}}, machine.Install, policy, func(ctx context.Context, s *step) (bool, error) {
			return true, look(ctx, s)
		})
	}, activity.RegisterOptions{Name: "step"})
	_, err := env.ExecuteActivity("step")
	return err
}

func TestAnExpiredWaitLooksOnceMore(t *testing.T) {
	expired := Progress{Worked: 24 * time.Hour}
	if err := attemptOnce(expired, nil, func(ctx context.Context, _ *step) error { return ctx.Err() }); err != nil {
		t.Errorf("a look that succeeds after the deadline gave %v", err)
	}
	looks := 0
	err := attemptOnce(expired, nil, func(context.Context, *step) error {
		looks++
		return machine.Fail(machine.InstallFailed, "still running").Waiting("the installer")
	})
	if failure := FailureOf(err); looks != 1 || failure.Code != machine.InstallFailed || failure.Message != "still running (gave up after 45m0s)" {
		t.Errorf("after %d looks: %v", looks, failure)
	}
}

func TestOnlyTheLaterLooksOfALongWaitMayBeHeldBack(t *testing.T) {
	for _, test := range []struct {
		earlier Progress
		want    []time.Duration
	}{
		{Progress{Worked: -time.Hour}, []time.Duration{0, 0}},
		{Progress{Worked: time.Minute}, []time.Duration{0, time.Millisecond}},
		{Progress{Worked: time.Minute, Doing: "waiting", Rested: time.Second}, []time.Duration{time.Second, time.Millisecond}},
	} {
		var got []time.Duration
		err := attemptOnce(test.earlier, nil, func(ctx context.Context, _ *step) error {
			got = append(got, attempt.PollInterval(ctx))
			if len(got) == 1 {
				return machine.Fail(machine.InstallFailed, "still running").Waiting("the installer")
			}
			return nil
		})
		if err != nil || !slices.Equal(got, test.want) {
			t.Errorf("after %+v the intervals are %v (%v), want %v", test.earlier, got, err, test.want)
		}
	}
}

func TestOutagesBackOffUpToTheLimit(t *testing.T) {
	for earlier, want := range map[int]time.Duration{0: time.Second, 2: 4 * time.Second, 500: 30 * time.Second} {
		err := attemptOnce(Progress{Errors: earlier}, nil, func(context.Context, *step) error { return errors.New("reset") })
		retry, ok := errors.AsType[*temporal.ApplicationError](err)
		if !ok || retry.NonRetryable() || retry.NextRetryDelay() != want {
			t.Errorf("after %d errors: %v, want a retry in %s", earlier, err, want)
		}
	}
}

func TestASupersededAttemptChangesNothing(t *testing.T) {
	for _, verdict := range []error{nil, serviceerror.NewNotFound("timed out"), temporal.NewCanceledError(), serviceerror.NewUnavailable("down")} {
		changed := false
		err := attemptOnce(Progress{}, verdict, func(ctx context.Context, _ *step) error {
			err := attempt.Check(ctx)
			changed = err == nil
			return err
		})
		if live := verdict == nil; changed != live || (err == nil) != live {
			t.Errorf("when the server says %v: changed is %t, and the step gave %v", verdict, changed, err)
		}
	}
}

func TestFailuresAreScrubbed(t *testing.T) {
	err := attemptOnce(Progress{}, nil, func(_ context.Context, s *step) error {
		s.conceal("hunter", "hunter2!", "a")
		return machine.Fail(machine.InstallFailed, "a log says hunter2! and hunter")
	})
	if got, want := FailureOf(err).Message, "a log says ******** and ********"; got != want || strings.Contains(err.Error(), "hunter") {
		t.Errorf("got %q in %v, want %q", got, err, want)
	}
}

func TestAPanicEndsTheStep(t *testing.T) {
	err := attemptOnce(Progress{}, nil, func(context.Context, *step) error { panic("bug") })
	if final, ok := errors.AsType[*temporal.ApplicationError](err); !ok || !final.NonRetryable() || FailureOf(err).Code != machine.Internal {
		t.Errorf("got %v", err)
	}
}
