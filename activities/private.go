package activities

import (
	"context"
	"errors"
	"strings"

	"example.com/muster/internal/redact"
	"example.com/muster/machine"
)

// PrivateSettings gives what workflow history must not hold.
type PrivateSettings interface {
	// Private returns the private settings that spec's run began with, or a
	// machine.PlanChanged failure if the files no longer have them.
	Private(ctx context.Context, spec machine.Spec) (machine.Private, error)
	// GuestSecret returns one of spec's secrets. It fails in the same way for one that
	// the files now give to another gateway or domain.
	GuestSecret(ctx context.Context, spec machine.Spec, ref machine.SecretRef) (string, error)
	// SealingKey returns the key to which a client encrypts those of a map.
	SealingKey(ctx context.Context) (machine.SealingKey, error)
}

// SealingKey returns the public key that all workers can open a request with.
func (a *Activities) SealingKey(ctx context.Context) (machine.SealingKey, error) {
	return poll(ctx, a, machine.Preflight, machine.DefaultPolicy(), func(ctx context.Context, s *step) (machine.SealingKey, error) {
		key, err := s.Config.SealingKey(ctx)
		return key, withoutWaiting(err)
	})
}

// private returns spec's private settings, and from then on keeps them out of the
// guest's output that the step quotes.
func (s *step) private(ctx context.Context, spec machine.Spec) (machine.Private, error) {
	private, err := s.Config.Private(ctx, spec)
	if err == nil && s.privateText == nil {
		s.privateText = redact.For(private)
	}
	return private, err
}

// scrubOutput is scrub for text that comes from a guest, which may repeat any
// private setting. Muster's own sentences are spared, as a grain may be any word.
func (s *step) scrubOutput(text string) string { return s.privateText.Apply(s.scrub(text)) }

// scrubQuoted applies scrubOutput to the lines of err after the first, which quote a log.
func (s *step) scrubQuoted(err error) error {
	var failure *machine.Failure
	if final, ok := errors.AsType[*machine.Failure](err); ok {
		failure = final
	} else if wait, ok := errors.AsType[*machine.Wait](err); ok {
		failure = &wait.Expiry
	} else if outage, ok := errors.AsType[*machine.Outage](err); ok {
		failure = &outage.Expiry
	} else {
		return err
	}
	if first, log, quotes := strings.Cut(failure.Message, "\n"); quotes {
		failure.Message = first + "\n" + s.scrubOutput(log)
	}
	return err
}
