// Package needs lets a test depend on a program that a user may not have. Call [Program]
// for a program on PATH, and [Skip] for anything else.
package needs

import (
	"os"
	"os/exec"
	"testing"
)

// Skip skips the test for lack of something, or fails it where
// MUSTER_REQUIRE_PROGRAMS is 1, as in CI.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("MUSTER_REQUIRE_PROGRAMS") == "1" {
		t.Fatalf("required here: %s", reason)
	}
	t.Skip(reason)
}

// Program returns the path of a program on PATH, or calls Skip.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Skip(t, name+" is not on PATH")
	}
	return path
}
