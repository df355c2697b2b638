package activities

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/internal/attempt"
)

func TestACheckVouchesOnlyForTheHeartbeatTimeout(t *testing.T) {
	const heartbeatTimeout = time.Minute
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	env.RegisterActivityWithOptions(func(ctx context.Context) error {
		// No heartbeat goes out by itself, as in a frozen process.
		p := &pulse{activityCtx: ctx, temporal: server{}}
		ctx = attempt.With(ctx, p)

		p.noteLive(time.Now().Add(-heartbeatTimeout))
		if err := attempt.StillLive(ctx); !errors.Is(err, attempt.ErrLapsed) {
			t.Errorf("a timeout after the last heartbeat, got %v", err)
		}
		if err := errors.Join(attempt.Check(ctx), attempt.StillLive(ctx)); err != nil {
			t.Errorf("just after a heartbeat, got %v", err)
		}
		if left := time.Until(p.LiveUntil()); left >= heartbeatTimeout {
			t.Errorf("the attempt is taken to be live for %v", left)
		}
		return nil
	}, activity.RegisterOptions{Name: "step"})
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Hour, HeartbeatTimeout: heartbeatTimeout})
		return workflow.ExecuteActivity(ctx, "step").Get(ctx, nil)
	})
	if err := env.GetWorkflowError(); err != nil {
		t.Fatal(err)
	}
}
