// Package chaos kills, freezes and disconnects the built binaries while they work on the
// lab, and runs random sequences of operator actions. Results are checked against the
// lab's state, never against Muster's own report. Its tests need the build tag "chaos";
// docs/reliability.md has the method and the commands.
//
// Start with tap_test.go, the proxy that injects faults, and points_test.go, which
// injects one at every changing call. storm_test.go injects many at random.
// sequence_test.go runs the operator's actions against the model in model_test.go.
package chaos
