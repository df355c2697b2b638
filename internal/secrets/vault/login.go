package vault

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/vault/api"

	"example.com/muster/machine"
)

const (
	// doubtAfter is the age from which a bare 403 may be the token's fault: an older
	// Vault does not say "invalid token", and a role may have gained a policy.
	doubtAfter    = 30 * time.Second
	logOutTimeout = 2 * time.Second
	// refusalPause follows a refused login that counts towards no lockout.
	refusalPause = 5 * time.Second
	// By default Vault locks an AppRole, for every worker, at the fifth refusal, and
	// forgets the count only after 15 minutes without one. lockoutMemory outlasts that.
	lockoutMemory = 16 * time.Minute
	// lockoutRound has all workers try at the same time by the clock. Each at its own
	// pace, they would never leave Vault those 15 minutes.
	lockoutRound = 20 * time.Minute
)

// login is one token.
type login struct {
	token string
	// trustedUntil is when, in Unix seconds, a bare 403 begins to cast doubt on it.
	trustedUntil atomic.Int64
	// doubted asks the next read to try for another token.
	doubted atomic.Bool
	// renewal is nil for a token that is not renewed. The session guards it.
	renewal *time.Timer
}

func (l *login) trust() {
	l.trustedUntil.Store(time.Now().Add(doubtAfter).Unix())
	l.doubted.Store(false)
}

// session lets one caller at a time log in.
type session struct {
	mu      sync.Mutex
	current *login
	closed  bool
	// failure is that of the last login, with the credential that has this digest.
	// It stands until retryAt.
	failure error
	digest  [sha256.Size]byte
	retryAt time.Time
}

// currentLogin returns a login other than dead, which Vault has called invalid.
func (c *Client) currentLogin(ctx context.Context, dead *login) (*login, error) {
	s := &c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, machine.Fail(machine.VaultUnavailable, "the settings of %s have just changed", c).Retry()
	}
	if s.current == dead {
		s.drop()
	}
	// A token that is given may be replaced at any time, as an agent's is.
	if s.current != nil && c.settings.Auth.Method != machine.VaultToken {
		if s.current.doubted.Load() {
			c.replaceDoubted(ctx)
		}
		return s.current, nil
	}
	credential, err := c.credential(ctx)
	if err != nil {
		return nil, err
	}
	if s.current == nil || s.current.token != credential {
		s.drop()
		err = c.begin(ctx, credential)
	}
	return s.current, err
}

// replaceDoubted keeps the token unless another can be had: it may well be good, and
// outlive the secret id that it came from. The caller holds the session.
func (c *Client) replaceDoubted(ctx context.Context) {
	old := c.session.current
	if credential, err := c.credential(ctx); err != nil || c.begin(ctx, credential) != nil {
		old.trust()
		return
	}
	c.revoke(old)
}

// begin makes a new login the current one, unless it is too soon after a failed one.
// The caller holds the session.
func (c *Client) begin(ctx context.Context, credential string) error {
	s := &c.session
	digest := sha256.Sum256([]byte(credential))
	if s.failure != nil && digest == s.digest && time.Now().Before(s.retryAt) {
		return s.failure
	}
	began := time.Now()
	token, life, err := c.logIn(ctx, credential)
	s.failure = c.sortLogin(err, time.Since(began), credential)
	if s.failure != nil {
		s.digest = digest
		s.retryAt = c.nextTry(time.Now(), s.failure, isForbidden(err))
		return s.failure
	}
	s.drop()
	s.current = &login{token: token}
	s.current.trust()
	c.renewWithin(s.current, life)
	return nil
}

// nextTry says when a login that failed at now may be repeated with the same
// credential. A wrong secret id is a 400. A 403, as for a role that is already locked
// or a mount that is not there yet, does not count towards the lockout.
func (c *Client) nextTry(now time.Time, failure error, forbidden bool) time.Time {
	switch {
	case machine.CodeOf(failure) != machine.VaultLoginFailed:
		return now.Add(answerLife)
	case c.settings.Auth.Method != machine.VaultAppRole || forbidden:
		return now.Add(refusalPause)
	}
	return now.Add(lockoutMemory + lockoutRound).Truncate(lockoutRound)
}

// logIn returns a token, and how long it lives unless it is renewed. That is 0 for
// one that need not or cannot be.
func (c *Client) logIn(ctx context.Context, credential string) (token string, life time.Duration, err error) {
	defer c.note(ctx, "login").End(&err)
	auth := c.settings.Auth
	var answer *api.Secret
	switch auth.Method {
	case machine.VaultAppRole:
		answer, err = c.as("").Logical().WriteWithContext(ctx, "auth/"+auth.Mount+"/login", map[string]any{"role_id": auth.Role, "secret_id": credential})
	case machine.VaultKubernetes:
		answer, err = c.as("").Logical().WriteWithContext(ctx, "auth/"+auth.Mount+"/login", map[string]any{"role": auth.Role, "jwt": credential})
	default:
		answer, err = c.as(credential).Auth().Token().LookupSelfWithContext(ctx)
		if isForbidden(err) && !isInvalidToken(err) {
			return credential, 0, nil // a token without the default policy may not look at itself
		}
		return credential, renewableLife(answer), err
	}
	if err != nil {
		return "", 0, err
	}
	if answer == nil || answer.Auth == nil || answer.Auth.ClientToken == "" {
		return "", 0, &api.ResponseError{Errors: []string{"it gave no token; is " + auth.Mount + " a login's mount, with no second factor?"}}
	}
	return answer.Auth.ClientToken, renewableLife(answer), nil
}

func renewableLife(answer *api.Secret) time.Duration {
	renewable, err1 := answer.TokenIsRenewable()
	life, err2 := answer.TokenTTL()
	if !renewable || errors.Join(err1, err2) != nil {
		return 0
	}
	return life
}

// renewWithin keeps l alive, also while nothing is read. Once it cannot be, the next
// read is refused and logs in again. The caller holds the session.
func (c *Client) renewWithin(l *login, life time.Duration) {
	if life < time.Second {
		return
	}
	end := time.Now().Add(life)
	l.renewal = time.AfterFunc(life/2, func() {
		answer, err := c.as(l.token).Auth().Token().RenewSelfWithContext(context.Background(), 0)
		c.session.mu.Lock()
		defer c.session.mu.Unlock()
		switch {
		case c.session.current != l, isForbidden(err):
		case err != nil:
			c.renewWithin(l, time.Until(end))
		default:
			c.renewWithin(l, renewableLife(answer))
		}
	})
}

func (s *session) drop() {
	if s.current != nil && s.current.renewal != nil {
		s.current.renewal.Stop()
	}
	s.current = nil
}

func (c *Client) logOut() {
	s := &c.session
	s.mu.Lock()
	last := s.current
	s.closed = true
	s.drop()
	s.mu.Unlock()
	if last != nil && c.settings.Auth.Method != machine.VaultToken {
		c.revoke(last)
	}
}

func (c *Client) revoke(l *login) {
	ctx, cancel := context.WithTimeout(context.Background(), logOutTimeout)
	defer cancel()
	_ = c.as(l.token).Auth().Token().RevokeSelfWithContext(ctx, "") // otherwise it expires
}
