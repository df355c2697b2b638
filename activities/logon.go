package activities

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
	mostRefusals  = 8
	lockoutWindow = 10 * time.Minute
)

// logOn runs work over one logon, unless it is too soon after a refused one.
// Several user names are tried in turn, and count as one refusal.
func (t *target) logOn(ctx context.Context, route Route, work func(guest.Operations) error) error {
	login := t.login()
	names := strings.Join(login.usernames, " or ")
	if wait := t.pace(names, t.refusals()); wait != nil {
		return wait
	}
	// Once one has worked, the others would only be refused again.
	usernames := login.usernames
	if known := t.marker().User; slices.Contains(usernames, known) {
		usernames = []string{known}
		names = known
	}
	for _, t.username = range usernames {
		err := t.logOnAs(ctx, route, machine.Login{Username: t.username, Password: login.password}, work)
		if !errors.Is(err, transport.ErrLogonRefused) {
			return err
		}
	}
	return fmt.Errorf("%w of %s at %s, over %s", transport.ErrLogonRefused, names, route.Address, route.Transport)
}

func (t *target) logOnAs(ctx context.Context, route Route, login machine.Login, work func(guest.Operations) error) (err error) {
	account, err := t.account(ctx, login)
	if err != nil {
		return err
	}
	if gate := t.domainAccounts.of(login.Username); gate != nil {
		if wait := gate.enter(t, login); wait != nil {
			return wait
		}
		defer func() { gate.leave(t, err) }()
	}
	connection, err := t.Adapters.OpenGuest(ctx, t.Spec, t.VM, route, account)
	if err != nil {
		return err
	}
	defer connection.Close()
	// No work succeeds while the guest is still setting itself up, when cloud-init may
	// yet replace the key.
	if err = work(connection); err == nil {
		t.hostKey = connection.HostKey()
	}
	return t.scrubQuoted(err)
}

// checkLogin finds an unusable key file or a missing agent before there is a VM.
// Preparing a connection sends nothing.
func (s *step) checkLogin(ctx context.Context, spec machine.Spec) error {
	system := systemOf(spec)
	if system.transport != machine.SSHTransport {
		return nil
	}
	account, err := s.account(ctx, spec, machine.Login{Username: system.logins[0].usernames[0], Password: system.logins[0].password})
	if err != nil {
		return err
	}
	connection, err := s.Adapters.OpenGuest(ctx, spec, machine.VM{}, Route{Transport: system.transport, Address: spec.Name}, account)
	if err == nil {
		connection.Close()
	}
	return err
}

func (t *target) login() login { return t.system().logins[t.loginIndex()] }

// loginIndex picks the first login until the guest restarts into its domain, and
// the second from then on. The marker can be one step off that moment, so each
// refusal gives the other a turn, and the one that works is kept.
func (t *target) loginIndex() int {
	turn := t.refusals().Count
	if t.marker().SecondLogin {
		turn++
	}
	return turn % len(t.system().logins)
}

func (t *target) refusals() machine.Refusals {
	if recorded := t.marker().Refusals; !t.progress.Unrecorded.Last.After(recorded.Last) {
		return recorded
	}
	return t.progress.Unrecorded
}

// pace returns a Wait while another logon would risk a lockout.
func (t *target) pace(username string, refusals machine.Refusals) *machine.Wait {
	pause := t.system().pauseAfter(refusals.Count, t.policy.LogonInterval)
	next := refusals.Last.Add(pause)
	if refusals.Count == 0 || !time.Now().Before(next) {
		return nil
	}
	return t.loginFailure("the guest refused %d logons in a row", refusals.Count).
		Waiting(fmt.Sprintf("%s to pass since the last refused logon of %s, so that the account is not locked out", pause, username))
}

// pauseAfter doubles with each of the quick logons, up to interval.
func (s system) pauseAfter(refusals int, interval time.Duration) time.Duration {
	if s.locksOut && refusals >= mostRefusals {
		return lockoutWindow
	}
	return interval >> max(s.quickLogons+1-max(refusals, 1), 0)
}

// noteRefusal records a refused logon on the VM, where later runs see it too.
// Logons also fail while Windows is setting itself up, so one is not final.
func (t *target) noteRefusal(ctx context.Context, refusal error) error {
	t.progress.Refusals++
	now := time.Now()
	t.progress.Unrecorded = oneMore(t.refusals(), now)
	// If the VM cannot be written to just now, this step still paces itself.
	_ = t.mark(ctx, func(m *machine.Marker) {
		m.Refusals = machine.Refusals{Count: max(oneMore(m.Refusals, now).Count, t.progress.Unrecorded.Count), Last: now}
	})
	if t.Existing != nil {
		return t.loginFailure("%v", refusal)
	}
	failure := t.loginFailure("%v, %d times", refusal, t.progress.Refusals)
	if t.progress.Refusals >= t.policy.LogonAttempts+t.system().quickLogons {
		return failure
	}
	return failure.Waiting("the guest to take the logon, which it refused")
}

func oneMore(refusals machine.Refusals, now time.Time) machine.Refusals {
	if now.Sub(refusals.Last) >= lockoutWindow {
		refusals.Count = 0
	}
	return machine.Refusals{Count: refusals.Count + 1, Last: now}
}

func (t *target) loginFailure(format string, args ...any) *machine.Failure {
	return machine.Fail(machine.GuestLoginFailed, format, args...).WithRemedy("%s", t.system().loginRemedy)
}

// accountGates paces domain accounts, whose refusals add up over all machines.
type accountGates struct {
	gates sync.Map
}

// of returns nil for a local account.
func (g *accountGates) of(username string) *accountGate {
	if !strings.ContainsAny(strings.TrimPrefix(username, `.\`), `\@`) {
		return nil
	}
	gate, _ := g.gates.LoadOrStore(strings.ToLower(username), &accountGate{})
	return gate.(*accountGate)
}

// accountGate lets one machine at a time try an account until it has worked.
type accountGate struct {
	mu       sync.Mutex
	proven   bool
	trying   *target
	refusals machine.Refusals
}

func (g *accountGate) enter(t *target, login machine.Login) *machine.Wait {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.proven {
		return nil
	}
	if g.trying != nil {
		return t.loginFailure("no guest has taken the logon of %s", login.Username).
			Waiting("another machine to try the account " + login.Username + " first")
	}
	if wait := t.pace(login.Username, g.refusals); wait != nil {
		return wait
	}
	g.trying = t
	return nil
}

func (g *accountGate) leave(t *target, outcome error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.trying == t {
		g.trying = nil
	}
	switch {
	case errors.Is(outcome, transport.ErrLogonRefused):
		g.proven = false
		g.refusals = oneMore(g.refusals, time.Now())
	case reachedGuest(outcome):
		g.proven = true
		g.refusals = machine.Refusals{}
	}
}
