package workflows

import (
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// List returns a page of the machines that the hypervisors hold of ours.
func List(ctx workflow.Context, cursor machine.Cursor) (machine.Page[machine.Listed], error) {
	var queries *activities.Queries
	return runSingleActivity[machine.Page[machine.Listed]](ctx, "Ask each provider for our VMs", queries.ListMachines, cursor)
}
