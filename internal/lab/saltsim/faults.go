package saltsim

import (
	"context"
	"net/http"
)

// Fault is a lasting failure of salt-api, and of the commands that need the master. It
// does not affect minions.
type Fault string

// The faults.
const (
	Healthy Fault = ""
	// Outage closes each connection without an answer.
	Outage Fault = "outage"
	// Hang simulates a running salt-api in front of a dead master. Requests wait until
	// their client gives up or the fault changes.
	Hang Fault = "hang"
)

type faults struct {
	current Fault
	// changed is closed when current changes.
	changed chan struct{}
	drops   map[string]int
	hooks   map[string][]func()

	refuseEvents bool
	// These two are by minion id.
	failStates, holdJobs map[string]bool
}

func newFaults() faults {
	return faults{
		changed: make(chan struct{}), drops: map[string]int{}, hooks: map[string][]func(){},
		failStates: map[string]bool{}, holdJobs: map[string]bool{},
	}
}

// SetFault starts a fault, or ends one with Healthy.
func (m *Master) SetFault(fault Fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.faults.changed)
	m.faults.current = fault
	m.faults.changed = make(chan struct{})
}

// DropReply makes the next call of a function, such as "key.accept_dict", take
// effect and then lose its connection.
func (m *Master) DropReply(function string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults.drops[function]++
}

// Before runs hook once, when the next call of a function has arrived and has not yet
// taken effect. The hook may call the master, to simulate a race.
func (m *Master) Before(function string, hook func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults.hooks[function] = append(m.faults.hooks[function], hook)
}

// isUp blocks while the fault is Hang, and then reports whether the master is healthy.
func (m *Master) isUp(ctx context.Context) bool {
	for {
		m.mu.Lock()
		fault := m.faults.current
		changed := m.faults.changed
		m.mu.Unlock()
		if fault != Hang {
			return fault == Healthy
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (m *Master) runHooks(function string) {
	m.mu.Lock()
	hooks := m.faults.hooks[function]
	delete(m.faults.hooks, function)
	m.mu.Unlock()
	for _, hook := range hooks {
		hook()
	}
}

func (m *Master) dropIfAsked(function string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.faults.drops[function] > 0 {
		m.faults.drops[function]--
		panic(http.ErrAbortHandler)
	}
}
