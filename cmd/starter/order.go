package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/control"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// order is a workflow to be run for each of some entries.
type order struct {
	workflow string
	purpose  machine.Purpose
	entries  []cloudconfig.Entry
	parallel int
	// maxFailures is 0 for no limit.
	maxFailures int
	// ask is the verb to confirm, or "" to go ahead.
	ask string
	// wholeMap is set when the entries are all that one map has, and hard when the
	// machines that it no longer has are to be destroyed.
	wholeMap, hard bool
	// maxDestroy is --max-destroy, or nil for its default.
	maxDestroy *int
	// settled has, by workflows.Key, the results of entries that need no run.
	settled map[string]machine.Result
}

func addParallel(command *cobra.Command, parallel *int) {
	command.Flags().IntVar(parallel, "parallel", workflows.DefaultParallel, "work on at most `N` machines at once")
}

func addMaxFailures(command *cobra.Command, most *int) {
	command.Flags().IntVar(most, "max-failures", 0, "start no more machines once `N` have failed (0 for no limit)")
}

// pages is the order as a fleet takes it. Only building has an order of machines.
func (o order) pages() ([][]workflows.Member, error) {
	if o.parallel < 1 {
		return nil, badInputf("--parallel must be 1 or more, not %d", o.parallel)
	}
	if o.maxFailures < 0 {
		return nil, badInputf("--max-failures must be 0 or more, not %d", o.maxFailures)
	}
	members := make([]workflows.Member, len(o.entries))
	for i, entry := range o.entries {
		members[i].Request = entry.Request
		if o.workflow == workflows.ProvisionName {
			members[i].Requires = entry.Requires
		}
	}
	pages, err := workflows.Paginate(members)
	if err != nil {
		return nil, badInput{err}
	}
	return pages, nil
}

// carryOut checks everything, asks if need be, and only then starts any run.
func (a *app) carryOut(ctx context.Context, o order) error {
	warnings, err := a.checkOrder(o)
	if err != nil {
		return err
	}
	if o.ask != "" {
		if err := requireTerminal(o.ask, len(o.entries)); err != nil {
			return err
		}
	}
	return a.withTemporal(ctx, func(ctx context.Context, c connection) error {
		if err := o.recognizeQueued(ctx, c); err != nil {
			return err
		}
		o.sign(administrator())
		if err := o.checkKeeper(ctx, c); err != nil {
			return err
		}
		if err := sealForWorkers(ctx, c, o.entries, o.purpose); err != nil {
			return err
		}
		more, err := checkThere(ctx, c, requestsOf(o.entries), o.purpose)
		if err != nil {
			return err
		}
		warn(more...)
		a.warnIfOutdated(ctx, c, o)
		surplus, err := a.findSurplus(ctx, c, o)
		if err != nil {
			return err
		}
		plan, err := a.prepareOrder(ctx, c, &o)
		if err != nil {
			return err
		}
		if err := o.confirm(ctx, append(plan, surplus.plan...)); err != nil {
			return err
		}
		warnings = append(warnings, more...)
		results, err := o.run(ctx, c, warnings)
		if err != nil {
			return err
		}
		o.claimHeldBack(ctx, c, results)
		removed, err := a.removeSurplus(ctx, c, surplus, results, warnings)
		if err != nil {
			return err
		}
		results = append(results, removed...)
		remindOfLeases(results)
		afterBatch(ctx, c)
		return a.conclude(results)
	})
}

// prepareOrder returns the plan that is to be shown. A destroy is always planned,
// since that is what binds it to its VMs.
func (a *app) prepareOrder(ctx context.Context, c connection, o *order) ([]machine.Planned, error) {
	switch {
	case o.workflow == workflows.DestroyName:
		return a.planDestroy(ctx, c, o)
	case o.workflow == workflows.ProvisionName && o.ask != "":
		return o.planUp(ctx, c)
	}
	return nil, nil
}

func (o order) sign(requester machine.Person) {
	for i := range o.entries {
		o.entries[i].Request.Requester = requester
	}
}

// recognizeQueued gives a machine that is to be destroyed by name alone the request
// under which it waits, in a fleet or for approval. It may have no VM yet to be found by.
func (o order) recognizeQueued(ctx context.Context, c connection) error {
	if o.workflow != workflows.DestroyName || o.entries[0].Request.Profile != "" {
		return nil
	}
	queued, err := c.Queued(ctx)
	requests := map[string]machine.Request{}
	for _, run := range queued {
		requests[workflows.Key(run.Name)] = run.Queued
	}
	for i, entry := range o.entries {
		request := requests[workflows.Key(entry.Request.Name)]
		if run, _ := c.Describe(ctx, entry.Request.Name); run.AwaitsApproval() && run.Workflow == workflows.ProvisionName {
			request, _ = c.Request(ctx, run) // failing that, it is searched for by name
		}
		if request.Profile != "" {
			// It is still destroyed by name, whichever maps claim it.
			request.MapPath = ""
			request.Unprotect = entry.Request.Unprotect
			o.entries[i].Request = request
		}
	}
	return err
}

// checkOrder judges what it can before Temporal is touched, and shows the warnings.
func (a *app) checkOrder(o order) (warnings []string, err error) {
	// A machine given by name alone has its profile in its marker.
	profiled := slices.DeleteFunc(slices.Clone(o.entries), func(e cloudconfig.Entry) bool {
		return e.Request.Profile == "" && o.purpose != machine.ToEnroll
	})
	if warnings, err = a.checkHere(profiled, o.purpose); err != nil {
		return nil, err
	}
	if _, err := o.pages(); err != nil {
		return nil, err
	}
	warn(warnings...)
	return warnings, nil
}

// run returns a result for each entry, in their order.
func (o order) run(ctx context.Context, c connection, warned []string) ([]machine.Result, error) {
	open := o
	open.entries = slices.DeleteFunc(slices.Clone(o.entries), func(entry cloudconfig.Entry) bool {
		_, settled := o.settled[workflows.Key(entry.Request.Name)]
		return settled
	})
	claim := control.Claim{Workflow: o.workflow, Names: namesOf(requestsOf(open.entries))}
	if o.wholeMap {
		claim.WholeMap = o.entries[0].Request.MapPath
	}
	if err := c.TakeOver(ctx, claim); err != nil {
		return nil, err
	}
	driven, err := open.drive(ctx, c, warned)
	if err != nil {
		return nil, err
	}
	var results []machine.Result
	for _, entry := range o.entries {
		result, settled := o.settled[workflows.Key(entry.Request.Name)]
		if settled {
			warn(result.Warnings...)
		} else {
			result = driven[0]
			driven = driven[1:]
		}
		results = append(results, result)
	}
	return results, nil
}

// drive takes each machine to its end: several through a fleet, one by itself.
func (o order) drive(ctx context.Context, c connection, warned []string) ([]machine.Result, error) {
	if len(o.entries) == 0 {
		return nil, nil
	}
	pages, err := o.pages()
	if err != nil {
		return nil, err
	}
	return runBatch(ctx, c, batch{names: namesOf(requestsOf(o.entries)), warned: warned, drives: []drive{func(ctx context.Context, watch control.Watcher) error {
		if len(o.entries) == 1 {
			return c.Drive(ctx, o.workflow, o.entries[0].Request, watch)
		}
		settings := workflows.FleetInput{Workflow: o.workflow, Parallel: min(o.parallel, workflows.MaxParallel), MaxFailures: o.maxFailures}
		fleet, err := c.StartFleet(ctx, settings, pages)
		if err != nil {
			return err
		}
		return c.FollowFleet(ctx, fleet, watch)
	}}})
}
