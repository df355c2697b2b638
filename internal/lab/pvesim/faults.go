package pvesim

import (
	"cmp"
	"math"
	"slices"
	"strings"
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
	// TaskKilled ends a task with no final log line. A clone leaves its lock.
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

// Always is the Fault.Times of a fault that fires every time.
const Always = math.MaxInt

// Fault is one injected misbehaviour.
type Fault struct {
	Kind FaultKind
	// Times is how often the fault fires; 0 means once.
	Times int
	// Lasts is how long NoQuorum holds.
	Lasts time.Duration

	// Method and PathSuffix choose the requests; empty matches any.
	Method     string
	PathSuffix string

	// Task chooses the tasks by type; the default is "qmclone".
	Task string
	// Stage is where a clone fails; the default is Stub.
	Stage Stage
}

// Inject adds a fault, which fires on the next request or task that it matches.
func (c *Cluster) Inject(fault Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fault.Task = cmp.Or(fault.Task, "qmclone")
	fault.Stage = cmp.Or(fault.Stage, Stub)
	c.faults = append(c.faults, &fault)
}

func (f *Fault) isRequestFault() bool {
	return f.Kind == NodeUnreachable || f.Kind == ForwardTimeout || f.Kind == DropReply || f.Kind == NoQuorum
}

// takeFault uses up one firing of the first fault that matches, and returns that fault.
// It returns the zero Fault if none matches.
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
		return f.isRequestFault() && cmp.Or(f.Method, r.method) == r.method && strings.HasSuffix(r.path, f.PathSuffix)
	})
	if fault.Kind == NoQuorum {
		c.noQuorumUntil = time.Now().Add(fault.Lasts)
	}
	return fault
}
