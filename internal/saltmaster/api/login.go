package api

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"time"

	"example.com/muster/machine"
)

// refusalTTL is how long a refused password is not sent again, so that a
// fleet with a wrong one does not get the account locked.
const refusalTTL = 10 * time.Second

// login is one attempt to log in. Its other fields are set once done is closed.
type login struct {
	done  chan struct{}
	token string
	perms json.RawMessage
	err   error
	// refused is the last password that the master turned down, if any.
	refused refusal
}

type refusal struct {
	passwordHash [sha256.Size]byte
	until        time.Time
}

func (l *login) failed() bool {
	select {
	case <-l.done:
		return l.err != nil
	default:
		return false
	}
}

// maxLogins bounds the logins for one call that the ACL seems to permit. A token
// can die as soon as it is issued, as when salt-api restarts twice in a row.
const maxLogins = 4

// lists reports whether the login's own permissions seem to cover cmd.
func (l *login) lists(cmd command) bool {
	if cmd.Client == "wheel" {
		return parseACL(l.perms).mayAllowWheel(cmd.Function)
	}
	return bytes.Contains(l.perms, []byte(cmd.Function))
}

// session returns a successful login other than stale. Callers that need a new
// one at the same time share it, and its failure too.
func (r *route) session(ctx context.Context, stale *login) (*login, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r.mu.Lock()
	current := r.login
	if current == nil || current == stale || current.failed() {
		next := &login{done: make(chan struct{})}
		if current != nil {
			next.refused = current.refused
		}
		r.login = next
		current = next
		go func() {
			defer close(next.done)
			// Others may be waiting, so it outlives the caller that began it.
			next.err = r.logIn(context.WithoutCancel(ctx), next)
		}()
	}
	r.mu.Unlock()

	select {
	case <-current.done:
		return current, current.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *route) logIn(ctx context.Context, l *login) error {
	password, err := r.password(ctx)
	if err != nil {
		return err
	}
	if err := r.rotation.Hold(password); err != nil {
		return err
	}
	return r.rotation.Judge(r.master.Login.Password, password, r.logInWith(ctx, l, password))
}

func (r *route) logInWith(ctx context.Context, l *login, password string) error {
	hash := sha256.Sum256([]byte(password))
	if hash == l.refused.passwordHash && time.Now().Before(l.refused.until) {
		return r.loginRefused()
	}
	credentials := map[string]string{"username": r.master.Login.Username, "password": password, "eauth": r.master.EAuth}
	answer, err := r.post(ctx, "login", "/login", "", credentials, nil)
	switch {
	case err != nil:
		return err
	case answer.status == http.StatusUnauthorized:
		l.refused = refusal{hash, time.Now().Add(refusalTTL)}
		return r.loginRefused()
	case answer.status != http.StatusOK:
		// The page is not quoted, as it might repeat the request.
		return r.statusError(answer, "the login", "")
	}
	var result struct {
		Token string          `json:"token"`
		Perms json.RawMessage `json:"perms"`
	}
	if err := r.decode(answer, "the login", &result); err != nil {
		return err
	}
	if result.Token == "" {
		return r.notSaltAPI("answered the login without a token")
	}
	l.token = result.Token
	l.perms = result.Perms
	return nil
}

func (r *route) password(ctx context.Context) (string, error) {
	if r.master.Login.Password.IsZero() {
		return "", machine.Fail(machine.SecretMissing, "no password is set for %s at %s", r.master.Login.Username, r.master.URL).
			WithRemedy("Set password under `muster: masters:`.")
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	defer context.AfterFunc(r.open, cancel)()
	return r.secrets.Resolve(ctx, r.master.Login.Password)
}
