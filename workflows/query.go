package workflows

import (
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// QueryName is the name of the Query workflow.
const QueryName = "Query"

// Query returns a page of the VMs on the providers, ours or not.
func Query(ctx workflow.Context, query machine.Query, cursor machine.Cursor) (machine.Page[machine.QueriedNode], error) {
	var queries *activities.Queries
	in := activities.ListNodesInput{Query: query, Cursor: cursor}
	return runSingleActivity[machine.Page[machine.QueriedNode]](ctx, "Ask each provider for its VMs", queries.ListNodes, in)
}
