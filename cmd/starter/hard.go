package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"example.com/muster/activities"
	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/removal"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// usualMaxDestroy is the most that the default of --max-destroy can be.
const usualMaxDestroy = 5

func addHard(command *cobra.Command, hard *bool) {
	command.Flags().BoolVarP(hard, "hard", "H", false, "also destroy our machines that came from this map and are no longer in it (needs enable_hard_maps)")
}

func addMaxDestroy(command *cobra.Command, most **int) {
	const usage = "refuse -H if it would destroy more than `N` machines (default 5, or half of the map's machines if that is less)"
	command.Flags().Func("max-destroy", usage, func(text string) error {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 {
			return errors.New("it must be a whole number, 0 or more")
		}
		*most = &n
		return nil
	})
}

// surplus is the machines that a hard map claims and no longer lists.
type surplus struct {
	mapPath  string
	parallel int
	machines []machine.Listed
	// plan has a line for each of them, in the same order.
	plan []machine.Planned
}

// findSurplus finds none unless o is hard. It refuses to destroy more than the limit.
func (a *app) findSurplus(ctx context.Context, c connection, o order) (surplus, error) {
	if !o.hard {
		return surplus{}, nil
	}
	// Only a worker is sure to have the configuration that permits it.
	if _, err := c.Plan(ctx, activities.PlanInput{Hard: true}); err != nil {
		return surplus{}, err
	}
	inventory, err := c.Inventory(ctx)
	if err != nil {
		return surplus{}, err
	}
	if len(inventory.Failures) > 0 {
		failure := inventory.Failures[0]
		return surplus{}, failure.WithRemedy("%s -H needs every provider, so nothing was changed.", failure.Remedy)
	}
	from := o.entries[0].Request
	found := surplus{mapPath: from.MapPath, parallel: o.parallel}
	listedInMap := map[string]bool{}
	for _, entry := range o.entries {
		listedInMap[workflows.Key(entry.Request.Name)] = true
	}
	maps := &cloudconfig.Maps{ConfigDir: a.configDir}
	claimed := map[string]bool{}
	for _, listed := range inventory.Machines {
		key := workflows.Key(listed.Name)
		switch {
		case listed.Template || claimed[key]:
		case found.order().Claims(listed.Maps, maps):
			claimed[key] = true
			if !listedInMap[key] {
				found.machines = append(found.machines, listed)
			}
		case listed.Map == from.Map && !listedInMap[key]:
			warn(fmt.Sprintf("%s is left alone: it came from %s, which may be another map than %s", listed.Name, listed.MapPath, from.MapPath))
		}
	}
	if found.plan, _, err = a.planSurplus(ctx, c, found); err != nil {
		return surplus{}, err
	}
	return found, found.checkLimit(o.maxDestroy, len(claimed))
}

func (s surplus) order() removal.Order { return removal.Order{Reason: machine.LeftMap, Map: s.mapPath} }

func (s surplus) request(listed machine.Listed) machine.Request {
	return machine.Request{Name: listed.Name, Provider: listed.Provider, OnlyFrom: s.mapPath, OnlyVM: listed.VM(), Requester: administrator()}
}

// checkLimit guards against a map that was cut short. claimed counts the machines
// that the map has now, before any is built or destroyed.
func (s surplus) checkLimit(given *int, claimed int) error {
	limit := max(min(usualMaxDestroy, claimed/2), 1)
	if given != nil {
		limit = *given
	}
	var names []string
	for _, planned := range s.plan {
		if planned.Action != machine.WouldLeave {
			names = append(names, planned.Name)
		}
	}
	if len(names) <= limit {
		return nil
	}
	return machine.Fail(machine.BadInput, "-H would destroy %d of the map's %s, and the limit is %d: %s", len(names), count(claimed, "machine"), limit, some(names)).
		WithRemedy("Check that %s is whole. If it is, add --max-destroy %d. Nothing was changed.", s.mapPath, len(names))
}

// planSurplus reads the maps as they are now. It returns a line for each machine, and
// the order that destroys those which no map wants.
func (a *app) planSurplus(ctx context.Context, c connection, s surplus) ([]machine.Planned, order, error) {
	maps := &cloudconfig.Maps{ConfigDir: a.configDir}
	destroy := order{workflow: workflows.DestroyName, purpose: machine.ToFind, parallel: s.parallel}
	plan := make([]machine.Planned, len(s.machines))
	var places []int
	for i, listed := range s.machines {
		err := s.order().CheckLeftMap(listed.Name, listed.Maps, maps)
		if spared, ok := errors.AsType[*removal.Spared](err); ok {
			plan[i] = machine.Planned{
				Name: listed.Name, Action: machine.WouldLeave, Outcome: machine.Unchanged, Reason: spared.Why,
				Profile: listed.Profile, Provider: listed.Provider, ID: listed.ID,
			}
			continue
		}
		if err != nil {
			return nil, destroy, err
		}
		request := s.request(listed)
		request.MissingMaps = a.missingMaps(listed)
		destroy.entries = append(destroy.entries, cloudconfig.Entries(request)...)
		places = append(places, i)
	}
	if len(places) == 0 {
		return plan, destroy, nil
	}
	lines, err := a.planDestroy(ctx, c, &destroy)
	for i, line := range lines {
		plan[places[i]] = line
	}
	return plan, destroy, err
}

// removeSurplus comes after the building, which may have taken hours, so it plans
// again. It destroys only what both plans would, and nothing after a failure: what
// goes may be what the failed machine was to replace.
func (a *app) removeSurplus(ctx context.Context, c connection, s surplus, built []machine.Result, warned []string) ([]machine.Result, error) {
	failed := slices.ContainsFunc(built, func(result machine.Result) bool { return result.Failure != nil })
	var results []machine.Result
	unwanted := surplus{mapPath: s.mapPath, parallel: s.parallel}
	for i, listed := range s.machines {
		switch {
		case s.plan[i].Action == machine.WouldLeave:
			results = append(results, resultOf(s.plan[i]))
		case failed:
			results = append(results, machine.FailedResult(listed.Name, machine.Preflight,
				machine.Fail(machine.NotStarted, "-H did not destroy it, because a machine of the map failed").
					WithRemedy("Put that right and run the same command again, or use `starter destroy` for it.")))
		default:
			unwanted.machines = append(unwanted.machines, listed)
		}
	}
	plan, destroy, err := a.planSurplus(ctx, c, unwanted)
	if err != nil {
		return nil, err
	}
	for _, planned := range plan {
		isPlanned := func(entry cloudconfig.Entry) bool { return entry.Request.Name == planned.Name }
		if planned.Action == machine.WouldLeave && !slices.ContainsFunc(destroy.entries, isPlanned) {
			results = append(results, resultOf(planned))
		}
	}
	for _, result := range results {
		warn(result.Warnings...)
	}
	if err := a.dropClaims(ctx, c, s); err != nil {
		return nil, err
	}
	if len(destroy.entries) == 0 {
		return results, nil
	}
	destroyed, err := destroy.run(ctx, c, warned)
	return append(results, destroyed...), err
}

// dropClaims takes the map's claim off the machines that have moved to another map.
func (a *app) dropClaims(ctx context.Context, c connection, s surplus) error {
	maps := &cloudconfig.Maps{ConfigDir: a.configDir}
	var group errgroup.Group
	group.SetLimit(workflows.DefaultParallel)
	for _, listed := range s.machines {
		spared, ok := errors.AsType[*removal.Spared](s.order().CheckLeftMap(listed.Name, listed.Maps, maps))
		if !ok || !spared.Moved {
			continue
		}
		group.Go(func() error {
			// A claim that stays only keeps the machine from being destroyed.
			if err := c.DropClaim(ctx, s.request(listed)); err != nil && ctx.Err() == nil {
				warn(fmt.Sprintf("%s still claims %s, until the next -H: %v", s.mapPath, listed.Name, err))
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}
