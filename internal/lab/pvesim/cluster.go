// Package pvesim simulates a Proxmox VE 7, 8 or 9 cluster behind its HTTP API.
//
// Start with [New] and [Cluster]. allRoutes in http.go lists the endpoints and their
// handlers, which run with the cluster's mutex held. Tests change the cluster directly
// through operator.go, and make it misbehave through faults.go.
//
// Serve a Cluster over HTTP/1.1: Proxmox puts its errors in the reason phrase, which
// HTTP/2 does not have.
package pvesim

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/muster/internal/lab/sim"
)

// Config describes a cluster. The zero value is one node, "pve", of version 8, with no
// delays, and with the user root@pam, whose password is DefaultPassword.
type Config struct {
	Version int
	// Nodes names the members. The first one serves the API.
	Nodes []string
	// Storages defaults to "local" and "local-lvm", neither of them shared.
	Storages []Storage
	Pools    []string
	Users    []User
	// SchemaFile, if set, is an API schema that every request must satisfy.
	SchemaFile string

	// CloneDelay is how long copying a VM's disks takes, and TaskDelay how long
	// any other task takes.
	CloneDelay time.Duration
	TaskDelay  time.Duration
	// AgentTimeout is how long a call to a silent guest agent holds one of its
	// node's three API workers; it is 3 s on a real cluster.
	AgentTimeout time.Duration
	// StatsInterval is how far names and states in /cluster/resources may lag;
	// it is 10 s on a real cluster.
	StatsInterval time.Duration
	// AuthFailureDelay delays each 401 response; it is 3 s on a real cluster.
	AuthFailureDelay time.Duration

	Violations *sim.Violations
}

// DefaultPassword is root@pam's password when Config names no users.
const DefaultPassword = "lab-secret-proxmox"

// Storage is a Proxmox storage, which holds disks.
type Storage struct {
	ID     string
	Shared bool
	// Nodes limits where it is available; nil means everywhere.
	Nodes []string
}

// Cluster is the simulator. It is safe for concurrent use.
type Cluster struct {
	config Config
	schema schema
	routes []route
	// apiWorkers has a semaphore for each node, which limits its concurrent requests.
	apiWorkers map[string]chan struct{}
	// fingerprint stands for the nodes' certificates.
	fingerprint string

	closed  chan struct{}
	closing sync.Once
	workers sync.WaitGroup

	mu    sync.Mutex
	vms   map[int]*vm
	stats map[int]stats
	// tasks are in order of their start, and active those of them that still run.
	tasks, active      []*task
	byUPID             map[string]*task
	tickets            map[string]ticket
	offline            map[string]bool
	logins             int
	calls              []Call
	reads              int
	requests, listings int
	holds              []*Hold
	faults             []*Fault
	// tasksByVM has the tasks again, by the id that they name.
	tasksByVM map[int][]*task
	// leftovers are volumes that outlived their VM.
	leftovers     []string
	noQuorumUntil time.Time
	agentLoad     map[string]*AgentLoad
	// serial makes MACs and process ids unique.
	serial int
}

// New starts a cluster with no VMs. Close it when done.
func New(config Config) (*Cluster, error) {
	config = config.withDefaults()
	if config.Version < 7 || config.Version > 9 {
		return nil, fmt.Errorf("pvesim: version %d is not 7, 8 or 9", config.Version)
	}
	c := &Cluster{
		config:  config,
		closed:  make(chan struct{}),
		vms:     map[int]*vm{},
		stats:   map[int]stats{},
		byUPID:  map[string]*task{},
		tickets: map[string]ticket{},
		offline: map[string]bool{},

		apiWorkers:  map[string]chan struct{}{},
		fingerprint: rand.Text(),
		tasksByVM:   map[int][]*task{},
		agentLoad:   map[string]*AgentLoad{},
	}
	for _, node := range config.Nodes {
		c.apiWorkers[node] = make(chan struct{}, apiWorkersPerNode)
		c.agentLoad[node] = &AgentLoad{}
	}
	c.routes = c.allRoutes()
	if config.SchemaFile != "" {
		var err error
		if c.schema, err = loadSchema(config.SchemaFile, config.Version); err != nil {
			return nil, fmt.Errorf("pvesim: schema %s: %w", config.SchemaFile, err)
		}
	}
	if config.StatsInterval > 0 {
		c.workers.Go(func() {
			for c.sleep(config.StatsInterval) {
				c.RefreshStats()
			}
		})
	}
	return c, nil
}

func (config Config) withDefaults() Config {
	if config.Version == 0 {
		config.Version = 8
	}
	if len(config.Nodes) == 0 {
		config.Nodes = []string{"pve"}
	}
	if len(config.Storages) == 0 {
		config.Storages = []Storage{{ID: "local"}, {ID: "local-lvm"}}
	}
	if len(config.Users) == 0 {
		config.Users = []User{{Name: "root@pam", Password: DefaultPassword}}
	}
	if config.Violations == nil {
		config.Violations = &sim.Violations{}
	}
	return config
}

// Close abandons running tasks and discards every guest.
func (c *Cluster) Close() {
	c.closing.Do(func() {
		c.mu.Lock()
		close(c.closed)
		c.mu.Unlock()
		c.workers.Wait()

		c.mu.Lock()
		defer c.mu.Unlock()
		for _, v := range c.vms {
			v.discardGuest()
		}
	})
}

// Violations lists the client's mistakes so far; see sim.Violations.
func (c *Cluster) Violations() []string { return c.config.Violations.List() }

func (c *Cluster) addViolation(format string, args ...any) {
	c.config.Violations.Addf("proxmox: "+format, args...)
}

// sleep waits for d. It returns false if the cluster was closed first.
func (c *Cluster) sleep(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-c.closed:
		return false
	}
}

func (c *Cluster) storageOn(node, id string) (Storage, error) {
	i := slices.IndexFunc(c.config.Storages, func(s Storage) bool { return s.ID == id })
	if i < 0 {
		return Storage{}, fmt.Errorf("storage '%s' does not exist", id)
	}
	storage := c.config.Storages[i]
	if storage.Nodes != nil && !slices.Contains(storage.Nodes, node) {
		return Storage{}, fmt.Errorf("storage '%s' is not available on node '%s'", id, node)
	}
	return storage, nil
}
