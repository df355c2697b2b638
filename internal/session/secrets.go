package session

import (
	"context"
	"errors"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/redact"
	"example.com/muster/internal/saltyaml"
	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// Config gives the settings that workflow history must not hold.
type Config interface {
	// Private returns the private settings that spec's run began with, or a
	// machine.PlanChanged failure if the files no longer have them.
	Private(ctx context.Context, spec machine.Spec) (machine.Private, error)
	// GuestSecret returns one of spec's secrets. It fails in the same way for one that
	// the files now give to another gateway or domain.
	GuestSecret(ctx context.Context, spec machine.Spec, ref machine.SecretRef) (string, error)
}

// Secrets resolves references, anew at each call.
type Secrets interface {
	// Fill returns the document with its secrets back in place, and the secrets.
	Fill(ctx context.Context, document machine.Document) (yaml string, secrets []string, err error)
}

func (g *Guests) resolveAccount(ctx context.Context, s *step.Step, spec machine.Spec, login machine.Login) (guest.Account, error) {
	if login.Password.IsZero() {
		return guest.Account{Username: login.Username}, nil
	}
	password, err := g.Config.GuestSecret(ctx, spec, login.Password)
	s.AddSecrets(password)
	return guest.Account{Username: login.Username, Password: password}, err
}

// FillSecrets returns document with its secrets in place, and has the step scrub them
// from then on.
func (g *Guests) FillSecrets(ctx context.Context, s *step.Step, document machine.Document) (string, error) {
	text, secrets, err := g.Secrets.Fill(ctx, document)
	s.AddSecrets(secrets...)
	return text, err
}

// Variables reads a flat mapping, with each value as it was typed.
func (g *Guests) Variables(ctx context.Context, s *step.Step, document machine.Document) (map[string]string, error) {
	text, err := g.FillSecrets(ctx, s, document)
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

// CheckSecrets resolves every secret and private setting that the guest is given. That
// also keeps them out of any line of its logs that the step goes on to report.
func (g *Guests) CheckSecrets(ctx context.Context, s *step.Step, spec machine.Spec) error {
	system := SystemOf(spec)
	refs := system.OtherSecrets
	for _, login := range system.Logins {
		refs = append(refs, login.Password)
	}
	var errs []error
	for _, ref := range refs {
		_, err := g.resolveAccount(ctx, s, spec, machine.Login{Password: ref})
		errs = append(errs, err)
	}
	private, err := g.PrivateSettings(ctx, s, spec)
	errs = append(errs, err)
	for _, document := range []machine.Document{private.MinionConfig, private.Grains, private.ScriptEnv} {
		_, err := g.FillSecrets(ctx, s, document)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// PrivateSettings returns spec's private settings, and from then on keeps them out of the
// guest's output that the step quotes.
func (g *Guests) PrivateSettings(ctx context.Context, s *step.Step, spec machine.Spec) (machine.Private, error) {
	private, err := g.Config.Private(ctx, spec)
	if err == nil && s.Private == nil {
		s.Private = redact.For(private)
	}
	return private, err
}
