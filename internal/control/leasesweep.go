package control

import (
	"context"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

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
	// The sweep holds no state, so replacing it is the way to have it begin at once.
	options := client.StartWorkflowOptions{
		ID: workflows.LeaseSweepID, TaskQueue: queue, StaticSummary: "Pick up the leases in the markers",
		WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
	}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			interval := sweepRetry
			if _, err := c.ExecuteWorkflow(ctx, options, workflows.LeaseSweepName); err == nil {
				options.WorkflowIDConflictPolicy = enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING
				interval = sweepCheck
			}
			if !pause(ctx, interval) {
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
