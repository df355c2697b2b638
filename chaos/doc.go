// Package chaos kills, freezes and cuts off the built binaries while they work on
// the lab, plays random sequences of what operators do, and lets the lab's state
// judge. Its tests need the build tag "chaos"; docs/reliability.md has the method
// and the commands.
package chaos
