package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"example.com/muster/machine"
)

const (
	goalStart  = "start"
	goalStop   = "stop"
	goalDelete = "be deleted"
)

// PowerOn returns nil once vm runs. A start task's own verdict is not trusted.
func (c *Client) PowerOn(ctx context.Context, vm machine.VM) error {
	r, err := c.own(ctx, vm)
	if err != nil {
		return err
	}
	return c.start(ctx, r)
}

func (c *Client) start(ctx context.Context, r *record) error {
	if !r.Running {
		err := c.pursue(ctx, r, goalStart, http.MethodPost, "/status/start", params{})
		if c.readPower(ctx, r) != nil || !r.Running {
			return err
		}
	}
	c.errands.Forget(errandKey{r.Identity.UUID, goalStart})
	return nil
}

// Retire powers vm off ahead of Destroy, and returns nil once it is off. It first
// refuses a VM that Destroy would refuse, so that such a one stays up.
func (c *Client) Retire(ctx context.Context, vm machine.VM, _ machine.Spec) error {
	r, err := c.own(ctx, vm)
	if err != nil {
		return err
	}
	if err := r.deletable(); err != nil {
		return err
	}
	return c.stop(ctx, r)
}

func (c *Client) stop(ctx context.Context, r *record) error {
	if !r.Running {
		return nil
	}
	return c.pursue(ctx, r, goalStop, http.MethodPost, "/status/stop", params{})
}

// Destroy stops vm, deletes it with its disks, and returns nil once it is gone.
// It refuses a protected VM; see Unprotect.
func (c *Client) Destroy(ctx context.Context, vm machine.VM, _ machine.Spec) error {
	id, err := idOf(vm)
	if err != nil {
		return err
	}
	r, err := c.load(ctx, id)
	switch {
	case errors.Is(err, errFree):
		return nil
	case errors.Is(err, errHidden):
		return c.awaitHiddenDeletion(ctx, vm, id)
	case err != nil:
		return err
	case r.lock() == "destroyed":
		return r.unlocked()
	case !r.is(vm):
		return nil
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
	if r.Running {
		return c.stop(ctx, r)
	}
	return c.pursue(ctx, r, goalDelete, http.MethodDelete, "", params{"purge": "1"})
}

// awaitHiddenDeletion is for an account confined to a pool, which loses sight of
// a VM just before the id is freed, and never sees the id's next holder.
func (c *Client) awaitHiddenDeletion(ctx context.Context, vm machine.VM, id int) error {
	deletion, _ := c.errands.Get(errandKey{vm.Identity.UUID, goalDelete})
	state, _, err := c.taskStatus(ctx, deletion.task)
	if err != nil || state == taskSucceeded {
		return err
	}
	nodes, err := c.nodes(ctx)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		if n.Status != "online" {
			continue
		}
		deleting, err := c.findActive(ctx, n.Name, func(t activeTask) bool { return t.Type == "qmdestroy" && t.ID.number() == id })
		if err != nil {
			return err
		}
		if deleting != "" {
			return lockedFailure(id, "destroyed").Waiting(fmt.Sprintf("VM %d to %s", id, goalDelete))
		}
	}
	if taken, err := c.taken(ctx, id); err != nil || !taken {
		return err
	}
	return c.hidden(id)
}
