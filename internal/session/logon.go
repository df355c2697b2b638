package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// Windows locks an account at the tenth refused logon, and forgets the count
// after ten minutes without one. Two are left for a person, or a lost record.
const (
	maxRefusals   = 8
	lockoutWindow = 10 * time.Minute
)

// logOn runs work over one logon, unless it is too soon after a refused one.
// Several user names are tried in turn, and count as one refusal.
func (s *Session) logOn(ctx context.Context, route Route, work func(guest.Operations) error) error {
	login := s.login()
	names := strings.Join(login.Usernames, " or ")
	if wait := s.throttle(names, s.refusals()); wait != nil {
		return wait
	}
	// Once one has worked, the others would only be refused again.
	usernames := login.Usernames
	if known := s.Marker().User; slices.Contains(usernames, known) {
		usernames = []string{known}
		names = known
	}
	for _, s.username = range usernames {
		err := s.logOnAs(ctx, route, machine.Login{Username: s.username, Password: login.Password}, work)
		if !errors.Is(err, transport.ErrLogonRefused) {
			return err
		}
	}
	return fmt.Errorf("%w of %s at %s, over %s", transport.ErrLogonRefused, names, route.Address, route.Transport)
}

func (s *Session) logOnAs(ctx context.Context, route Route, login machine.Login, work func(guest.Operations) error) (err error) {
	account, err := s.Account(ctx, login)
	if err != nil {
		return err
	}
	if limiter := s.guests.domainAccounts.of(login.Username); limiter != nil {
		if wait := limiter.acquire(s, login); wait != nil {
			return wait
		}
		defer func() { limiter.release(s, err) }()
	}
	connection, err := s.guests.Connector.OpenGuest(ctx, s.Spec, s.VM, route, account)
	if err != nil {
		return err
	}
	defer connection.Close()
	// No work succeeds while the guest is still setting itself up, when cloud-init may
	// yet replace the key.
	if err = work(connection); err == nil {
		s.hostKey = connection.HostKey()
	}
	return s.ScrubQuotedLog(err)
}

func (s *Session) login() machine.GuestLogin { return s.System().Logins[s.loginIndex()] }

// loginIndex picks the first login until the guest restarts into its domain, and the
// second from then on. The marker can be one step behind or ahead of that moment, so
// each refusal switches to the other login, and the one that works is kept.
func (s *Session) loginIndex() int {
	switches := s.refusals().Count
	if s.Marker().SecondLogin {
		switches++
	}
	return switches % len(s.System().Logins)
}

func (s *Session) refusals() machine.Refusals {
	if recorded := s.Marker().Refusals; !s.Progress.Unrecorded.Last.After(recorded.Last) {
		return recorded
	}
	return s.Progress.Unrecorded
}

// throttle returns a Wait while another logon would risk a lockout.
func (s *Session) throttle(username string, refusals machine.Refusals) *machine.Wait {
	pause := s.System().pauseAfter(refusals.Count, s.Policy.LogonInterval)
	next := refusals.Last.Add(pause)
	if refusals.Count == 0 || !time.Now().Before(next) {
		return nil
	}
	return s.loginFailure("the guest refused %d logons in a row", refusals.Count).
		Waiting(fmt.Sprintf("%s to pass since the last refused logon of %s, so that the account is not locked out", pause, username))
}

// pauseAfter doubles with each of the quick logons, up to interval.
func (s System) pauseAfter(refusals int, interval time.Duration) time.Duration {
	if s.LocksOut && refusals >= maxRefusals {
		return lockoutWindow
	}
	return interval >> max(s.QuickLogons+1-max(refusals, 1), 0)
}

// RecordRefusal records a refused logon on the VM, where later runs see it too.
// Logons also fail while Windows is setting itself up, so one is not final.
func (s *Session) RecordRefusal(ctx context.Context, refusal error) error {
	s.Progress.Refusals++
	now := time.Now()
	s.Progress.Unrecorded = addRefusal(s.refusals(), now)
	// If the VM cannot be written to just now, this step still paces itself.
	_ = s.Mark(ctx, func(m *machine.Marker) {
		m.Refusals = machine.Refusals{Count: max(addRefusal(m.Refusals, now).Count, s.Progress.Unrecorded.Count), Last: now}
	})
	if s.Existing != nil {
		return s.loginFailure("%v", refusal)
	}
	failure := s.loginFailure("%v, %d times", refusal, s.Progress.Refusals)
	if s.Progress.Refusals >= s.Policy.LogonAttempts+s.System().QuickLogons {
		return failure
	}
	return failure.Waiting("the guest to take the logon, which it refused")
}

func addRefusal(refusals machine.Refusals, now time.Time) machine.Refusals {
	if now.Sub(refusals.Last) >= lockoutWindow {
		refusals.Count = 0
	}
	return machine.Refusals{Count: refusals.Count + 1, Last: now}
}

func (s *Session) loginFailure(format string, args ...any) *machine.Failure {
	return machine.Fail(machine.GuestLoginFailed, format, args...).WithRemedy("%s", s.System().LoginRemedy)
}

// accountLimiters paces domain accounts, whose refusals add up over all machines.
type accountLimiters struct {
	byName sync.Map
}

// of returns nil for a local account.
func (g *accountLimiters) of(username string) *accountLimiter {
	if !strings.ContainsAny(strings.TrimPrefix(username, `.\`), `\@`) {
		return nil
	}
	limiter, _ := g.byName.LoadOrStore(strings.ToLower(username), &accountLimiter{})
	return limiter.(*accountLimiter)
}

// accountLimiter lets one machine at a time try an account until it has worked.
type accountLimiter struct {
	mu       sync.Mutex
	proven   bool
	trying   *Session
	refusals machine.Refusals
}

func (g *accountLimiter) acquire(t *Session, login machine.Login) *machine.Wait {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.proven {
		return nil
	}
	if g.trying != nil {
		return t.loginFailure("no guest has taken the logon of %s", login.Username).
			Waiting("another machine to try the account " + login.Username + " first")
	}
	if wait := t.throttle(login.Username, g.refusals); wait != nil {
		return wait
	}
	g.trying = t
	return nil
}

func (g *accountLimiter) release(t *Session, outcome error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.trying == t {
		g.trying = nil
	}
	switch {
	case errors.Is(outcome, transport.ErrLogonRefused):
		g.proven = false
		g.refusals = addRefusal(g.refusals, time.Now())
	case reachedGuest(outcome):
		g.proven = true
		g.refusals = machine.Refusals{}
	}
}
