package batch

import (
	"context"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/control"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// Resume follows runs and fleets to their ends, and returns a result for each of runs.
// All go on at once, as they did before the pause, since one may be waiting for another.
func (r Runner) Resume(ctx context.Context, runs []control.Run, fleets []control.Fleet) ([]machine.Result, error) {
	work := Work{Names: control.Names(runs)}
	inFleet := map[string]bool{}
	for _, fleet := range fleets {
		unfinished := map[string]bool{}
		for _, name := range fleet.Unfinished() {
			unfinished[workflows.Key(name)] = true
			inFleet[workflows.Key(name)] = true
		}
		work.add(func(ctx context.Context, watch control.Watcher) error {
			return r.Control.FollowFleet(ctx, fleet, func(run control.Run) {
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
			return nil, badinput.Errorf("%s has not started, and waits for its turn in a fleet: "+
				"`starter resume` without names goes on with that, and `starter up` builds it alone", run.Name)
		default:
			work.add(func(ctx context.Context, watch control.Watcher) error {
				return r.Control.Follow(ctx, run.Name, run.RunID, watch)
			})
		}
	}
	return r.Follow(ctx, work)
}
