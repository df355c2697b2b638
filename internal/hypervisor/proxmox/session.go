package proxmox

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"example.com/muster/internal/secrets/rotation"
	"example.com/muster/machine"
)

const (
	loginPath = "/access/ticket"
	// ticketRenewal is half a ticket's life.
	ticketRenewal = time.Hour
	// tokenRenewal is how soon a rotated token is noticed while the old one works.
	tokenRenewal = time.Minute
)

// credentials are the headers that authenticate a request.
type credentials struct {
	header  http.Header
	renewAt time.Time
}

type credentialsKey struct{}

func sign(request *http.Request) error {
	if creds, ok := request.Context().Value(credentialsKey{}).(*credentials); ok {
		for name := range creds.header {
			request.Header.Set(name, creds.header.Get(name))
		}
	}
	return nil
}

// session lets one caller at a time log in.
type session struct {
	// lock is a mutex whose wait a context can cancel. It guards current and failure.
	lock    chan struct{}
	logins  atomic.Int64
	current *credentials
	failure error

	rotation rotation.Watch
}

// credentials returns the session's, renewed if they are old or were rejected.
func (c *Client) credentials(ctx context.Context, rejected *credentials) (*credentials, error) {
	s := &c.session
	loginsBefore := s.logins.Load()
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.current != nil && s.current != rejected && time.Now().Before(s.current.renewAt) {
		return s.current, nil
	}
	// Those who queued behind a failed login share its outcome, so that a fleet
	// does not lock the account out.
	if s.failure != nil && s.logins.Load() != loginsBefore {
		return nil, s.failure
	}
	obtain := c.logIn
	if !c.endpoint.Token.IsZero() {
		obtain = c.readToken
	}
	creds, err := obtain(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	s.current = creds
	s.failure = err
	s.logins.Add(1)
	return creds, err
}

func (c *Client) logIn(ctx context.Context) (*credentials, error) {
	login := c.endpoint.Login
	if login.Password.IsZero() {
		return nil, machine.Fail(machine.SecretMissing, "there is neither a password nor a token for %s", login.Username).
			WithRemedy("Set `password` or `token` in the provider.")
	}
	password, err := c.secrets.Resolve(ctx, login.Password)
	if err != nil {
		return nil, err
	}
	if err := c.session.rotation.Hold(password); err != nil {
		return nil, err
	}
	var reply struct {
		Ticket  string `json:"ticket"`
		CSRF    string `json:"CSRFPreventionToken"`
		NeedTFA scalar `json:"NeedTFA"`
	}
	err = c.send(ctx, http.MethodPost, loginPath, params{"username": login.Username, "password": password}, &reply)
	if err := c.session.rotation.Judge(login.Password, password, err); err != nil {
		return nil, err
	}
	if reply.NeedTFA.truthy() || reply.Ticket == "" {
		return nil, machine.Fail(machine.HypervisorLoginFailed, "Proxmox gave %s no full ticket, as happens when a second factor is needed", login.Username).
			WithRemedy("Make an API token for the account and set `token` in the provider.")
	}
	header := http.Header{}
	header.Set("Cookie", "PVEAuthCookie="+reply.Ticket)
	header.Set("CSRFPreventionToken", reply.CSRF)
	return &credentials{header, time.Now().Add(ticketRenewal)}, nil
}

func (c *Client) readToken(ctx context.Context) (*credentials, error) {
	token, err := c.secrets.Resolve(ctx, c.endpoint.Token)
	if err != nil {
		return nil, err
	}
	token = strings.TrimSpace(token)
	name, secret, _ := strings.Cut(token, "=")
	if name == "" || secret == "" || strings.ContainsFunc(token, unicode.IsControl) {
		return nil, machine.Fail(machine.HypervisorLoginFailed, "the token at %s is not of the form name=secret", c.endpoint.Token).
			WithRemedy("Set `token` to the token's name, an equals sign and its secret.")
	}
	// Proxmox shows a new token with its user in front, and people paste that.
	if !strings.Contains(name, "!") {
		token = c.endpoint.Login.Username + "!" + token
	}
	return &credentials{http.Header{"Authorization": {"PVEAPIToken=" + token}}, time.Now().Add(tokenRenewal)}, nil
}
