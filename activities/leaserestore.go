package activities

import (
	"context"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"

	"example.com/muster/machine"
)

// A VM that is restored from a backup, or reverted to a vCenter snapshot, has the marker
// of that time. What an alarm remembers never destroys a VM, but here it saves one.

// vmWasGone is the outcome of a lease whose VM could not be found.
const vmWasGone = "its VM was no longer there, so nothing was destroyed"

// leaseWasOver reports whether this very lease has been lifted, or has already had its
// VM destroyed. A VM that was only out of sight keeps its lease. If Temporal has no
// record of the lease, it counts as over only where that record may have expired.
func (s *step) leaseWasOver(ctx context.Context, lease machine.Lease, sweepingSince time.Time) (bool, error) {
	description, err := s.Temporal.DescribeWorkflowExecution(ctx, LeaseID(lease.Name), "")
	if err != nil && !IsNotFound(err) {
		return false, fmt.Errorf("asking Temporal about %s: %w", LeaseID(lease.Name), err)
	}
	info := description.GetWorkflowExecutionInfo()
	last, found := LeaseOf(info)
	if !found || last.VM() != lease.VM() || last.Run != lease.Run {
		return s.recordMayHaveExpired(ctx, lease, sweepingSince)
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

// recordMayHaveExpired reports whether this Temporal could have seen the lease end and
// have forgotten that since. A live lease would have had an open alarm all along, so one
// that turns up so late has come back with an old backup.
func (s *step) recordMayHaveExpired(ctx context.Context, lease machine.Lease, sweepingSince time.Time) (bool, error) {
	if sweepingSince.IsZero() || lease.SetAt.IsZero() {
		return false, nil
	}
	request := &workflowservice.DescribeNamespaceRequest{Namespace: activity.GetInfo(ctx).Namespace}
	namespace, err := s.Temporal.WorkflowService().DescribeNamespace(ctx, request)
	if err != nil {
		return false, fmt.Errorf("asking Temporal how long it keeps histories: %w", err)
	}
	retention := namespace.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration()
	return time.Since(lease.SetAt) > retention && time.Since(sweepingSince) > retention, nil
}

// lostExtension reports whether the marker's term ends before an extension that an alarm
// knows of. Once the build is over, nothing else moves the end of a lease back.
func lostExtension(known machine.Lease, term *machine.LeaseTerm) bool {
	return term != nil && known.Extended && known.AfterBuild == "" && known.Run == term.Run && known.Ends.After(term.Ends)
}
