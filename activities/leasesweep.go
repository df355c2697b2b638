package activities

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"example.com/muster/machine"
)

// SweepResult is the result of SweepLeases.
type SweepResult struct {
	Leases int `json:"leases"`
	// Took is how long the providers needed to list their VMs.
	Took time.Duration `json:"took"`
	// Failure is that of the first provider that could not be asked.
	Failure *machine.Failure `json:"failure,omitempty"`
}

// SweepLeasesInput is the input of SweepLeases.
type SweepLeasesInput struct {
	// Queue is the task queue of the alarms.
	Queue string `json:"queue"`
	// Since is when this Temporal first swept.
	Since time.Time `json:"since,omitzero"`
}

// SweepLeases lists every provider once, and brings the alarms into line with
// the markers. It writes to no hypervisor.
func (a *Activities) SweepLeases(ctx context.Context, in SweepLeasesInput) (SweepResult, error) {
	policy := machine.DefaultPolicy()
	// The next sweep is the retry, and comes late enough to lock no account.
	limits := policy.Phases[machine.Destroy]
	limits.MaxAttempts = 1
	policy.Phases[machine.Destroy] = limits
	return poll(ctx, a, machine.Destroy, policy, func(ctx context.Context, s *step) (SweepResult, error) {
		// The alarms come first, so that one which is set meanwhile is not taken for stale.
		alarms, err := s.openAlarms(ctx)
		if err != nil {
			return SweepResult{}, err
		}
		began := time.Now()
		inventory, err := s.inventoryOf(ctx, "")
		if err != nil {
			return SweepResult{}, withoutWaiting(err)
		}
		leases := firstToEnd(inventory.Machines)
		swept := SweepResult{Leases: len(leases), Took: time.Since(began)}
		for name, lease := range leases {
			if known := alarms[name]; known.VM() == lease.VM() && known.Ends.Equal(lease.Ends) {
				continue
			}
			if err := s.setAlarm(ctx, lease, in.Queue, in.Since); err != nil {
				return swept, err
			}
		}
		if len(inventory.Failures) > 0 {
			swept.Failure = &inventory.Failures[0]
			swept.Failure.Message = s.scrub(swept.Failure.Message)
			return swept, nil
		}
		for name := range alarms {
			if _, leased := leases[name]; leased {
				continue
			}
			if err := WakeAlarm(ctx, a.Temporal, name); err != nil {
				return swept, err
			}
		}
		return swept, nil
	})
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

// openAlarms has their leases by lower-case name. Temporal's list may lag by a moment.
func (s *step) openAlarms(ctx context.Context) (map[string]machine.Lease, error) {
	leases := map[string]machine.Lease{}
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf(`WorkflowType = %q AND ExecutionStatus = "Running"`, LeaseWorkflow)}
	for {
		page, err := s.Temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("listing the leases' workflows: %w", err)
		}
		for _, info := range page.GetExecutions() {
			if lease, found := LeaseOf(info); found {
				leases[strings.ToLower(lease.Name)] = lease
			}
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			return leases, nil
		}
	}
}
