package activities

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/redact"
	"example.com/muster/machine"
)

const (
	// lastLook is the least time that one look gets, even past the deadline.
	lastLook = time.Minute
	// restShare keeps the pause in a long wait to a fiftieth of its length so far.
	restShare = 50
	// briskPolls is for how many poll intervals no look of a step is held back.
	briskPolls = 3
)

// step is one attempt at an activity.
type step struct {
	*Activities
	pulse *pulse
	// progress outlives the attempt, in its heartbeats.
	progress Progress
	phase    machine.Phase
	policy   machine.Policy
	// restful is set by a step whose wait may last for hours.
	restful bool
	// waited is set once a look has found that the step must wait.
	waited bool
	// rested is the pause that Temporal held before this look, if it held one.
	rested time.Duration
	// shutdown is how far a graceful shutdown has come. A new attempt begins it again.
	shutdown shutdown
	// listed spares asking the providers again for each name.
	listed *machine.Inventory
	// secrets are those resolved so far, to be kept out of what the step reports.
	secrets  []string
	warnings []string
	// privateText is set once the step has read the machine's private settings.
	privateText *redact.Redactor
	witness     witnessWatch
}

// poll calls look until it succeeds, fails for good, or the phase's time is up.
// It is the one place where adapters' errors become Temporal's.
//
// The deadline counts only time spent working, and is tested after a look,
// never before, so a run that was paused overnight goes on.
func poll[T any](ctx context.Context, a *Activities, phase machine.Phase, policy machine.Policy, look func(context.Context, *step) (T, error)) (T, error) {
	s := &step{Activities: a, phase: phase, policy: policy}
	if activity.HasHeartbeatDetails(ctx) {
		// Progress is only a hint, so one that cannot be read is started afresh.
		_ = activity.GetHeartbeatDetails(ctx, &s.progress)
		s.waited = s.progress.Doing != ""
		s.rested = s.progress.Rested
		s.progress.Rested = 0
	}
	s.pulse = a.startPulse(ctx, s.progress)
	defer s.pulse.stop()

	var none T
	for pause := policy.PollInterval / 8; ; pause = min(pause*3/2, policy.PollInterval) {
		began := time.Now()
		result, err := lookOnce(ctx, s, look)
		if err == nil {
			return result, nil
		}
		if ctx.Err() != nil {
			return none, s.interrupted(ctx)
		}
		if errors.Is(err, errNotLive) {
			return none, err
		}
		if outage := secretOutage(err); outage != nil {
			return none, s.awaitSecrets(outage, time.Since(began))
		}
		if failure, ok := errors.AsType[*machine.Failure](err); ok {
			return none, s.final(*failure)
		}
		s.excuse(failureIn(err).Code)
		wait, ok := errors.AsType[*machine.Wait](err)
		if !ok {
			return none, s.retry(err)
		}
		if s.remaining() <= 0 {
			return none, s.expired(wait.Expiry)
		}
		if s.pulse.local {
			return none, errors.New(s.scrub(wait.Error())) // waiting is for an attempt with heartbeats
		}
		s.waited = true
		s.rested = 0
		s.pulse.update(s.progress, s.scrub(wait.Error()))
		if err := s.rest(wait); err != nil {
			return none, err
		}
		select {
		case <-ctx.Done():
			return none, s.interrupted(ctx)
		case <-draining(ctx):
			return none, s.interrupted(ctx)
		case <-time.After(pause):
		}
	}
}

func lookOnce[T any](ctx context.Context, s *step, look func(context.Context, *step) (T, error)) (result T, err error) {
	// Temporal would retry a panic for ever, and no deadline would end it.
	defer func() {
		if cause := recover(); cause != nil {
			err = machine.Fail(machine.Internal, "%v\n%s", cause, debug.Stack()).
				WithRemedy("This is a bug in Muster. Please report it with this message.")
		}
	}()
	if s.waited && s.pulse.worked() > briskPolls*s.policy.PollInterval {
		ctx = attempt.WithPollInterval(ctx, max(s.rested, s.policy.PollInterval))
	}
	ctx = attempt.WithWarnings(ctx, func(text string) { s.warnf("%s", text) })
	ctx, cancel := context.WithTimeout(attempt.With(ctx, s.pulse), max(s.remaining(), lastLook))
	defer cancel()
	return look(ctx, s)
}

func (s *step) limits() machine.PhasePolicy { return s.policy.Phases[s.phase] }

func (s *step) remaining() time.Duration { return s.limits().Timeout - s.pulse.worked() }

// excuse keeps a backup's lock, or the hypervisor's outage, from using up the
// short deadline of a step whose minion is already running: failing would take
// that minion down. The hypervisor gets as long as it does for a clone.
func (s *step) excuse(code machine.Code) {
	held := code == machine.VMLocked || code == machine.HypervisorUnreachable
	if held && s.phase.Reached(machine.Accept) && s.progress.Held < s.policy.Phases[machine.Clone].Timeout {
		s.progress.Held += s.restartClock()
	}
}

// restartClock gives the step its whole time again, and returns what it had used.
func (s *step) restartClock() time.Duration {
	worked := s.pulse.worked()
	s.pulse.spend(-worked)
	s.progress.SettlingSince = 0
	return worked
}

// retry hands a passing error to Temporal, unless the step has had its chances.
func (s *step) retry(err error) error {
	expiry := failureIn(err)
	limits := s.limits()
	s.progress.Errors++
	if s.remaining() <= 0 {
		return s.expired(expiry)
	}
	if limits.MaxAttempts > 0 && s.progress.Errors >= limits.MaxAttempts {
		expiry.Message += fmt.Sprintf(" (gave up after %d attempts)", s.progress.Errors)
		return s.final(expiry)
	}
	delay := limits.RetryInterval
	for n := 1; n < s.progress.Errors && delay < limits.MaxRetryInterval; n++ {
		delay *= 2
	}
	delay = max(min(delay, limits.MaxRetryInterval, s.remaining()), time.Millisecond)
	s.pulse.spend(delay)
	message := s.scrub(expiry.Message)
	s.pulse.update(s.progress, "retrying after: "+message)
	s.pulse.handOver()
	return temporal.NewApplicationErrorWithOptions(message, string(expiry.Code), temporal.ApplicationErrorOptions{NextRetryDelay: delay})
}

func (s *step) expired(failure machine.Failure) error {
	// Lines after the first quote a log.
	first, _, _ := strings.Cut(failure.Message, "\n")
	failure.Message = fmt.Sprintf("%s (gave up after %s)%s", first, s.limits().Timeout, failure.Message[len(first):])
	return s.final(failure)
}

func (s *step) final(failure machine.Failure) error {
	failure.Message = s.scrub(failure.Message)
	failure.Remedy = s.scrub(failure.Remedy)
	return temporal.NewNonRetryableApplicationError(failure.Message, string(failure.Code), nil, failure)
}

// settled reports whether period has been worked since the first call that
// followed a reset of progress.SettlingSince.
func (s *step) settled(period time.Duration) bool { return s.lasted(&s.progress.SettlingSince, period) }

func (s *step) lasted(since *time.Duration, period time.Duration) bool {
	if *since == 0 {
		*since = s.pulse.worked()
	}
	return s.pulse.worked()-*since >= period
}

// rest ends the attempt, so that Temporal holds the pause before the next look.
// A wait of hours then occupies no worker and adds nothing to the history. It
// returns nil for a pause too short to be worth that.
func (s *step) rest(wait *machine.Wait) error {
	pause := min(max(s.pulse.worked()/restShare, s.policy.PollInterval), s.limits().MaxRetryInterval)
	if !s.restful || pause < time.Second {
		return nil
	}
	pause = max(pause, s.rests.join(time.Now(), s.limits().MaxRetryInterval))
	s.pulse.spend(pause)
	s.progress.Rested = pause
	s.pulse.update(s.progress, s.scrub(wait.Error()))
	s.pulse.handOver()
	return temporal.NewApplicationErrorWithOptions(s.scrub(wait.Error()), "waiting", temporal.ApplicationErrorOptions{
		NextRetryDelay: pause, Category: temporal.ApplicationErrorCategoryBenign,
	})
}

// FailureOf returns the failure that an activity or a workflow ended with.
func FailureOf(err error) *machine.Failure {
	var failure machine.Failure
	if final, ok := errors.AsType[*temporal.ApplicationError](err); ok && final.Details(&failure) == nil && failure.Code != "" {
		return &failure
	}
	return machine.Fail(machine.Internal, "%v", err).
		WithRemedy("Run the same command again. If this repeats, report it with the run's history.")
}

// impatient gives an outage only preflight's time, in a step that may have to
// wait far longer for a task.
func (s *step) impatient(err error) error {
	if outage, ok := errors.AsType[*machine.Outage](err); ok && s.settled(s.policy.Phases[machine.Preflight].Timeout) {
		return &outage.Expiry
	}
	return err
}

// failureIn takes an error that no adapter has sorted for one that outlasted its phase.
func failureIn(err error) machine.Failure {
	if failure := machine.FailureIn(err); failure.Code != "" {
		return failure
	}
	return *machine.Fail(machine.TimedOut, "%v", err).WithRemedy("Run the same command again. To allow longer, raise the phase's timeout under muster.phases.")
}

// explain is what an adapter's error saw.
func explain(err error) string { return failureIn(err).Message }
