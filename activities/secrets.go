package activities

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/saltyaml"
	"example.com/muster/machine"
)

// shortestScrubbed keeps a one-letter password from blanking half of a message,
// which would also give it away.
const shortestScrubbed = 4

func (s *step) account(ctx context.Context, spec machine.Spec, login machine.Login) (guest.Account, error) {
	if login.Password.IsZero() {
		return guest.Account{Username: login.Username}, nil
	}
	password, err := s.Config.GuestSecret(ctx, spec, login.Password)
	s.conceal(password)
	return guest.Account{Username: login.Username, Password: password}, err
}

func (s *step) fill(ctx context.Context, document machine.Document) (string, error) {
	text, secrets, err := s.Secrets.Fill(ctx, document)
	s.conceal(secrets...)
	return text, err
}

// variables reads a flat mapping, with each value as it was typed.
func (s *step) variables(ctx context.Context, document machine.Document) (map[string]string, error) {
	text, err := s.fill(ctx, document)
	if err != nil || text == "" {
		return nil, err
	}
	root, err := saltyaml.Parse("", text)
	if err != nil {
		return nil, machine.Fail(machine.Internal, "the run's copy of script_env is damaged").WithRemedy("Cancel the run and start it again.")
	}
	variables := map[string]string{}
	for _, field := range root.Fields {
		variables[field.Key] = field.Value.Text
	}
	return variables, nil
}

// checkSecrets resolves every secret and private setting that the guest is given. That
// also keeps them out of any line of its logs that the step goes on to report.
func (s *step) checkSecrets(ctx context.Context, spec machine.Spec) error {
	system := systemOf(spec)
	places := system.otherSecrets
	for _, login := range system.logins {
		places = append(places, login.password)
	}
	var errs []error
	for _, place := range places {
		_, err := s.account(ctx, spec, machine.Login{Password: place})
		errs = append(errs, err)
	}
	private, err := s.private(ctx, spec)
	errs = append(errs, err)
	for _, document := range []machine.Document{private.MinionConfig, private.Grains, private.ScriptEnv} {
		_, err := s.fill(ctx, document)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (s *step) conceal(secrets ...string) {
	for _, secret := range secrets {
		if len(secret) >= shortestScrubbed && !slices.Contains(s.secrets, secret) {
			s.secrets = append(s.secrets, secret)
		}
	}
	// Longest first, or a secret that begins with another would keep its tail.
	slices.SortFunc(s.secrets, func(a, b string) int { return len(b) - len(a) })
}

func (s *step) scrub(text string) string {
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, "********")
	}
	return text
}

func (s *step) warnf(format string, args ...any) {
	if warning := s.scrub(fmt.Sprintf(format, args...)); !slices.Contains(s.warnings, warning) {
		s.warnings = append(s.warnings, warning)
	}
}
