package gateway

import (
	"context"
	"errors"
	"slices"

	"example.com/muster/internal/chat"
	"example.com/muster/internal/control"
	"example.com/muster/machine"
)

func (j *job) prepareCancel(ctx context.Context) error {
	runs, err := j.runsToCancel(ctx)
	if err != nil {
		return err
	}
	j.Command.Names = nil
	for _, run := range runs {
		j.Command.Names = append(j.Command.Names, run.Name)
		j.Machines = append(j.Machines, machineOf(run))
	}
	// A button has no names, so its cap could not be checked before.
	j.permit = j.permit.For(j.Command)
	for _, run := range runs {
		if failure := j.permit.Machine(run.Profile, run.Name); failure != nil {
			return failure
		}
	}
	if !slices.ContainsFunc(j.Machines, chat.Machine.Open) {
		return machine.Fail(machine.NotWaiting, "there is no open run to cancel").WithRemedy("`status` shows those that are open.")
	}
	j.Stage = chat.Working
	return nil
}

// runsToCancel are the latest of the names, or else those that a request follows.
func (j *job) runsToCancel(ctx context.Context) (runs []control.Run, err error) {
	if j.Command.Request == "" {
		for _, name := range j.Command.Names {
			run, err := j.allowedRun(ctx, name)
			if err != nil {
				return nil, err
			}
			runs = append(runs, run)
		}
		return runs, nil
	}
	asked, err := j.record(ctx, j.Command.Request)
	if errors.Is(err, chat.ErrNoRequest) {
		return nil, nil
	}
	for i := 0; i < len(asked.Machines) && err == nil; i++ {
		if m := asked.Machines[i]; m.Open() {
			var run control.Run
			run, err = j.Refresh(ctx, m.Name, m.RunID)
			runs = append(runs, run)
		}
	}
	return runs, err
}

// allowedRun is the latest run of a machine that the sender may work on.
func (j *job) allowedRun(ctx context.Context, name string) (control.Run, error) {
	run, err := j.Describe(ctx, name)
	if errors.Is(err, control.ErrNoRun) {
		return run, j.permit.Unknown(name)
	}
	if err != nil {
		return run, err
	}
	return run, orNil(j.permit.Machine(run.Profile, name))
}

func (j *job) cancel(ctx context.Context) error {
	if j.expired() {
		return expiredFailure()
	}
	for _, m := range j.Machines {
		// A run that has only just begun may move to another queue meanwhile.
		for runID := ""; m.Open(); {
			run, err := j.Refresh(ctx, m.Name, m.RunID)
			if err != nil {
				return err
			}
			if !run.Open || run.RunID == runID {
				break
			}
			if err := j.RequestCancel(ctx, run); err != nil {
				return err
			}
			runID = run.RunID
		}
	}
	j.Stage = stageOf(j.Machines)
	return nil
}
