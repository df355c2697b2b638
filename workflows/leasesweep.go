package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// A namespace has one LeaseSweep, however many workers it has.
const (
	LeaseSweepName = "LeaseSweep"
	LeaseSweepID   = "lease-sweep"
	// LeaseSweepKey names the memo that repeats the input, for the sweep's successor.
	LeaseSweepKey = "sweep"
)

// LeaseSweepInput is all that one sweep passes on to the next.
type LeaseSweepInput struct {
	// Since is when the namespace had its first sweep.
	Since time.Time `json:"since,omitzero"`
}

const (
	minSweepInterval = time.Minute
	maxSweepInterval = time.Hour
	// sweepIntervalFactor is how many times longer than a sweep the pause after it is.
	sweepIntervalFactor = 200
	// maxSweepBackOff bounds the pause while a provider cannot be asked.
	maxSweepBackOff = 15 * time.Minute
	sweepsPerRun    = 200
)

// LeaseSweep starts a Lease workflow for each lease in the markers that has none, at
// once and then periodically. So a lease is enforced even if the Temporal in which it
// began is lost.
func LeaseSweep(ctx workflow.Context, in LeaseSweepInput) error {
	sweep := activities.SweepLeasesInput{Queue: workflow.GetInfo(ctx).TaskQueueName, Since: in.Since}
	var steps activities.Activities
	var backOff time.Duration
	for range sweepsPerRun {
		var swept activities.SweepResult
		listing := withLeaseOptions(ctx, "Look for leases in the markers", machine.Destroy)
		if err := workflow.ExecuteActivity(listing, steps.SweepLeases, sweep).Get(ctx, &swept); err != nil {
			swept.Failure = activities.FailureOf(err)
		}
		details := fmt.Sprintf("The markers had %d leases at %s.", swept.Leases, machine.FormatTime(workflow.Now(ctx)))
		if swept.Failure == nil {
			backOff = 0
		} else {
			backOff = min(max(2*backOff, minSweepInterval), maxSweepBackOff)
			details += " Some may be missing:\n\n" + codeBlock(swept.Failure.Message)
			workflow.GetLogger(ctx).Warn("Some leases may not have been picked up.", "error", swept.Failure.Message)
		}
		workflow.SetCurrentDetails(ctx, details)
		pause := min(max(swept.Took*sweepIntervalFactor, minSweepInterval, backOff), maxSweepInterval)
		if err := workflow.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return workflow.NewContinueAsNewError(ctx, LeaseSweepName, in)
}
