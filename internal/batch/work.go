package batch

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"example.com/muster/internal/control"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// Work is the runs that one command follows to their ends.
type Work struct {
	// Names are the machines that will have a result.
	Names []string
	// Cancelling is set if the runs are being cancelled.
	Cancelling bool

	followers []follower
	// shown has the warnings that the user has already seen.
	shown []string
}

// follower follows one run or one fleet to its end, and tells watch of each machine's result.
type follower func(ctx context.Context, watch control.Watcher) error

func (w *Work) add(f follower) { w.followers = append(w.followers, f) }

// Run follows all the runs at once until they end, or ctx does, and may call watch concurrently.
// It returns a result for each of Names. A machine whose end was not seen has a failed result,
// and is also named in unfinished.
func (w Work) Run(ctx context.Context, watch control.Watcher) (results []machine.Result, unfinished []string) {
	indexes := map[string]int{}
	for i, name := range w.Names {
		indexes[workflows.Key(name)] = i
	}
	shown := map[string]bool{}
	for _, warning := range w.shown {
		shown[warning] = true
	}
	var mu sync.Mutex
	// Until a machine's run ends, its result has a phase and no status.
	results = make([]machine.Result, len(w.Names))
	record := func(run control.Run) {
		i, named := indexes[workflows.Key(run.Name)]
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
		run.Warnings = slices.DeleteFunc(slices.Clone(run.Warnings), func(warning string) bool { return shown[warning] })
		watch(run)
	}
	failures := make([]error, len(w.followers))
	var following sync.WaitGroup
	for i, follow := range w.followers {
		following.Go(func() { failures[i] = follow(ctx, record) })
	}
	following.Wait()

	for i, result := range results {
		if result.Status != "" {
			continue
		}
		failure := machine.Fail(machine.TemporalUnreachable, "its end was not seen: %v", cmp.Or(failures...)).
			WithRemedy("The run may still be open. When Temporal is back, run the same command again.")
		results[i] = machine.FailedResult(w.Names[i], cmp.Or(result.Phase, machine.Preflight), failure)
		unfinished = append(unfinished, w.Names[i])
	}
	return results, unfinished
}
