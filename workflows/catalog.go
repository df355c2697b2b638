package workflows

import (
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// CatalogName is the name of the Catalog workflow.
const CatalogName = "Catalog"

// Catalog returns the providers and profiles in a worker's files.
func Catalog(ctx workflow.Context) (machine.Catalog, error) {
	var queries *activities.Queries
	return runSingleActivity[machine.Catalog](ctx, "Read the configuration", queries.ReadCatalog)
}
