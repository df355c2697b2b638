package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"example.com/muster/internal/chat/httpapi"
	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/secrets"
	"example.com/muster/machine"
)

const (
	// rereadInterval is how soon a secret that was replaced takes effect.
	rereadInterval = 10 * time.Second
	lookupTimeout  = 10 * time.Second
	// shortestToken keeps the API's tokens too long to guess.
	shortestToken = 16
)

// keyring reads the gateway's secrets in the background, so that no request waits
// for a secret store, and no unauthenticated request can cause a call to one.
type keyring struct {
	folder   *cloudconfig.ChatFolder
	slack    cloudconfig.Slack
	resolver *secrets.Resolver
	log      *slog.Logger

	mu sync.Mutex
	// values are by SecretRef.String.
	values map[string]string
	// missing says why a secret has no value.
	missing error
}

func newKeyring(folder *cloudconfig.ChatFolder, slack cloudconfig.Slack, log *slog.Logger) *keyring {
	return &keyring{folder: folder, slack: slack, resolver: &secrets.Resolver{Grace: 2 * rereadInterval}, log: log}
}

func (k *keyring) close() { k.resolver.Close() }

// open reads the secrets for the first time. It fails only for a secret that waiting would not
// bring.
func (k *keyring) open(ctx context.Context) error {
	err := k.reread(ctx)
	if failure, final := errors.AsType[*machine.Failure](err); final {
		return errors.New(failure.Message + "\n" + failure.Remedy)
	}
	if err != nil {
		k.log.Warn("waiting for a secret", "error", err)
	}
	return nil
}

func (k *keyring) keepFresh(ctx context.Context) {
	ticker := time.NewTicker(rereadInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if err := k.reread(ctx); err != nil && ctx.Err() == nil {
				k.log.Warn("a secret cannot be read", "error", err)
			}
		}
	}
}

// reread reads every secret again. It keeps the old value through an outage of the store, and
// drops one that has been removed.
func (k *keyring) reread(ctx context.Context) error {
	settings, err := k.folder.Load()
	if err != nil {
		return err
	}
	k.mu.Lock()
	before := maps.Clone(k.values)
	k.mu.Unlock()
	values := map[string]string{}
	var problems, missing []error
	read := func(ref machine.SecretRef, shortest int) {
		if ref.IsZero() {
			return
		}
		value, err := k.lookUp(ctx, ref, shortest)
		if err != nil && machine.CodeOf(err) == "" {
			value = before[ref.String()]
		}
		values[ref.String()] = value
		problems = append(problems, err)
		if value == "" {
			missing = append(missing, errors.New(ref.String()+" cannot be read; the log says why"))
		}
	}
	for _, ref := range []machine.SecretRef{k.slack.BotToken, k.slack.AppToken, k.slack.SigningSecret} {
		read(ref, 1)
	}
	// The adapter keeps the API address that it started with, and new tokens may be
	// meant for the new address.
	if now, err := k.folder.Load(); err != nil || now.Slack.APIURL != k.slack.APIURL {
		for ref := range values {
			values[ref] = before[ref]
		}
		problems = append(problems, cmp.Or(err, errors.New("muster.chat.slack.api_url has changed, so Slack's secrets are read again only after a restart")))
	}
	for _, bot := range settings.Bots {
		read(bot.Token, shortestToken)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.values = values
	k.missing = errors.Join(missing...)
	return errors.Join(problems...)
}

func (k *keyring) lookUp(ctx context.Context, ref machine.SecretRef, shortest int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	value, err := k.resolver.Resolve(ctx, ref)
	if err == nil && len(value) < shortest {
		return "", machine.Fail(machine.BadInput, "%s is shorter than %d characters", ref, shortest).WithRemedy("Make one with `openssl rand -hex 32`.")
	}
	return value, err
}

// secret returns a function that gives ref's present value, or "" while there is none.
func (k *keyring) secret(ref machine.SecretRef) func() string {
	return func() string {
		k.mu.Lock()
		defer k.mu.Unlock()
		return k.values[ref.String()]
	}
}

// bots returns the HTTP API's bots, or none while the configuration cannot be read.
func (k *keyring) bots() (bots []httpapi.Bot) {
	settings, err := k.folder.Load()
	if err != nil {
		return nil
	}
	for _, bot := range settings.Bots {
		bots = append(bots, httpapi.Bot{Name: bot.Name, Token: k.secret(bot.Token)(), Users: bot.Users})
	}
	return bots
}

func (k *keyring) ready() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.missing
}
