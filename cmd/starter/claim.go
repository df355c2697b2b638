package main

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// claimHeldBack records a map's claim on those of its machines that were never started.
// Otherwise one that has moved here would be left to its old map's -H.
func (o order) claimHeldBack(ctx context.Context, c connection, results []machine.Result) {
	if o.workflow != workflows.ProvisionName || o.entries[0].Request.MapPath == "" {
		return
	}
	heldBack := map[string]machine.Request{}
	for i, result := range results {
		if failure := result.Failure; failure != nil && slices.Contains([]machine.Code{machine.RequirementFailed, machine.NotStarted, machine.Busy}, failure.Code) {
			heldBack[workflows.Key(result.Name)] = o.entries[i].Request
		}
	}
	if len(heldBack) == 0 {
		return
	}
	// The command has failed already, and says why. So a provider that cannot be asked
	// needs no word here.
	inventory, _ := c.Inventory(ctx)
	var group errgroup.Group
	group.SetLimit(workflows.DefaultParallel)
	for _, listed := range inventory.Machines {
		request, found := heldBack[workflows.Key(listed.Name)]
		if !found || slices.Contains(listed.Maps, request.MapPath) {
			continue
		}
		group.Go(func() error {
			if err := c.AddClaim(ctx, request); err != nil && ctx.Err() == nil {
				warn(fmt.Sprintf("%s does not yet claim %s: %v", request.MapPath, request.Name, err))
			}
			return nil
		})
	}
	_ = group.Wait() // no call returns an error
}
