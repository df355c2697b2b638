package proxmox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/muster/machine"
)

// Find returns every VM that bears the machine's name or a marker for it, the
// owner's own first. It waits while a clone that may be this machine's is under
// way, and changes nothing.
func (c *Client) Find(ctx context.Context, spec machine.Spec, owner string) ([]machine.VM, error) {
	s, err := c.findVMs(ctx, spec, owner)
	if err != nil {
		return nil, err
	}
	// A machine that is past its clone is not held up by anybody else's.
	if own := s.own(); len(own) == 0 || !own[0].Marker.Phase.Reached(machine.Clone) {
		key := owner + "/" + strings.ToLower(spec.Name)
		c.mu.Lock()
		progress := machine.CloneProgress{IdleLockSince: c.idleLocks[key]}
		c.mu.Unlock()

		err := c.awaitClones(ctx, s, &progress)

		c.mu.Lock()
		delete(c.idleLocks, key)
		if !progress.IdleLockSince.IsZero() {
			c.idleLocks[key] = progress.IdleLockSince
		}
		c.mu.Unlock()
		if err != nil {
			return nil, err
		}
	}
	var found []machine.VM
	for _, r := range s.matches() {
		found = append(found, r.VM)
	}
	return found, nil
}

// awaitClones returns nil once nothing that is under way can turn out to be the
// machine's VM, or be about to free the id that it would take.
func (c *Client) awaitClones(ctx context.Context, s *lookup, progress *machine.CloneProgress) error {
	idleSince := progress.IdleLockSince
	progress.IdleLockSince = time.Time{}
	if s.cloning != "" && len(s.hidden) > 0 {
		firstHidden := slices.IndexFunc(s.ids, func(id int) bool { return s.hidden[id] })
		return cloneUnderWay(s.ids[firstHidden], "")
	}
	var stuck *machine.Failure
	for _, r := range s.locked() {
		working, err := c.findActive(ctx, r.node, func(t listedTask) bool {
			return t.ID.number() == r.id || t.Type == "qmclone" && r.lock() == "clone"
		})
		switch {
		case err != nil:
			progress.IdleLockSince = idleSince
			return err
		case working != "" && r.lock() == "clone":
			return cloneUnderWay(r.id, "")
		case working != "":
			return r.unlocked()
		case stuck == nil && (s.owns(r) || len(s.own()) == 0):
			stuck = lockedFailure(r.id, r.lock())
		}
	}
	// What a killed clone leaves never joins the pool, so only its id is known.
	if id := scalar(progress.VMID).number(); stuck == nil && s.hidden[id] && progress.Task == "" && len(s.own()) == 0 {
		stuck = lockedFailure(id, "clone")
	}
	if stuck != nil {
		return idleLock(stuck, idleSince, s.spec.Policy.StaleLock, progress)
	}
	return c.awaitLastSteps(ctx, s, progress)
}

// locked returns the locked VMs that the machine has to wait for.
func (s *lookup) locked() []*record {
	locked := slices.DeleteFunc(s.own(), func(r *record) bool {
		return r.confirmed() || r.lock() == "" || r.Suspended == machine.Hibernated
	})
	wouldTake := len(locked) == 0 && len(s.own()) == 0
	for _, id := range s.ids {
		r := s.read[id]
		wouldTake = wouldTake && !s.isFree(id)
		// A stub on a later id counts too: the first free id may have been in use when
		// another run chose its id.
		if r != nil && (r.stub() || r.lock() == "destroyed" || wouldTake && r.lock() == "clone") {
			locked = append(locked, r)
		}
	}
	return locked
}

func idleLock(stuck *machine.Failure, since time.Time, limit time.Duration, progress *machine.CloneProgress) error {
	waiting := "a lock to be lifted: " + stuck.Message
	stuck.Message += ", and the account sees no task at work on it"
	// One poll proves nothing: the task may have ended just after the lock was read.
	if since.IsZero() {
		since = time.Now()
	} else if time.Since(since) >= limit {
		return stuck
	}
	progress.IdleLockSince = since
	return stuck.Waiting(waiting)
}

// awaitLastSteps waits for the end of a clone task, which unlocks the VM before it moves
// it and adds it to its pool.
func (c *Client) awaitLastSteps(ctx context.Context, s *lookup, progress *machine.CloneProgress) error {
	for _, r := range s.own() {
		if r.confirmed() || sawSucceed(progress, r) || !s.onOtherNode(r) && !s.notSeenInPool(r) {
			continue
		}
		cloning, err := c.templateCloning(ctx, s)
		if err != nil {
			return err
		}
		if cloning != "" {
			return cloneUnderWay(r.id, "")
		}
	}
	return nil
}

func cloneUnderWay(id int, percent string) *machine.Wait {
	return machine.Fail(machine.CloneFailed, "the clone to VM %d%s has not finished", id, percent).
		WithRemedy("Look at the task in Proxmox. Run the command again to go on waiting, or raise the clone phase's timeout in the `muster:` block.").
		Waiting(fmt.Sprintf("the clone to VM %d%s", id, percent))
}
