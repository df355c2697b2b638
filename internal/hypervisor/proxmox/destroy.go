package proxmox

import (
	"context"
	"errors"
	"regexp"

	"example.com/muster/internal/attempt"
	"example.com/muster/machine"
)

// maxDeletionsRead is how many of an id's deletion tasks are read. Lost replies and
// concurrent runs cause repeats.
const maxDeletionsRead = 50

// namesKeptVolume finds a volume in a deletion's log. The task succeeds all the same.
var namesKeptVolume = regexp.MustCompile(`(?:Could not remove disk|failed to get path and owner of volume) '([^']+)'`)

// Retire powers vm off ahead of Destroy, and returns nil once it is off. It first
// refuses a VM that Destroy would refuse, so that such a one stays up.
func (c *Client) Retire(ctx context.Context, vm machine.VM, _ machine.Spec) error {
	r, err := c.readOwned(ctx, vm)
	if err != nil {
		return err
	}
	if err := r.deletable(); err != nil {
		return err
	}
	return c.stop(ctx, r)
}

// Destroy stops vm, deletes it with its disks, and returns nil once it is gone. It
// warns of each volume that Proxmox left. It refuses a protected VM; see Unprotect.
func (c *Client) Destroy(ctx context.Context, vm machine.VM, _ machine.Spec) error {
	id, err := idOf(vm)
	if err != nil {
		return err
	}
	r, err := c.load(ctx, id)
	switch {
	case errors.Is(err, errFree):
		return c.warnOfKeptVolumes(ctx, vm, id)
	case errors.Is(err, errHidden):
		return c.awaitHiddenDeletion(ctx, vm, id)
	case err != nil:
		return err
	case r.lock() == "destroyed":
		if err := c.checkDeletion(ctx, vm, id); err != nil {
			return err
		}
		return r.unlocked()
	case !r.is(vm):
		return c.warnOfKeptVolumes(ctx, vm, id)
	}
	if err := r.stillOurs(vm); err != nil {
		return err
	}
	if err := r.deletable(); err != nil {
		return err
	}
	return c.unlessGone(ctx, r, c.remove(ctx, r))
}

// remove takes the next step towards deleting r. It never returns nil.
func (c *Client) remove(ctx context.Context, r *record) error {
	if r.hasProcess() {
		return c.stop(ctx, r)
	}
	return c.ensureTask(ctx, r, goalDelete)
}

// deletionOf returns the task that deletes vm, or "". An attempt that did not start
// it, or lost the reply, takes the newest for that id from the nodes' lists.
func (c *Client) deletionOf(ctx context.Context, vm machine.VM, id int) (task, error) {
	if tracked, _ := c.tasks.Get(keyOf(vm, goalDelete)); tracked.task != "" {
		state, exit, err := c.taskStatus(ctx, tracked.task)
		// A task that lost the race to another run's says nothing about the deletion.
		if err != nil || state != taskFailed || !transient(exit) {
			return tracked.task, err
		}
	}
	nodes, err := c.nodes(ctx)
	if err != nil {
		return "", err
	}
	var newest listedTask
	for _, n := range nodes {
		if n.Status != "online" {
			continue
		}
		tasks, err := c.recentTasks(ctx, n.Name, id, "qmdestroy", maxDeletionsRead)
		if err != nil {
			return "", err
		}
		for _, t := range tasks {
			if !transient(t.Status) && t.Start.number() > newest.Start.number() {
				newest = t
			}
		}
	}
	return newest.UPID, nil
}

// awaitDeletion returns the task that deleted vm, or "" if there is none. It returns a
// Wait while that task runs, or if it lost to a repeat that is still at work.
func (c *Client) awaitDeletion(ctx context.Context, vm machine.VM, id int) (task, error) {
	deletion, err := c.deletionOf(ctx, vm, id)
	if err != nil || deletion == "" {
		return "", err
	}
	state, exit, err := c.taskStatus(ctx, deletion)
	if err != nil {
		return "", err
	}
	if state == taskRunning || transient(exit) {
		return "", goalDelete.underWay(id)
	}
	return deletion, nil
}

func (c *Client) warnOfKeptVolumes(ctx context.Context, vm machine.VM, id int) error {
	deletion, err := c.awaitDeletion(ctx, vm, id)
	if err != nil || deletion == "" {
		return err
	}
	lines, err := c.taskLog(ctx, deletion)
	for _, line := range lines {
		if match := namesKeptVolume.FindStringSubmatch(line); match != nil {
			attempt.Warn(ctx, "VM %d is deleted, but Proxmox could not remove its volume %s; run `pvesm free %[2]s` as root on node %s",
				id, match[1], deletion.node())
		}
	}
	return err
}

// checkDeletion fails if the deletion ended after emptying the VM's configuration
// and before freeing its id. Only root can remove what is then left.
func (c *Client) checkDeletion(ctx context.Context, vm machine.VM, id int) error {
	deletion, err := c.deletionOf(ctx, vm, id)
	if err != nil {
		return err
	}
	state, exit, err := c.taskStatus(ctx, deletion)
	if err != nil || state != taskFailed && state != taskKilled || transient(exit) {
		return err
	}
	failure := lockedFailure(id, "destroyed")
	failure.Message += ": " + c.taskFailure(ctx, deletion, exit)
	return failure
}

// awaitHiddenDeletion finishes Destroy for an id that is in use but not listed. An account
// confined to a pool stops seeing a VM just before the id is freed, and never sees the
// next VM with that id.
func (c *Client) awaitHiddenDeletion(ctx context.Context, vm machine.VM, id int) error {
	// Only a task that is known to be for this very VM proves that it has gone.
	tracked, _ := c.tasks.Get(keyOf(vm, goalDelete))
	state, _, err := c.taskStatus(ctx, tracked.task)
	if err != nil {
		return err
	}
	if state == taskSucceeded {
		return c.warnOfKeptVolumes(ctx, vm, id)
	}
	if _, err := c.awaitDeletion(ctx, vm, id); err != nil {
		return err
	}
	taken, err := c.taken(ctx, id)
	if err != nil {
		return err
	}
	if !taken {
		return c.warnOfKeptVolumes(ctx, vm, id)
	}
	if err := c.checkDeletion(ctx, vm, id); err != nil {
		return err
	}
	return c.hidden(id)
}
