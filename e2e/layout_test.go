package e2e

import (
	"os/exec"
	"strings"
	"testing"
)

// Imports point one way, the product does not import the lab, and the worker does not
// link the Temporal server.
func TestWhatEachPackageMayDependOn(t *testing.T) {
	t.Parallel()
	const module = "example.com/muster/"
	for pkg, forbidden := range map[string][]string{
		"machine":    {module + "internal", module + "activities", "go.temporal.io"},
		"activities": {module + "workflows", module + "workers", module + "internal/lab"},
		"workflows":  {module + "workers", module + "internal/lab"},
		"cmd/worker": {module + "internal/lab", module + "internal/embedded", "go.temporal.io/server"},
		// The gateway has no code with which to log in to a hypervisor or a guest.
		"cmd/chatops": {
			module + "internal/lab", module + "internal/hypervisor/", module + "internal/transport/", "go.temporal.io/server",
		},
		"internal/chat/slackbot": {"go.temporal.io"},
		"internal/chat/httpapi":  {"go.temporal.io"},
	} {
		output, err := exec.Command("go", "list", "-deps", module+pkg).Output()
		must(t, err)
		contains(t, string(output), module+"machine\n")
		for dependency := range strings.Lines(string(output)) {
			for _, prefix := range forbidden {
				if strings.HasPrefix(dependency, prefix) {
					t.Errorf("%s depends on %s", pkg, dependency)
				}
			}
		}
	}
}
