package proxmox

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"example.com/muster/internal/attempt"
	"example.com/muster/machine"
)

// grow returns nil once a disk has at least size bytes.
//
// Proxmox compares with the real volume, and leaves the size in the configuration
// as it is if there is nothing to do. So the request's own result decides, and is
// remembered.
func (c *Client) grow(ctx context.Context, vm machine.VM, drive string, size int64) error {
	r, err := c.readOwned(ctx, vm)
	if err != nil || sizeOf(parseDrive(r.config[drive])) >= size {
		return err
	}
	g := goal(fmt.Sprintf("grow %s to %s", drive, formatSize(size)))
	tracked, _ := c.tasks.Get(keyOf(vm, g))
	switch {
	case tracked.ended:
		return nil
	case tracked.task != "":
		return c.followResize(ctx, r, g, tracked.task)
	}
	if err := c.writable(ctx, r); err != nil {
		return err
	}
	var started task
	err = c.call(ctx, http.MethodPut, r.path()+"/resize", params{"disk": drive, "size": formatSize(size), "digest": r.config["digest"]}, &started)
	if err != nil && !refusesToShrink(textOf(err)) {
		return err
	}
	// Version 7 has given its result by now; later ones start a task.
	c.tasks.Set(keyOf(vm, g), trackedTask{task: started, ended: started == ""})
	if started != "" {
		return g.underWay(r.id)
	}
	if err != nil {
		warnOfLargerDisk(ctx, r, g)
	}
	return nil
}

func (c *Client) followResize(ctx context.Context, r *record, g goal, t task) error {
	key := keyOf(r.VM, g)
	state, exit, err := c.taskStatus(ctx, t)
	switch {
	case err != nil:
		return err
	case state == taskRunning:
		return g.underWay(r.id)
	case state == taskSucceeded, refusesToShrink(exit):
		if state != taskSucceeded {
			warnOfLargerDisk(ctx, r, g)
		}
		c.tasks.Set(key, trackedTask{ended: true})
		return nil
	}
	c.tasks.Delete(key)
	switch {
	case saysNoQuorum.MatchString(exit):
		return noQuorum(c.taskFailure(ctx, t, exit))
	case state == taskUnknown, contended(exit):
		return g.underWay(r.id)
	}
	failure := g.failure(r.id)
	failure.Message += ": " + c.taskFailure(ctx, t, exit)
	return failure
}

func refusesToShrink(text string) bool {
	return strings.Contains(text, "shrinking disks is not supported")
}

func warnOfLargerDisk(ctx context.Context, r *record, g goal) {
	attempt.Warn(ctx, "VM %d was to %s, but that volume is larger already, and keeps its size; `qm disk rescan` corrects the size that Proxmox shows", r.id, g)
}
