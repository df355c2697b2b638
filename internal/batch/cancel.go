package batch

import (
	"context"
	"errors"

	"example.com/muster/internal/control"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// Cancel cancels the runs of the machines that takeover names, and follows them through their
// clean-up. known has the runs that the caller found, and alreadyEnded is called for each
// of those that turns out to need no cancelling.
func (r Runner) Cancel(ctx context.Context, takeover control.Takeover, known []control.Run, alreadyEnded func(control.Run)) ([]machine.Result, error) {
	if err := r.Control.RequireWorker(ctx); err != nil {
		return nil, err
	}
	// The fleets come first, or they would start their next machine as each run ends.
	if err := r.Control.TakeOver(ctx, takeover); err != nil {
		return nil, err
	}
	runs, err := r.runsToCancel(ctx, takeover.Names, known, alreadyEnded)
	if err != nil {
		return nil, err
	}
	work := Work{Names: control.Names(runs), Cancelling: true}
	for _, run := range runs {
		work.add(func(ctx context.Context, watch control.Watcher) error { return r.Control.Cancel(ctx, run, watch) })
	}
	return r.Follow(ctx, work)
}

// runsToCancel describes each machine again, since a fleet may have started it after
// known was read. It leaves out a machine that has no open run and is not in known.
func (r Runner) runsToCancel(ctx context.Context, names []string, known []control.Run, alreadyEnded func(control.Run)) (runs []control.Run, err error) {
	earlier := map[string]control.Run{}
	for _, run := range known {
		earlier[workflows.Key(run.Name)] = run
	}
	for _, name := range names {
		run, err := r.Control.Describe(ctx, name)
		if err != nil && !errors.Is(err, control.ErrNoRun) {
			return nil, err
		}
		switch before, listed := earlier[workflows.Key(name)]; {
		case run.Open:
			runs = append(runs, run)
		case listed && before.Fleet != "" && run.Started.Before(before.Started):
			runs = append(runs, before)
		case listed:
			alreadyEnded(run)
			runs = append(runs, run)
		}
	}
	return runs, nil
}
