package pvesim

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
)

// FaultKind is a way for a real cluster to misbehave.
type FaultKind string

// Faults of a task.
const (
	// TaskWarns ends a task that did its work with "WARNINGS: 1".
	TaskWarns FaultKind = "warnings"
	// StorageLockTimeout fails a task on the storage's lock. A clone cleans up.
	StorageLockTimeout FaultKind = "storage-lock-timeout"
	// TaskFails fails a task for lack of space. A clone cleans up.
	TaskFails FaultKind = "task-fails"
	// TaskKilled ends a task with no last word. A clone leaves its lock.
	TaskKilled FaultKind = "task-killed"
	// StartFails fails a start after the VM's status has said "running" for a while.
	StartFails FaultKind = "start-fails"
	// StartLingers fails a start, and leaves its QEMU process behind.
	StartLingers FaultKind = "start-lingers"
	// HalfClone kills a clone before its last drive, and unlocks what is left, as
	// an operator would.
	HalfClone FaultKind = "half-clone"
	// DiskStays has a deletion leave a volume, and say so only in its log.
	DiskStays FaultKind = "disk-stays"
	// DestroyKilled kills a deletion just before it frees the id.
	DestroyKilled FaultKind = "destroy-killed"
)

// Faults of a request.
const (
	// NodeUnreachable answers 595 and does nothing.
	NodeUnreachable FaultKind = "595"
	// ForwardTimeout answers 596 after the call took effect.
	ForwardTimeout FaultKind = "596"
	// DropReply closes the connection after the call took effect.
	DropReply FaultKind = "drop-reply"
	// NoQuorum has the cluster lose its quorum just before the call, for Fault.Lasts.
	NoQuorum FaultKind = "no-quorum"
)

// Always is the Fault.Times of a fault that strikes every time.
const Always = math.MaxInt

// Fault is one injected misbehaviour.
type Fault struct {
	Kind FaultKind
	// Times is how often it strikes; 0 means once.
	Times int
	// Lasts is how long NoQuorum holds.
	Lasts time.Duration

	// Method and PathSuffix choose the requests; empty matches any.
	Method     string
	PathSuffix string

	// Task chooses the tasks by type; the default is "qmclone".
	Task string
	// Stage is where a clone is struck; the default is Stub.
	Stage Stage
}

// Inject arms a fault.
func (c *Cluster) Inject(fault Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fault.Task = cmp.Or(fault.Task, "qmclone")
	fault.Stage = cmp.Or(fault.Stage, Stub)
	c.faults = append(c.faults, &fault)
}

func (f *Fault) strikesRequests() bool {
	return f.Kind == NodeUnreachable || f.Kind == ForwardTimeout || f.Kind == DropReply || f.Kind == NoQuorum
}

// takeFault returns the zero Fault if none matches.
func (c *Cluster) takeFault(matches func(*Fault) bool) Fault {
	i := slices.IndexFunc(c.faults, matches)
	if i < 0 {
		return Fault{}
	}
	fault := c.faults[i]
	fault.Times--
	if fault.Times <= 0 {
		c.faults = slices.Delete(c.faults, i, i+1)
	}
	return *fault
}

func (c *Cluster) takeRequestFault(r *request) Fault {
	c.mu.Lock()
	defer c.mu.Unlock()
	fault := c.takeFault(func(f *Fault) bool {
		return f.strikesRequests() && cmp.Or(f.Method, r.method) == r.method && strings.HasSuffix(r.path, f.PathSuffix)
	})
	if fault.Kind == NoQuorum {
		c.noQuorumUntil = time.Now().Add(fault.Lasts)
	}
	return fault
}

// Stage is a point in a clone, named for what has just been done.
type Stage string

// The stages of a clone, in order. The pool is joined after the last.
const (
	// Accepted: the UPID is out, and the id is still free.
	Accepted Stage = "accepted"
	// Stub: the id has a locked configuration with no name.
	Stub Stage = "stub"
	// Named: the real name and description are written.
	Named Stage = "named"
	// Unlocked: the disks are copied and the lock is gone.
	Unlocked Stage = "unlocked"
	// Moved: the VM is on its target node.
	Moved Stage = "moved"
)

// Hold keeps one clone at a stage.
type Hold struct {
	stage    Stage
	reached  chan struct{}
	released chan struct{}
	release  sync.Once
}

// HoldClone stops the next clone that comes to stage, until Release.
func (c *Cluster) HoldClone(stage Stage) *Hold {
	c.mu.Lock()
	defer c.mu.Unlock()
	hold := &Hold{stage: stage, reached: make(chan struct{}), released: make(chan struct{})}
	c.holds = append(c.holds, hold)
	return hold
}

// Reached is closed once a clone is being held.
func (h *Hold) Reached() <-chan struct{} { return h.reached }

// Release lets the clone go on. It may be called again, or early.
func (h *Hold) Release() { h.release.Do(func() { close(h.released) }) }

// obeyHold is called with the lock held, and gives it up while it waits.
func (c *Cluster) obeyHold(stage Stage) error {
	i := slices.IndexFunc(c.holds, func(h *Hold) bool { return h.stage == stage })
	if i < 0 {
		return nil
	}
	hold := c.holds[i]
	c.holds = slices.Delete(c.holds, i, i+1)
	close(hold.reached)
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-hold.released:
		return nil
	case <-c.closed:
		return errKilled
	}
}
