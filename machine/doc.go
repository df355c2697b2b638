// Package machine is Muster's vocabulary. It imports nothing else of Muster's.
//
// Start with Request, which asks for a machine. The configuration resolves it into a
// Spec, a run takes that through the phases in phase.go, and ends with a Result. The
// Marker is the record that stays on the VM, and a Failure says what went wrong.
//
// What varies is declared once: origins in person.go, phases in phase.go, hypervisor
// drivers in driver.go, and guest systems and transports in system.go.
//
// These types travel in workflow histories and on VMs, so their JSON names are a
// stored format: add fields, never rename them.
package machine
