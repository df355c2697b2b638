package main

import (
	"context"
	"errors"
	"slices"

	"example.com/muster/internal/control"
	"example.com/muster/internal/suggest"
	"example.com/muster/workflows"
)

// The states of a machine that has no outcome yet.
const (
	runningState = "running"
	queuedState  = "queued"
	pausedState  = "paused"
)

// withRuns calls work with the named machines' latest runs, or with all. Where
// there is no state folder, work gets no runs and no connection.
func (a *app) withRuns(ctx context.Context, names []string, onlyOpen bool, work func(context.Context, connection, []control.Run) error) error {
	for _, name := range names {
		if err := checkName(name); err != nil {
			return err
		}
	}
	if !a.hasRuns() {
		if len(names) > 0 {
			return badInputf("%w for %s", control.ErrNoRun, names[0])
		}
		return work(ctx, connection{}, nil)
	}
	return a.withTemporal(ctx, func(ctx context.Context, c connection) error {
		runs, err := findRuns(ctx, c, names, onlyOpen)
		if err != nil {
			return err
		}
		return work(ctx, c, runs)
	})
}

func findRuns(ctx context.Context, c connection, names []string, onlyOpen bool) ([]control.Run, error) {
	if len(names) == 0 {
		return openAndQueued(ctx, c, onlyOpen)
	}
	queued, err := c.Queued(ctx)
	if err != nil {
		return nil, err
	}
	var runs []control.Run
	for _, name := range names {
		is := func(run control.Run) bool { return workflows.Key(run.Name) == workflows.Key(name) }
		run, err := c.Describe(ctx, name)
		if err != nil && !errors.Is(err, control.ErrNoRun) {
			return nil, err
		}
		if i := slices.IndexFunc(queued, is); i >= 0 && !run.Open {
			run = queued[i]
		} else if err != nil {
			known, _ := c.List(ctx, false) // only for the hint
			return nil, badInputf("%w%s", err, suggest.Hint(name, runNames(known)))
		}
		if !slices.ContainsFunc(runs, is) {
			runs = append(runs, run)
		}
	}
	return runs, nil
}

// openAndQueued has each machine once: by its open run, else by its place in a
// fleet's queue, else, unless onlyOpen, by the run that ended last.
func openAndQueued(ctx context.Context, c connection, onlyOpen bool) ([]control.Run, error) {
	runs, err := c.Current(ctx, onlyOpen)
	if err != nil {
		return nil, err
	}
	queued, err := c.Queued(ctx)
	places := map[string]int{}
	for i, run := range runs {
		places[workflows.Key(run.Name)] = i
	}
	for _, run := range queued {
		if i, listed := places[workflows.Key(run.Name)]; !listed {
			places[workflows.Key(run.Name)] = len(runs)
			runs = append(runs, run)
		} else if !runs[i].Open {
			runs[i] = run
		}
	}
	return runs, err
}

func runNames(runs []control.Run) []string {
	names := make([]string, len(runs))
	for i, run := range runs {
		names[i] = run.Name
	}
	return names
}

// statesOf gives each run's outcome, or else how it stands.
func statesOf(ctx context.Context, c connection, runs []control.Run) []string {
	stateOf := func(run control.Run, attended string) string {
		if yes, err := c.Attended(ctx, run); err == nil && !yes {
			return pausedState
		}
		return attended
	}
	states := make([]string, len(runs))
	fleets := map[string]string{}
	for i, run := range runs {
		switch {
		case run.Result != nil:
			states[i] = string(run.Result.Status)
		case run.Fleet == "":
			states[i] = stateOf(run, runningState)
		default:
			if fleets[run.Fleet] == "" {
				fleets[run.Fleet] = stateOf(run, queuedState)
			}
			states[i] = fleets[run.Fleet]
		}
	}
	return states
}

func phaseOf(run control.Run) string {
	if run.Fleet != "" {
		return "not started"
	}
	return string(run.Phase())
}
