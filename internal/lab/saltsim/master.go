// Package saltsim simulates a Salt master. Minions use it as a sim.Master. Clients use it
// as an http.Handler that speaks salt-api's rest_cherrypy protocol, or through its key
// files and stand-ins for Salt's commands.
//
// It follows recordings of Salt 3006.27 and 3008.2, oddities included. A request for
// something that it does not model is answered with status 501.
//
// Start with [New] and [Master.Authenticate], the minions' side. [Master.ServeHTTP] is
// salt-api, and [Master.Commands] is salt, salt-key and salt-run.
package saltsim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/saltmaster"
)

// The releases that are modelled.
const (
	Release3006 = "3006"
	Release3008 = "3008"
)

// Releases lists the values of Config.Release.
func Releases() []string { return []string{Release3006, Release3008} }

// Config is the master's configuration.
type Config struct {
	Release string
	Users   []User
	// Clients is netapi_enable_clients. Nil enables local, local_async, wheel
	// and runner; an empty list, which is Salt's own default, enables none.
	Clients    []string
	AutoAccept bool
	// MinimumAuthVersion is minimum_auth_version. Minions below it are ignored; 0 allows
	// all.
	MinimumAuthVersion int
	// DownPingDelay is how long a call to a minion that is down takes.
	DownPingDelay time.Duration
	// States is what state.apply gives for each SLS name.
	States map[string]State
	// PKIDir, if set, holds the keys as files. ConfigDir, if set, is what each of
	// Salt's commands must be given with -c.
	PKIDir, ConfigDir string
	// Secrets are texts that no event and no command line may hold.
	Secrets []string
	// Violations may be nil.
	Violations *sim.Violations
}

// Master is the simulator. It is safe for concurrent use.
type Master struct {
	config    Config
	publicKey string

	mu          sync.Mutex
	keys        store
	everHadKey  map[string]bool
	subscribers map[string][]*sim.Minion
	sessions    map[string]*session
	jobs        map[string]*job
	started     []Job
	events      []Event
	lastJob     time.Time
	faults      faults
	logins      int
	keyChanges  int
	rotations   int
	requests    int

	commandStarts map[string]int
}

var _ sim.Master = (*Master)(nil)

// New returns a master that holds no minion key.
func New(config Config) (*Master, error) {
	if !slices.Contains(Releases(), config.Release) {
		return nil, fmt.Errorf("release %q of Salt is not modelled; use %s", config.Release, strings.Join(Releases(), " or "))
	}
	for _, user := range config.Users {
		if err := user.check(); err != nil {
			return nil, fmt.Errorf("salt-api user %q: %w", user.Name, err)
		}
	}
	if config.Clients == nil {
		config.Clients = []string{"local", "local_async", "wheel", "runner"}
	}
	if config.Violations == nil {
		config.Violations = new(sim.Violations)
	}
	m := &Master{
		config:        config,
		publicKey:     NewPublicKey(),
		keys:          memoryStore{},
		commandStarts: map[string]int{},
		everHadKey:    map[string]bool{},
		subscribers:   map[string][]*sim.Minion{},
		sessions:      map[string]*session{},
		jobs:          map[string]*job{},
		faults:        newFaults(),
	}
	if config.PKIDir != "" {
		var err error
		if m.keys, err = newFileStore(config.PKIDir, m.publicKey, config.Violations); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (m *Master) is3008() bool { return m.config.Release == Release3008 }

// PublicKey returns the master's own public key.
func (m *Master) PublicKey() string { return m.publicKey }

// Authenticate implements sim.Master.
func (m *Master) Authenticate(minion sim.Minion) sim.AuthResult {
	id := minion.ID
	presented := cleanKey(minion.PublicKey)
	if minion.AuthVersion < m.config.MinimumAuthVersion || id == "" || strings.ContainsAny(id, "/\\\x00") {
		return sim.Ignored
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.has(saltmaster.Rejected, id) {
		return sim.Rejected
	}
	if accepted, ok := m.keys.get(saltmaster.Accepted, id); ok {
		if cleanKey(accepted) != presented {
			return m.deny(id, presented)
		}
		return sim.Accepted
	}
	if pending, ok := m.keys.get(saltmaster.Pending, id); ok && cleanKey(pending) != presented {
		return m.deny(id, presented)
	}
	if m.config.AutoAccept {
		m.remove(saltmaster.Pending, id)
		m.put(saltmaster.Accepted, id, presented)
		return sim.Accepted
	}
	if !m.has(saltmaster.Pending, id) {
		m.put(saltmaster.Pending, id, presented)
	}
	return sim.Pending
}

// deny stores a wrong key as denied. 3006 keeps the latest such key, and 3008 the first.
func (m *Master) deny(id, key string) sim.AuthResult {
	if !m.is3008() || !m.has(saltmaster.Denied, id) {
		m.put(saltmaster.Denied, id, key)
	}
	return sim.Denied
}

// Subscribe implements sim.Master.
func (m *Master) Subscribe(minion sim.Minion) (unsubscribe func()) {
	minion.Grains = maps.Clone(minion.Grains)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subscribers[minion.ID] = append(m.subscribers[minion.ID], &minion)
	m.dropStaleSubscribers(minion.ID)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.subscribers[minion.ID] = slices.DeleteFunc(m.subscribers[minion.ID], func(s *sim.Minion) bool { return s == &minion })
	}
}

func (m *Master) dropStaleSubscribers(id string) {
	accepted, ok := m.keys.get(saltmaster.Accepted, id)
	m.subscribers[id] = slices.DeleteFunc(m.subscribers[id], func(s *sim.Minion) bool {
		stale := !ok || cleanKey(s.PublicKey) != cleanKey(accepted)
		if stale && s.Dropped != nil {
			go s.Dropped()
		}
		return stale
	})
}

// subscriber returns the minion that answers for id, or nil.
func (m *Master) subscriber(id string) *sim.Minion {
	if m.config.PKIDir != "" {
		m.dropStaleSubscribers(id) // the file may have changed
	}
	if all := m.subscribers[id]; len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}

// Answers reports whether a ping of id would be answered.
func (m *Master) Answers(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.subscriber(id) != nil
}

// Grains returns the grains of the minion that answers for id, or nil.
func (m *Master) Grains(id string) map[string]any {
	m.mu.Lock()
	defer m.mu.Unlock()
	if minion := m.subscriber(id); minion != nil {
		return maps.Clone(minion.Grains)
	}
	return nil
}

// KeyChanges counts the permitted calls of functions that change keys, whether
// or not they found anything to change.
func (m *Master) KeyChanges() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.keyChanges
}

// Rotations counts the AES rotations requested. Every delete call requests one,
// and each makes the whole fleet authenticate again.
func (m *Master) Rotations() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rotations
}

// Logins counts login attempts, refused ones included.
func (m *Master) Logins() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.logins
}

// Requests counts the requests to salt-api.
func (m *Master) Requests() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests
}
