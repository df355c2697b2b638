// Package bench measures the built starter against the lab, and prints each figure beside
// its target. It has only benchmarks, behind the build tag bench: see
// docs/reliability.md.
//
// Start with main_test.go, which builds starter and prints the table, and site_test.go,
// the fixture. Each Benchmark function has its own file.
package bench
