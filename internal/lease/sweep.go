package lease

import (
	"context"
	"slices"
	"strings"
	"time"

	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// SweepResult is the result of Sweep.
type SweepResult struct {
	Leases int `json:"leases"`
	// Took is how long the providers needed to list their VMs.
	Took time.Duration `json:"took"`
	// Failure is that of the first provider that could not be asked.
	Failure *machine.Failure `json:"failure,omitempty"`
}

// SweepInput is the input of Sweep.
type SweepInput struct {
	// Queue is the task queue of the alarms.
	Queue string `json:"queue"`
	// Since is when this Temporal first swept.
	Since time.Time `json:"since,omitzero"`
}

// Sweep lists every provider once, and brings the alarms into line with
// the markers. It writes to no hypervisor.
func (l *Manager) Sweep(ctx context.Context, s *step.Step, in SweepInput) (SweepResult, error) {
	// The alarms come first, so that one which is set meanwhile is not taken for stale.
	alarms, err := l.Alarms.ListOpen(ctx)
	if err != nil {
		return SweepResult{}, err
	}
	began := time.Now()
	inventory, err := l.Lister.ListByName(ctx, s, "")
	if err != nil {
		return SweepResult{}, step.FailOnSecretOutage(err)
	}
	leases := firstToEnd(inventory.Machines)
	result := SweepResult{Leases: len(leases), Took: time.Since(began)}
	for name, lease := range leases {
		if known := alarms[name]; known.VM() == lease.VM() && known.Ends.Equal(lease.Ends) {
			continue
		}
		if err := l.Alarms.Set(ctx, lease, in.Queue, in.Since); err != nil {
			return result, err
		}
	}
	if len(inventory.Failures) > 0 {
		result.Failure = &inventory.Failures[0]
		result.Failure.Message = s.Scrub(result.Failure.Message)
		return result, nil
	}
	for name := range alarms {
		if _, leased := leases[name]; leased {
			continue
		}
		if err := l.Alarms.Wake(ctx, name); err != nil {
			return result, err
		}
	}
	return result, nil
}

// firstToEnd has the leases by lower-case name. A name has one alarm, so of two VMs that
// bear it the second gets that once the first has gone.
func firstToEnd(machines []machine.Listed) map[string]machine.Lease {
	leases := map[string]machine.Lease{}
	for _, listed := range withoutUnusedClones(machines) {
		if listed.Lease == nil {
			continue
		}
		name := strings.ToLower(listed.Name)
		if other, found := leases[name]; !found || listed.Lease.Ends.Before(other.Ends) {
			leases[name] = *listed.Lease
		}
	}
	return leases
}

// withoutUnusedClones leaves out each clone that lost a race to another of its name. Such
// a clone is removed with the machine, so its copy of the lease means nothing.
func withoutUnusedClones(machines []machine.Listed) []machine.Listed {
	justCloned := func(listed machine.Listed) bool { return listed.Status == machine.Unfinished && listed.Phase == "" }
	settled := map[string]bool{}
	for _, listed := range machines {
		if !justCloned(listed) {
			settled[strings.ToLower(listed.Name)] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(machines), func(listed machine.Listed) bool {
		return justCloned(listed) && settled[strings.ToLower(listed.Name)]
	})
}
