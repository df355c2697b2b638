package batch

import (
	"context"
	"fmt"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/control"
	"example.com/muster/internal/resolve"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// A run keeps the settings that it began with. A command that joined it after the files
// were edited would report as ready a machine that differs from its profile.

// joinedRun is an open run that the command would join, and the request that joins it.
type joinedRun struct {
	control.Run
	request machine.Request
}

// joinedRuns returns the builds and enrolments that the order would join.
func (r Runner) joinedRuns(ctx context.Context, o Order) ([]joinedRun, error) {
	if o.Workflow != workflows.ProvisionName && o.Workflow != workflows.EnrollName {
		return nil, nil
	}
	runs, err := r.Control.List(ctx, true)
	if err != nil {
		return nil, err
	}
	open := map[string]bool{}
	for _, run := range runs {
		open[workflows.Key(run.Name)] = true
	}
	var joined []joinedRun
	for _, request := range Requests(o.Entries) {
		if !open[workflows.Key(request.Name)] {
			continue
		}
		run, joins, err := r.Control.WouldJoin(ctx, o.Workflow, request)
		if err != nil {
			return nil, err
		}
		// The spelling of the name is no setting, and the run keeps its own.
		request.Name = run.Name
		// A run without a digest has yet to read the files.
		if joins && run.Digest != "" {
			joined = append(joined, joinedRun{run, request})
		}
	}
	return joined, nil
}

// openDigests has the digests of the joined runs, for a remote worker to compare.
func (r Runner) openDigests(ctx context.Context, o Order) (map[string]string, error) {
	joined, err := r.joinedRuns(ctx, o)
	digests := map[string]string{}
	for _, run := range joined {
		digests[run.request.Name] = run.Digest
	}
	return digests, err
}

// outdatedRuns returns the paused builds in a state folder that began with other settings
// than the files now give. It fails for any other such run, as that cannot be replaced.
func (r Runner) outdatedRuns(ctx context.Context, o Order) ([]control.Run, error) {
	if r.Control.Remote() {
		return nil, nil
	}
	joined, err := r.joinedRuns(ctx, o)
	if err != nil || len(joined) == 0 {
		return nil, err
	}
	config, err := cloudconfig.Load(r.ConfigDir)
	if err != nil {
		return nil, err
	}
	var paused []control.Run
	for _, run := range joined {
		now, err := config.Offline().Resolve(cloudconfig.Entries(run.request), o.Purpose)
		if err != nil {
			continue // only the run can tell, as with settings that are kept in Vault
		}
		spec := now.Machines[0].Spec
		spec.TaskQueue = ""
		if spec.Digest() == run.Digest {
			continue
		}
		hasWorker, err := r.Control.HasWorker(ctx, run.Run)
		if err != nil {
			return nil, err
		}
		if hasWorker || run.Workflow != workflows.ProvisionName {
			return nil, resolve.OutdatedRun(run.request.Name)
		}
		paused = append(paused, run.Run)
	}
	return paused, nil
}

// discardRuns ends paused builds without a clean-up. Their successors go on from the marker.
func (r Runner) discardRuns(ctx context.Context, runs []control.Run) error {
	for _, run := range runs {
		if err := r.Control.Terminate(ctx, run, "A later command goes on with the present settings."); err != nil {
			return err
		}
		r.Warn(fmt.Sprintf("the files have changed since the paused run for %s began, so a new run goes on with the present settings", run.Name))
	}
	return nil
}
