package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// The names of an examiner's workflows. They end within seconds, so no run of them
// outlives an upgrade, and they use no search attribute, which may be missing.
const (
	RollCallName = "RollCall"
	CheckupName  = "Checkup"
)

// LongestCheckup bounds the time that a Checkup may be given.
const LongestCheckup = 15 * time.Second

// ExaminerQueue is where the workers of queue answer doctor, ready or not.
func ExaminerQueue(queue string) string { return queue + ".doctor" }

// RollCall shows that a worker is up, and returns what it says of itself.
func RollCall(ctx workflow.Context) (roster machine.WorkerInfo, err error) {
	var checkups *activities.Checkups
	err = workflow.ExecuteLocalActivity(onceHere(ctx, "Read the configuration"), checkups.ReadRoster).Get(ctx, &roster)
	return roster, err
}

// Checkup checks the site from a worker. limit counts from the workflow's start,
// so it covers the wait for that worker, and no two hosts' clocks are compared.
func Checkup(ctx workflow.Context, limit time.Duration) (checks []machine.Check, err error) {
	var checkups *activities.Checkups
	if limit <= 0 || limit > LongestCheckup {
		limit = LongestCheckup
	}
	limit -= workflow.Now(ctx).Sub(workflow.GetInfo(ctx).WorkflowStartTime)
	err = workflow.ExecuteLocalActivity(onceHere(ctx, "Check the site"), checkups.ExamineSite, limit).Get(ctx, &checks)
	return checks, err
}

// onceHere allows no retry, which would repeat a refused login.
func onceHere(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		Summary: summary, StartToCloseTimeout: briefTimeout, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	})
}
