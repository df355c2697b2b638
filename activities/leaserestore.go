package activities

import (
	"context"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"

	"example.com/muster/machine"
)

// A VM that is restored from a backup, or reverted to a vCenter snapshot, has the marker
// of that time. What an alarm remembers never destroys a VM, but here it saves one.

// vmWasGone is the outcome of a lease whose VM could not be found.
const vmWasGone = "its VM was no longer there, so nothing was destroyed"

// leaseWasOver reports whether this very lease has been lifted, or has already had its
// VM destroyed. A VM that was only out of sight keeps its lease.
func (s *step) leaseWasOver(ctx context.Context, lease machine.Lease) (bool, error) {
	description, err := s.Temporal.DescribeWorkflowExecution(ctx, LeaseID(lease.Name), "")
	if err != nil && !notFound(err) {
		return false, fmt.Errorf("asking Temporal about %s: %w", LeaseID(lease.Name), err)
	}
	info := description.GetWorkflowExecutionInfo()
	last, found := LeaseOf(info)
	if !found || last.VM() != lease.VM() || last.Run != lease.Run {
		return false, nil
	}
	if info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		return last.State == machine.LeaseEnded && last.Outcome != vmWasGone, nil
	}
	history := s.Temporal.GetWorkflowHistory(ctx, LeaseID(lease.Name), info.GetExecution().GetRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	if !history.HasNext() {
		return false, nil
	}
	end, err := history.Next()
	endedByUs := len(end.GetWorkflowExecutionTerminatedEventAttributes().GetDetails().GetPayloads()) > 0
	return endedByUs, err
}

// lostExtension reports whether the marker's term ends before an extension that an alarm
// knows of. Once the build is over, nothing else moves the end of a lease back.
func lostExtension(known machine.Lease, term *machine.LeaseTerm) bool {
	return term != nil && known.Extended && known.AfterBuild == "" && known.Run == term.Run && known.Ends.After(term.Ends)
}
