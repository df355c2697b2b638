package pvesim

import (
	"slices"
	"sync"
)

// Stage is a point in a clone, named for what has just been done.
type Stage string

// The stages of a clone, in order. The pool is joined after the last.
const (
	// Accepted means that the UPID has been returned, and the id is still free.
	Accepted Stage = "accepted"
	// Stub means that the id has a locked configuration with no name.
	Stub Stage = "stub"
	// Named means that the real name and description are written.
	Named Stage = "named"
	// Unlocked means that the disks are copied and the lock is gone.
	Unlocked Stage = "unlocked"
	// Moved means that the VM is on its target node.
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

// Release lets the clone continue. It may be called twice, or before the clone arrives.
func (h *Hold) Release() { h.release.Do(func() { close(h.released) }) }

// waitIfHeld blocks until the hold on the stage, if there is one, is released. The caller
// holds c.mu, which is released during the wait.
func (c *Cluster) waitIfHeld(stage Stage) error {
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
