package vcsim

import (
	"strings"
	"time"

	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/sim"
)

// tools is what VMware Tools keeps for guest operations.
type tools struct {
	missing   bool
	lockout   sim.Lockout
	temporary map[string]*temporaryFile
	processes []*process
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
	linux, isLinux := m.guest.(sim.PasswordChecker)
	accepted := func() bool {
		if isLinux {
			return linux.AcceptsPassword(credentials.Username, credentials.Password)
		}
		return v.checkPassword(m, host, credentials)
	}
	// Of a Linux guest's operations, only reading a file is modelled.
	modelled := runsPrograms || isLinux && privilege == queryGuest
	switch {
	case !m.running:
		return logon{}, m.wrongPowerState()
	case !m.toolsRunning() || !modelled:
		return logon{}, guestUnavailable()
	case !named || credentials.InteractiveSession || !accepted(): // an interactive session needs a user at the console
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
	name := sim.AccountKey(user)
	accepted, nowLocked := m.tools.lockout.Attempt(name, known && password == given.Password, time.Now())
	if nowLocked {
		v.config.Violations.Addf("the account %s on %s is locked out after %d failed logons", name, m.name, sim.LockoutThreshold)
	}
	return accepted
}

func (v *VCenter) validateCredentials(r *types.ValidateCredentialsInGuest) (any, *fault) {
	_, failure := v.logOn(r.Vm, r.Auth, queryGuest)
	return nil, failure
}
