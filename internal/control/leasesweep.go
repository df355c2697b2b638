package control

import (
	"context"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"example.com/muster/activities"
	"example.com/muster/internal/sleep"
	"example.com/muster/workflows"
)

// How soon the sweep is started again after Temporal refused that, and how often it is
// otherwise checked to be open.
const (
	sweepRetry = 5 * time.Second
	sweepCheck = time.Minute
)

// StartLeaseSweep has the workers on queue pick up the leases in the markers now, and
// keeps that going until stop is called.
func StartLeaseSweep(c client.Client, queue string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	// Replacing the sweep is the way to have it begin at once.
	options := client.StartWorkflowOptions{
		ID: workflows.LeaseSweepID, TaskQueue: queue, StaticSummary: "Pick up the leases in the markers",
		WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
	}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			interval := sweepRetry
			if startSweep(ctx, c, options) == nil {
				options.WorkflowIDConflictPolicy = enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING
				interval = sweepCheck
			}
			if !sleep.For(ctx, interval) {
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// startSweep gives the new sweep the input of the last one, if there has been one.
func startSweep(ctx context.Context, c client.Client, options client.StartWorkflowOptions) error {
	last, err := c.DescribeWorkflowExecution(ctx, options.ID, "")
	if err != nil && !activities.IsNotFound(err) {
		return err
	}
	var in workflows.LeaseSweepInput
	memo := last.GetWorkflowExecutionInfo().GetMemo().GetFields()[workflows.LeaseSweepKey]
	if memo == nil || converter.GetDefaultDataConverter().FromPayload(memo, &in) != nil {
		in.Since = time.Now()
	}
	options.Memo = map[string]any{workflows.LeaseSweepKey: in}
	_, err = c.ExecuteWorkflow(ctx, options, workflows.LeaseSweepName, in)
	return err
}
