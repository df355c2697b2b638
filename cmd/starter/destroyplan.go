package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.com/muster/activities"
	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/control"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// planDestroy asks what the order would remove, and holds it to that. Each request
// is bound to the VM that was found, so that a run which is resumed days later spares
// a later VM of the name. An entry with nothing to remove gets its result here, so
// that no other run of that name is cancelled for nothing.
func (a *app) planDestroy(ctx context.Context, c connection, o *order) ([]machine.Planned, error) {
	began := time.Now()
	queued, err := c.Queued(ctx)
	if err != nil {
		return nil, err
	}
	waiting := map[string]bool{}
	for _, run := range queued {
		waiting[workflows.Key(run.Name)] = true
	}
	if err := a.noteMissingMaps(ctx, c, o.entries); err != nil {
		return nil, err
	}
	plan, err := c.Plan(ctx, activities.PlanInput{Requests: requestsOf(o.entries), Destroy: true})
	if err != nil {
		return nil, err
	}
	o.settled = map[string]machine.Result{}
	for i := range plan {
		planned := &plan[i]
		request := &o.entries[i].Request
		key := workflows.Key(request.Name)
		if planned.Outcome == machine.Absent {
			if err := allowForRun(ctx, c, planned, request, waiting[key], began); err != nil {
				return nil, err
			}
		}
		if planned.VM != (machine.VMRef{}) {
			request.OnlyVM = planned.VM
		}
		if planned.Action == machine.WouldLeave || isRefusal(planned.Failure) {
			o.settled[key] = resultOf(*planned)
		}
	}
	return plan, nil
}

// allowForRun turns a plan that found no VM into a destroy, if the machine has a run
// that may yet clone one, or that is itself a destroy with its end still to come.
func allowForRun(ctx context.Context, c connection, planned *machine.Planned, request *machine.Request, queued bool, since time.Time) error {
	run, err := c.Describe(ctx, request.Name)
	if err != nil && !errors.Is(err, control.ErrNoRun) {
		return err
	}
	if !queued && !run.Open && run.Ended.Before(since) {
		return nil
	}
	planned.Action = machine.WouldDestroy
	planned.Outcome = ""
	planned.Reason = "it has no VM yet; its run is ended, and whatever that has cloned is removed"
	if !run.Open || run.Workflow != workflows.DestroyName {
		return nil
	}
	held, err := c.Request(ctx, run)
	planned.VM = held.OnlyVM
	planned.Reason = "its VM is gone, and the run that removed it is brought to its end"
	return err
}

// isRefusal tells what the VM or the files forbid from trouble that a run may outlast.
func isRefusal(failure *machine.Failure) bool {
	return failure != nil && slices.Contains([]machine.Code{
		machine.Protected, machine.OtherMap, machine.OtherProvider, machine.NameTaken, machine.PlanChanged,
	}, failure.Code)
}

// resultOf is the result of a destroy that is not run, because of what its plan found.
func resultOf(planned machine.Planned) machine.Result {
	result := machine.Result{
		Name: planned.Name, Status: planned.Outcome, Phase: machine.Preflight, Failure: planned.Failure, Warnings: planned.Warnings,
		Profile: planned.Profile, Provider: planned.Provider, Driver: planned.Driver, ID: planned.ID,
	}
	switch {
	case planned.Failure != nil:
		result.Status = machine.Failed
	case planned.Outcome != machine.Unmanaged:
		result.Warnings = append(result.Warnings, "nothing was destroyed: "+planned.Reason)
	}
	return result
}

// noteMissingMaps tells remote workers which claims on a map's machines are by files
// that are gone, since the maps are on this host.
func (a *app) noteMissingMaps(ctx context.Context, c connection, entries []cloudconfig.Entry) error {
	if c.server != nil || entries[0].Request.MapPath == "" {
		return nil
	}
	inventory, err := c.Inventory(ctx)
	if err != nil {
		return err
	}
	missing := map[string][]string{}
	for _, listed := range inventory.Machines {
		key := workflows.Key(listed.Name)
		missing[key] = append(missing[key], a.missingMaps(listed)...)
	}
	for i := range entries {
		entries[i].Request.MissingMaps = missing[workflows.Key(entries[i].Request.Name)]
	}
	return nil
}

func (a *app) missingMaps(listed machine.Listed) []string {
	maps := cloudconfig.Maps{ConfigDir: a.configDir}
	return slices.DeleteFunc(slices.Clone(listed.Maps), maps.Exists)
}
