//go:build chaos

package chaos

import (
	"math/rand/v2"
	"slices"

	"example.com/muster/machine"
)

// plannedFault is a fault for one machine. It fires at the first call to which it
// applies, once the machine has made a given number of changing calls.
type plannedFault struct {
	kind fault
	from int
	// size, from 0 to 1, is how long an outage or a freeze goes on.
	size float64
}

// machinePlan holds the faults planned for one machine in one command.
type machinePlan struct {
	faults []plannedFault
	calls  int
}

// faultMix is how many of each fault a command gets.
type faultMix []struct {
	kind  fault
	count int
}

func upFaults() faultMix {
	return faultMix{
		{workerKilledBefore, 2}, {workerKilledAfter, 2}, {workerFrozen, 2}, {temporalRestarted, 1}, {requestedTwice, 2},
		{hypervisorOutage, 4}, {masterOutage, 3}, {loginExpired, 12}, {guestRebooted, 12}, {replyDropped, 24}, {requestLost, 16},
	}
}

func destroyFaults() faultMix {
	return faultMix{
		{workerKilledBefore, 1}, {workerKilledAfter, 1}, {workerFrozen, 1}, {temporalRestarted, 1},
		{hypervisorOutage, 2}, {masterOutage, 1}, {loginExpired, 4}, {replyDropped, 6}, {requestLost, 4},
	}
}

// distribute spreads the faults over the machines; calls estimates how many changing
// calls each makes. The rare faults come first in a mix, and are assigned round-robin in
// the order of names.
func (d faultMix) distribute(rng *rand.Rand, names []string, calls func(name string) int) map[string]*machinePlan {
	plans := map[string]*machinePlan{}
	for _, name := range names {
		plans[name] = &machinePlan{}
	}
	assigned := 0
	for _, entry := range d {
		for range entry.count {
			name := names[assigned%len(names)]
			assigned++
			plans[name].faults = append(plans[name].faults, plannedFault{kind: entry.kind, from: rng.IntN(calls(name)), size: rng.Float64()})
		}
	}
	return plans
}

// stormMachines groups a storm's machines by what happens to them.
type stormMachines struct {
	// The steady machines are never cancelled. The kept ones are cancelled and finished
	// later, and the discarded ones are cancelled under --on-failure destroy.
	steady, kept, discarded []string
	working                 string
	cancelIn                map[string]machine.Phase
}

// newStormMachines makes two steady machines on each route, and one to cancel in each
// phase.
func newStormMachines(rng *rand.Rand, s *site) stormMachines {
	c := stormMachines{cancelIn: map[string]machine.Phase{}}
	for _, r := range shuffled(rng, slices.Concat(routes(), routes())) {
		c.steady = append(c.steady, s.newMachine(r))
	}
	for i, phase := range shuffled(rng, machine.ProvisionPhases()) {
		r := routes()[i%len(routes())]
		name := s.newMachine(r)
		c.cancelIn[name] = phase
		// A kept clone that has not moved yet would hold the template's address.
		if r == proxmoxStatic || i < len(machine.ProvisionPhases())/2 {
			c.discarded = append(c.discarded, name)
		} else {
			c.kept = append(c.kept, name)
		}
	}
	// This one is a working minion when it is cancelled, so nothing is undone.
	c.working = s.newMachine(routes()[rng.IntN(len(routes()))])
	c.cancelIn[c.working] = machine.StartAction
	return c
}
