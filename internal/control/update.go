package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"example.com/muster/activities"
	"example.com/muster/internal/sleep"
	"example.com/muster/machine"
)

const (
	// updateAttemptTimeout is how long one attempt waits before the run is described again.
	updateAttemptTimeout = 5 * time.Second
	// updateTimeout bounds all the attempts, and is long enough for a worker to restart.
	updateTimeout = time.Minute
)

// errUnanswered means that an update should be sent again, if it still makes sense.
var errUnanswered = errors.New("the update was not answered")

// untilAnswered repeats attempt while it returns errUnanswered. Each attempt gets the same
// update ID, so that Temporal applies the update only once.
func untilAnswered(ctx context.Context, name string, attempt func(updateID string) error) error {
	id := uuid.NewString()
	for deadline := time.Now().Add(updateTimeout); time.Now().Before(deadline); {
		if err := attempt(id); !errors.Is(err, errUnanswered) {
			return err
		}
		if !sleep.For(ctx, followInterval) {
			return ctx.Err()
		}
	}
	return machine.Fail(machine.TimedOut, "no worker answered for %s within %s", name, updateTimeout).
		WithRemedy("Start `worker` or `starter serve`. Then look at the status before you try again, since this may still take effect.")
}

// update sends an update and waits for its result. It returns the workflow's refusal as a
// *machine.Failure.
func (c *Controller) update(ctx context.Context, options client.UpdateWorkflowOptions, result any) error {
	ctx, cancel := context.WithTimeout(ctx, updateAttemptTimeout)
	defer cancel()
	options.WaitForStage = client.WorkflowUpdateStageCompleted
	handle, err := c.Temporal.UpdateWorkflow(ctx, options)
	if err == nil {
		err = handle.Get(ctx, result)
	}
	if err == nil {
		return nil
	}
	if denied, ok := errors.AsType[*serviceerror.PermissionDenied](err); ok {
		return fmt.Errorf("sending the update %s to %s: %w", options.UpdateName, options.WorkflowID, denied)
	}
	if failure := activities.FailureOf(err); failure.Code != machine.Internal {
		return failure
	}
	// The workflow may have closed meanwhile, which the next attempt finds out.
	return errUnanswered
}
