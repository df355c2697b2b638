package step

import (
	"errors"
	"time"

	"example.com/muster/machine"
)

// ErrDrained is the cause with which a worker ends the steps that outlast its drain.
var ErrDrained = errors.New("the worker is stopping")

// ErrNotLive means that this attempt must change nothing more.
var ErrNotLive = errors.New("this attempt was cancelled or superseded")

// Failed is Run's error for a step that must not be attempted again.
type Failed struct {
	// Failure has been scrubbed of secrets.
	Failure machine.Failure
}

func (f *Failed) Error() string { return f.Failure.Message }

// Retry is Run's error for a step that wants another attempt after Delay.
type Retry struct {
	Message string
	// Code says what went wrong. It is empty if the step is only waiting.
	Code  machine.Code
	Delay time.Duration
}

func (r *Retry) Error() string { return r.Message }

// Classify returns the failure in err. An error that no adapter has classified counts as
// one that outlasted its phase.
func Classify(err error) machine.Failure {
	if failure := machine.FailureIn(err); failure.Code != "" {
		return failure
	}
	return *machine.Fail(machine.TimedOut, "%v", err).WithRemedy("Run the same command again. To allow longer, raise the phase's timeout under muster.phases.")
}

// Describe returns the message of err's failure, without the remedy.
func Describe(err error) string { return Classify(err).Message }

// LimitOutage makes an outage final once it has lasted for preflight's timeout. It is
// for a step whose own deadline is far longer, since it may have to wait for a task.
func (s *Step) LimitOutage(err error) error {
	if outage, ok := errors.AsType[*machine.Outage](err); ok && s.Settled(s.Policy.Phases[machine.Preflight].Timeout) {
		return &outage.Expiry
	}
	return err
}

// SecretOutage returns the outage in err if its cause is a secret that cannot be read
// just now, and else nil.
func SecretOutage(err error) *machine.Outage {
	outage, ok := errors.AsType[*machine.Outage](err)
	if !ok || machine.CodeOf(err) != "" {
		return nil
	}
	if outage.Expiry.Code == machine.VaultUnavailable || outage.Expiry.Code == machine.SecretChanging {
		return outage
	}
	return nil
}

// FailOnSecretOutage makes a SecretOutage final. It is for a query that a person is
// waiting on.
func FailOnSecretOutage(err error) error {
	if outage := SecretOutage(err); outage != nil {
		return &outage.Expiry
	}
	return err
}
