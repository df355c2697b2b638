package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"example.com/muster/internal/control"
	"example.com/muster/workflows"
)

func (a *app) resumeCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "resume [NAME...]",
		Short: "Finish paused runs",
		Long: `Without an external Temporal, a run pauses when the starter that works on it
ends. This takes the named runs to their ends, or without names every open run
and the machines that still wait for their turn.

A paused destroy is finished only if you say so, at the question or with -y.`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, names []string) error {
			return a.withRuns(command.Context(), names, true, func(ctx context.Context, c connection, runs []control.Run) error {
				return a.resume(ctx, c, runs, len(names) == 0, yes)
			})
		},
	}
	addYes(command, &yes)
	return command
}

func (a *app) resume(ctx context.Context, c connection, runs []control.Run, whole, yes bool) error {
	if len(runs) == 0 {
		fmt.Fprintln(os.Stderr, "No run is paused.")
		return a.conclude(nil)
	}
	if err := c.RequireWorker(ctx); err != nil {
		return err
	}
	var fleets []control.Fleet
	if whole {
		var err error
		if fleets, err = c.Fleets(ctx); err != nil {
			return err
		}
	}
	if !yes && c.server != nil {
		finish, err := confirmDestroys(ctx, runs)
		if err != nil {
			return err
		}
		if !finish {
			runs = slices.DeleteFunc(runs, isOpenDestroy)
			fleets = slices.DeleteFunc(fleets, func(fleet control.Fleet) bool { return fleet.Workflow() == workflows.DestroyName })
		}
	}
	// All go on at once, as they did before: one may be waiting for another.
	b := batch{names: runNames(runs)}
	inFleet := map[string]bool{}
	for _, fleet := range fleets {
		unfinished := map[string]bool{}
		for _, name := range fleet.Unfinished() {
			unfinished[workflows.Key(name)] = true
			inFleet[workflows.Key(name)] = true
		}
		b.drives = append(b.drives, func(ctx context.Context, watch control.Watcher) error {
			return c.FollowFleet(ctx, fleet, func(run control.Run) {
				if unfinished[workflows.Key(run.Name)] {
					watch(run)
				}
			})
		})
	}
	for _, run := range runs {
		switch {
		case inFleet[workflows.Key(run.Name)]:
		case run.Fleet != "":
			return badInputf("%s has not started, and waits for its turn in a fleet: `starter resume` without names goes on with that, and `starter up` builds it alone", run.Name)
		default:
			b.drives = append(b.drives, func(ctx context.Context, watch control.Watcher) error {
				return c.Follow(ctx, run.Name, run.RunID, watch)
			})
		}
	}
	results, err := runBatch(ctx, c, b)
	if err != nil {
		return err
	}
	afterBatch(ctx, c)
	return a.conclude(results)
}

func isOpenDestroy(run control.Run) bool { return run.Open && run.Workflow == workflows.DestroyName }

// confirmDestroys asks whether the destroys among runs are to be finished, since
// whoever interrupted one may have meant to stop it. Without a yes the other runs
// still go on, and if there are none the command is refused.
func confirmDestroys(ctx context.Context, runs []control.Run) (finish bool, err error) {
	var names []string
	for _, run := range runs {
		if isOpenDestroy(run) {
			names = append(names, run.Name)
		}
	}
	if len(names) == 0 {
		return true, nil
	}
	err = confirm(ctx, "finish destroying", names)
	if err == nil || ctx.Err() != nil {
		return err == nil, err
	}
	warn("the paused destroy of " + some(names) + " is not finished. `starter resume -y` finishes it, and `starter cancel NAME` stops it")
	if len(names) == len(runs) {
		return false, err
	}
	return false, nil
}
