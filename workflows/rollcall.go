package workflows

import (
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// RollCall shows that a worker is up, and returns its description of itself.
func RollCall(ctx workflow.Context) (roster machine.WorkerInfo, err error) {
	var checkups *activities.Checkups
	err = workflow.ExecuteLocalActivity(withSingleLocalAttempt(ctx, "Read the configuration"), checkups.ReadRoster).Get(ctx, &roster)
	return roster, err
}
