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
	"go.temporal.io/sdk/workflow"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// server answers an attempt that asks whether it is still live.
type server struct {
	client.Client
	verdict error
}

func (s server) RecordActivityHeartbeat(context.Context, []byte, ...any) error { return s.verdict }

// attemptOnce runs one attempt of an install step whose earlier attempts left progress.
func attemptOnce(progress step.Progress, verdict error, once func(context.Context, *step.Step) error) error {
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.SetHeartbeatDetails(progress)
	policy := machine.DefaultPolicy()
	policy.PollInterval = time.Millisecond
	env.RegisterActivityWithOptions(func(ctx context.Context) (bool, error) {
		return poll(ctx, &runner{temporal: server{verdict: verdict}}, machine.Install, policy, func(ctx context.Context, s *step.Step) (bool, error) {
			return true, once(ctx, s)
		})
	}, activity.RegisterOptions{Name: "step"})
	_, err := env.ExecuteActivity("step")
	return err
}

func TestAnExpiredWaitPollsOnceMore(t *testing.T) {
	expired := step.Progress{Worked: 24 * time.Hour}
	if err := attemptOnce(expired, nil, func(ctx context.Context, _ *step.Step) error { return ctx.Err() }); err != nil {
		t.Errorf("a look that succeeds after the deadline gave %v", err)
	}
	polls := 0
	err := attemptOnce(expired, nil, func(context.Context, *step.Step) error {
		polls++
		return machine.Fail(machine.InstallFailed, "still running").Waiting("the installer")
	})
	if failure := FailureOf(err); polls != 1 || failure.Code != machine.InstallFailed || failure.Message != "still running (gave up after 45m0s)" {
		t.Errorf("after %d looks: %v", polls, failure)
	}
}

func TestOnlyTheLaterPollsOfALongWaitMayBeHeldBack(t *testing.T) {
	for _, test := range []struct {
		earlier step.Progress
		want    []time.Duration
	}{
		{step.Progress{Worked: -time.Hour}, []time.Duration{0, 0}},
		{step.Progress{Worked: time.Minute}, []time.Duration{0, time.Millisecond}},
		{step.Progress{Worked: time.Minute, Doing: "waiting", Backoff: time.Second}, []time.Duration{time.Second, time.Millisecond}},
	} {
		var got []time.Duration
		err := attemptOnce(test.earlier, nil, func(ctx context.Context, _ *step.Step) error {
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
		err := attemptOnce(step.Progress{Errors: earlier}, nil, func(context.Context, *step.Step) error { return errors.New("reset") })
		retry, ok := errors.AsType[*temporal.ApplicationError](err)
		if !ok || retry.NonRetryable() || retry.NextRetryDelay() != want {
			t.Errorf("after %d errors: %v, want a retry in %s", earlier, err, want)
		}
	}
}

func TestASupersededAttemptChangesNothing(t *testing.T) {
	for _, verdict := range []error{nil, serviceerror.NewNotFound("timed out"), temporal.NewCanceledError(), serviceerror.NewUnavailable("down")} {
		changed := false
		err := attemptOnce(step.Progress{}, verdict, func(ctx context.Context, _ *step.Step) error {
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
	err := attemptOnce(step.Progress{}, nil, func(_ context.Context, s *step.Step) error {
		s.AddSecrets("hunter", "hunter2!", "a")
		return machine.Fail(machine.InstallFailed, "a log says hunter2! and hunter")
	})
	if got, want := FailureOf(err).Message, "a log says ******** and ********"; got != want || strings.Contains(err.Error(), "hunter") {
		t.Errorf("got %q in %v, want %q", got, err, want)
	}
}

func TestAPanicEndsTheStep(t *testing.T) {
	err := attemptOnce(step.Progress{}, nil, func(context.Context, *step.Step) error { panic("bug") })
	if final, ok := errors.AsType[*temporal.ApplicationError](err); !ok || !final.NonRetryable() || FailureOf(err).Code != machine.Internal {
		t.Errorf("got %v", err)
	}
}

func TestACheckHoldsOnlyForTheHeartbeatTimeout(t *testing.T) {
	const heartbeatTimeout = time.Minute
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	env.RegisterActivityWithOptions(func(ctx context.Context) error {
		// No heartbeat goes out by itself, as in a frozen process.
		p := &heartbeat{Tracker: step.New(machine.Install, machine.DefaultPolicy(), step.Progress{}).Tracker, activityCtx: ctx, client: server{}}
		ctx = attempt.With(ctx, p)

		p.noteLive(time.Now().Add(-heartbeatTimeout))
		if err := attempt.StillLive(ctx); !errors.Is(err, attempt.ErrLapsed) {
			t.Errorf("a timeout after the last heartbeat, got %v", err)
		}
		if err := errors.Join(attempt.Check(ctx), attempt.StillLive(ctx)); err != nil {
			t.Errorf("just after a heartbeat, got %v", err)
		}
		if left := time.Until(p.LiveUntil()); left >= heartbeatTimeout {
			t.Errorf("the attempt is taken to be live for %v", left)
		}
		return nil
	}, activity.RegisterOptions{Name: "step"})
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Hour, HeartbeatTimeout: heartbeatTimeout})
		return workflow.ExecuteActivity(ctx, "step").Get(ctx, nil)
	})
	if err := env.GetWorkflowError(); err != nil {
		t.Fatal(err)
	}
}
