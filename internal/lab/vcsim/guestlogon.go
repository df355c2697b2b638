package vcsim

import (
	"slices"
	"strings"
	"time"

	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/sim"
)

// The baseline lockout policy of Windows since October 2022.
const (
	lockoutThreshold = 10
	lockoutPeriod    = 10 * time.Minute
)

// tools is what VMware Tools keeps for guest operations.
type tools struct {
	missing   bool
	accounts  map[string]*account
	temporary map[string]*temporaryFile
	processes []*process
}

type account struct {
	failures    []time.Time
	lockedUntil time.Time
}

// logon is an authenticated guest operation. Each operation logs on separately.
type logon struct {
	*vm
	host sim.WindowsHost
	user string
}

// The privileges of guest operations. All but the first change a guest.
const (
	queryGuest   = "VirtualMachine.GuestOperations.Query"
	modifyGuest  = "VirtualMachine.GuestOperations.Modify"
	executeGuest = "VirtualMachine.GuestOperations.Execute"
)

func guestUnavailable() *fault {
	return newFault(&types.GuestOperationsUnavailable{}, "The guest operations agent could not be contacted.")
}

func (v *VCenter) logOn(id ref, auth types.BaseGuestAuthentication, privilege string) (logon, *fault) {
	m, failure := v.findVM(id)
	if failure == nil && privilege != queryGuest {
		m, failure = v.vmToChange(id, "a guest operation")
	}
	if failure == nil {
		failure = v.require(id, privilege)
	}
	if failure != nil {
		return logon{}, failure
	}
	v.refreshGuest(m)
	host, runsPrograms := m.guest.(sim.WindowsHost)
	if watched, ok := m.guest.(interface{ Host() sim.WindowsHost }); ok {
		host = watched.Host()
	}
	credentials, named := auth.(*types.NamePasswordAuthentication)
	switch {
	case !m.running:
		return logon{}, m.wrongPowerState()
	case !m.toolsRunning() || !runsPrograms:
		return logon{}, guestUnavailable()
	case !named || credentials.InteractiveSession || !v.checkPassword(m, host, credentials): // an interactive session needs a user at the console
		v.counters.FailedGuestLogons++
		return logon{}, newFault(&types.InvalidGuestLogin{}, "Failed to authenticate with the guest operating system using the supplied credentials.")
	}
	v.counters.GuestLogons++
	_, user := splitAccount(credentials.Username)
	return logon{m, host, user}, nil
}

func splitAccount(name string) (domain, user string) {
	if domain, user, qualified := strings.Cut(name, `\`); qualified {
		return domain, user
	}
	return "", name
}

func (v *VCenter) checkPassword(m *vm, host sim.WindowsHost, given *types.NamePasswordAuthentication) bool {
	domain, user := splitAccount(given.Username)
	password, known := host.Password(domain, user)
	name, _, _ := strings.Cut(strings.ToLower(user), "@")
	if m.tools.accounts == nil {
		m.tools.accounts = map[string]*account{}
	}
	if m.tools.accounts[name] == nil {
		m.tools.accounts[name] = &account{}
	}
	a := m.tools.accounts[name]
	now := time.Now()
	if now.Before(a.lockedUntil) {
		return false
	}
	if known && password == given.Password {
		return true
	}
	a.failures = slices.DeleteFunc(append(a.failures, now), func(at time.Time) bool { return now.Sub(at) >= lockoutPeriod })
	if len(a.failures) >= lockoutThreshold {
		*a = account{lockedUntil: now.Add(lockoutPeriod)}
		v.config.Violations.Addf("the account %s on %s is locked out after %d failed logons", name, m.name, lockoutThreshold)
	}
	return false
}

func (v *VCenter) validateCredentials(r *types.ValidateCredentialsInGuest) (any, *fault) {
	_, failure := v.logOn(r.Vm, r.Auth, queryGuest)
	return nil, failure
}
