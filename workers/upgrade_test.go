package workers

import (
	"testing"

	"example.com/muster/internal/upgrade"
)

// An open run of a type that the migration does not know would be stuck after an upgrade.
func TestTheMigrationKnowsEveryWorkflow(t *testing.T) {
	kinds := upgrade.Machines().Kinds
	for name := range allWorkflows() {
		if _, known := kinds[name]; !known {
			t.Errorf("upgrade.Machines does not say what becomes of an open %s", name)
		}
	}
}
