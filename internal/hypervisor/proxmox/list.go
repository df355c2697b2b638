package proxmox

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/muster/machine"
)

// listReaders bounds a listing's requests, as a node serves its API with few workers.
const listReaders = 8

// List returns the VMs that have a marker of their own, in order of id.
func (c *Client) List(ctx context.Context, _ machine.Spec) ([]machine.VM, error) {
	listed, err := c.resources(ctx)
	if err != nil {
		return nil, err
	}
	return readAll(ctx, c, listed.rows, func(r *record) (machine.VM, bool) {
		return r.VM, r.Marker != nil && r.Marked(r.Marker.Name)
	})
}

// readAll calls pick on each listed guest, and returns the picked values in order of id.
// Only a configuration shows a marker, so it reads every VM's, and fails rather than leave
// out a node.
func readAll[T any](ctx context.Context, c *Client, listed map[int]resource, pick func(*record) (T, bool)) ([]T, error) {
	power, err := c.powerOfAll(ctx, listed)
	if err != nil {
		return nil, err
	}
	ids := slices.Sorted(maps.Keys(listed))
	picked := make([]*T, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listReaders)
	for i, id := range ids {
		group.Go(func() error {
			r, err := c.readRow(ctx, listed[id], power)
			if r != nil {
				if value, ok := pick(r); ok {
					picked[i] = &value
				}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var all []T
	for _, value := range picked {
		if value != nil {
			all = append(all, *value)
		}
	}
	return all, nil
}

// powerOfAll asks each node that has a listed VM, since the list's own states lag.
func (c *Client) powerOfAll(ctx context.Context, listed map[int]resource) (map[int]powerStatus, error) {
	offline, err := c.offlineNodes(ctx)
	if err != nil {
		return nil, err
	}
	hosts := map[string]bool{}
	for _, row := range listed {
		if row.Type == "qemu" {
			hosts[row.Node] = true
		}
	}
	power := map[int]powerStatus{}
	for _, node := range slices.Sorted(maps.Keys(hosts)) {
		if offline[node] {
			return nil, machine.Fail(machine.HypervisorUnreachable, "node %s is offline, so its VMs cannot be listed", node).
				WithRemedy(nodeDownRemedy).Retry()
		}
		var rows []struct {
			ID scalar `json:"vmid"`
			powerStatus
		}
		// Only the full list tells a paused VM from a running one.
		if err := c.get(ctx, nodePath(node)+"/qemu", params{"full": "1"}, &rows); err != nil {
			return nil, err
		}
		for _, row := range rows {
			power[row.ID.number()] = row.powerStatus
		}
	}
	return power, nil
}

// readRow returns nil for a VM that has gone.
func (c *Client) readRow(ctx context.Context, row resource, power map[int]powerStatus) (*record, error) {
	if row.Type != "qemu" {
		return container(row), nil
	}
	id := row.ID.number()
	r, err := c.readConfig(ctx, row.Node, id)
	if err == nil {
		if status, known := power[id]; known {
			r.setPower(status)
		} else {
			err = c.readPower(ctx, r)
		}
	}
	if movedOrDeleted(err) {
		r, err = c.locate(ctx, id)
	}
	switch {
	case errors.Is(err, errFree), errors.Is(err, errHidden):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return r, nil
}
