package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"example.com/muster/internal/control"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// mostNamed is how many machines a remark names.
const mostNamed = 10

// drive takes some machines to their ends, and tells watch of each one's result.
type drive func(ctx context.Context, watch control.Watcher) error

// batch is what a command does to its machines.
type batch struct {
	names  []string
	drives []drive
	// warned were shown before the batch began, and are not repeated per machine.
	warned []string
	// cancelling is set where the runs have been asked to stop.
	cancelling bool
}

// runBatch shows progress until every machine has a result, or ctx ends.
func runBatch(ctx context.Context, c connection, b batch) ([]machine.Result, error) {
	progress := display.NewProgress(os.Stderr, b.names)
	places := map[string]int{}
	warned := map[string]bool{}
	for i, name := range b.names {
		places[workflows.Key(name)] = i
	}
	for _, warning := range b.warned {
		warned[warning] = true
	}
	var mu sync.Mutex
	// Until its end a machine has only its phase here, and no status.
	results := make([]machine.Result, len(b.names))
	watch := func(run control.Run) {
		i, named := places[workflows.Key(run.Name)]
		if !named {
			return
		}
		mu.Lock()
		if run.Result != nil {
			results[i] = *run.Result
		} else if results[i].Status == "" {
			results[i].Phase = run.Phase()
		}
		mu.Unlock()
		run.Warnings = slices.DeleteFunc(slices.Clone(run.Warnings), func(warning string) bool { return warned[warning] })
		progress.Update(display.Update{Status: run.Status, Started: run.Started, Doing: run.Doing})
	}
	failures := make([]error, len(b.drives))
	var driving sync.WaitGroup
	for i, drive := range b.drives {
		driving.Go(func() { failures[i] = drive(ctx, watch) })
	}
	driving.Wait()
	progress.Close()
	if ctx.Err() != nil {
		explainInterruption(c, b, results)
		return nil, exitStatus(exitInterrupted)
	}
	for i, result := range results {
		if result.Status == "" {
			results[i] = machine.FailedResult(b.names[i], cmp.Or(result.Phase, machine.Preflight),
				machine.Fail(machine.TemporalUnreachable, "its end was not seen: %v", cmp.Or(failures...)).
					WithRemedy("The run may still be open. When Temporal is back, run the same command again."))
		}
	}
	return results, nil
}

func explainInterruption(c connection, b batch, results []machine.Result) {
	var open []string
	for i, name := range b.names {
		if results[i].Status == "" {
			open = append(open, name)
		}
	}
	fate := "Paused, unless another starter is working on it"
	if c.server == nil {
		fate = "Going on, on the workers"
	}
	fmt.Fprintln(os.Stderr, "\nInterrupted. No work is lost.")
	if len(open) > 0 {
		fmt.Fprintf(os.Stderr, "%s: %s\n", fate, some(open))
	}
	if b.cancelling {
		fmt.Fprintln(os.Stderr, "The cancellation stands. To see its clean-up through, run the same command again.")
		return
	}
	fmt.Fprintln(os.Stderr, "To go on, run the same command again, or `starter resume`.")
	fmt.Fprintln(os.Stderr, "To stop and clean up, `starter cancel NAME` or `starter cancel -m MAP`. Give those the same -c and --state-dir as this one.")
}

// some lists the first few of many.
func some(items []string) string {
	if len(items) > mostNamed {
		items = append(items[:mostNamed:mostNamed], fmt.Sprintf("and %d more", len(items)-mostNamed))
	}
	return display.OneLine(strings.Join(items, ", "))
}

// afterBatch closes the paused fleets that the command has overtaken, and reminds
// the user of the runs that it did not advance. Neither is worth failing for.
func afterBatch(ctx context.Context, c connection) {
	if c.server == nil {
		return
	}
	_ = c.Tidy(ctx)
	runs, _ := openAndQueued(ctx, c, true)
	var paused []string
	for i, state := range statesOf(ctx, c, runs) {
		if run := runs[i]; state == pausedState {
			phase := phaseOf(run)
			if isOpenDestroy(run) {
				phase = "being destroyed"
			}
			paused = append(paused, fmt.Sprintf("%s (%s)", run.Name, phase))
		}
	}
	if len(paused) > 0 {
		fmt.Fprintf(os.Stderr, "Other runs are paused: %s. `starter resume` finishes them.\n", some(paused))
	}
}

// conclude writes the results, and turns them into the exit status.
func (a *app) conclude(results []machine.Result) error {
	if err := a.writeResults(results); err != nil {
		return err
	}
	failed := 0
	refused := 0
	for _, result := range results {
		if result.Failure != nil {
			failed++
			if result.Failure.Code == machine.BadInput {
				refused++
			}
		}
	}
	switch {
	case failed == 0:
		return nil
	case refused == len(results):
		return exitStatus(exitBadInput)
	}
	return exitStatus(exitFailed)
}
