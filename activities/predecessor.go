package activities

import (
	"context"
	"errors"
	"strings"

	"go.temporal.io/sdk/temporal"

	"example.com/muster/machine"
)

// AwaitRun returns the result of a machine's run, once that has ended. The wait has
// no deadline: each step of that run has one.
func (a *Activities) AwaitRun(ctx context.Context, run Execution) (machine.Result, error) {
	return poll(ctx, a, machine.CleanUp, machine.DefaultPolicy(), func(ctx context.Context, s *step) (machine.Result, error) {
		wait := machine.Fail(machine.Busy, "%s has not ended", run.WorkflowID).Waiting("the run " + run.WorkflowID)
		s.pulse.update(s.progress, wait.Error())
		defer s.restartClock()
		looking, cancel := context.WithTimeout(ctx, holderLook)
		defer cancel()
		var result machine.Result
		err := a.Temporal.GetWorkflow(looking, run.WorkflowID, run.RunID).Get(looking, &result)
		if _, ended := errors.AsType[*temporal.WorkflowExecutionError](err); ended || IsNotFound(err) {
			return failedResultIn(err, run), nil
		}
		if err != nil {
			return result, wait
		}
		return result, nil
	})
}

// failedResultIn returns the result that a run's error carries, or else makes one.
func failedResultIn(err error, run Execution) machine.Result {
	var result machine.Result
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		_ = failed.Details(&result) // checked below
	} else if cancelled, ok := errors.AsType[*temporal.CanceledError](err); ok {
		_ = cancelled.Details(&result)
	}
	if result.Failure != nil {
		return result
	}
	_, name, _ := strings.Cut(run.WorkflowID, "/")
	failure := machine.Fail(machine.Cancelled, "the run ended with no result: %v", err).WithRemedy("Run the same command again.")
	return machine.FailedResult(name, machine.Preflight, failure)
}
