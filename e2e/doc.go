// Package e2e tests the built binaries against the lab. Results are checked against the
// lab's state, never against Muster's own report.
//
// Start with site_test.go, which starts a lab and runs starter on it, and
// process_test.go, which has the assertions on a command.
package e2e
