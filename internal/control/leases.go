package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"

	"example.com/muster/activities"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// KnownLease returns the lease under a machine's name as its workflow last read it,
// or how that ended. It needs no worker, but only the marker is sure to be right.
func (c *Controller) KnownLease(ctx context.Context, name string) (lease machine.Lease, found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	description, err := c.Temporal.DescribeWorkflowExecution(ctx, activities.LeaseID(name), "")
	if activities.IsNotFound(err) {
		return lease, false, nil
	}
	if err != nil {
		return lease, false, fmt.Errorf("asking Temporal about the lease of %s: %w", name, err)
	}
	info := description.GetWorkflowExecutionInfo()
	lease, found = activities.LeaseOf(info)
	if info.GetCloseTime() == nil || info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		return lease, found, nil
	}
	lease.Closed = info.GetCloseTime().AsTime()
	if lease.State != machine.LeaseEnded {
		lease = lease.Ended(cmp.Or(c.terminationReason(ctx, info), "its workflow was terminated in Temporal"))
	}
	return lease, found, nil
}

// terminationReason returns why a workflow was terminated, or "" if it was not or that cannot
// be read.
func (c *Controller) terminationReason(ctx context.Context, info *workflowpb.WorkflowExecutionInfo) string {
	execution := info.GetExecution()
	history := c.Temporal.GetWorkflowHistory(ctx, execution.GetWorkflowId(), execution.GetRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	if !history.HasNext() {
		return ""
	}
	event, _ := history.Next()
	return event.GetWorkflowExecutionTerminatedEventAttributes().GetReason()
}

// KnownLeases is KnownLease for all that have not ended, by workflows.Key of the
// machine's name. Temporal's list may lag by a moment.
func (c *Controller) KnownLeases(ctx context.Context) (map[string]machine.Lease, error) {
	leases := map[string]machine.Lease{}
	return leases, c.listExecutions(ctx, fmt.Sprintf("WorkflowType = %q AND %s", activities.LeaseWorkflow, isOpen), func(info *workflowpb.WorkflowExecutionInfo) {
		if lease, found := activities.LeaseOf(info); found {
			leases[workflows.Key(lease.Name)] = lease
		}
	})
}

// RequireLeaseWorker returns a *machine.Failure if no worker is running that would end a new
// lease.
func (c *Controller) RequireLeaseWorker(ctx context.Context) error {
	if c.Remote() {
		return nil
	}
	return activities.RequireLeaseWorker(ctx, c.Temporal, workflows.LeaseQueue, c.Dead)
}

// LeasesPaused reports whether this is a state folder on which no `starter serve` runs.
func (c *Controller) LeasesPaused(ctx context.Context) bool {
	if c.Remote() {
		return false
	}
	hasWorker, err := activities.HasWorker(ctx, c.Temporal, workflows.LeaseQueue, c.Dead)
	return err == nil && !hasWorker
}

// ExtendLease adds time to the lease in a machine's marker, and returns the new lease. Only
// lease.Name is required; with a UUID, only that VM's lease is extended. A refusal is a
// *machine.Failure.
func (c *Controller) ExtendLease(ctx context.Context, lease machine.Lease, extension machine.Extension) (machine.Lease, error) {
	extension.ID = cmp.Or(extension.ID, uuid.NewString())
	extended, err := c.editLease(ctx, activities.LeaseEdit{Lease: lease, Extend: &extension})
	if err == nil {
		// If this signal is lost, the lease's workflow still reads the marker before it acts.
		_ = activities.WakeAlarm(ctx, c.Temporal, lease.Name)
	}
	return extended, err
}

// LiftLease removes the lease from a machine's marker, and returns it. If the marker cannot be
// reached, it asks the lease's workflow to do so later, and still returns an error.
func (c *Controller) LiftLease(ctx context.Context, name string, by machine.Person) (machine.Lease, error) {
	lease, err := c.editLease(ctx, activities.LeaseEdit{Lease: machine.Lease{Name: name}, LiftedBy: &by})
	if err == nil {
		// If the lease's workflow stays open, it finds no lease in the marker and does nothing.
		_ = activities.EndAlarm(ctx, c.Temporal, name, lease.Outcome)
		lease.Closed = time.Now().UTC()
		return lease, nil
	}
	if code := machine.CodeOf(err); code == machine.NoLease || code == machine.NameTaken || ctx.Err() != nil {
		return lease, err
	}
	known, found, _ := c.KnownLease(ctx, name)
	if !found || known.State == machine.LeaseEnded || c.Temporal.CancelWorkflow(ctx, activities.LeaseID(name), "") != nil {
		return lease, err
	}
	return lease, fmt.Errorf("the lease of %s is still in its marker, and its workflow has been told to lift it as soon as it can: %w", name, err)
}

func (c *Controller) editLease(ctx context.Context, edit activities.LeaseEdit) (machine.Lease, error) {
	var edited activities.EditedLease
	if err := c.runReadOnly(ctx, activities.EditLeaseWorkflow, &edited, edit); err != nil {
		return edited.Lease, err
	}
	if edited.Refusal != nil {
		return edited.Lease, edited.Refusal
	}
	return edited.Lease, nil
}

// WriteCarriedLeases has the leases that an upgrade has carried over written into their
// markers now, rather than when `starter serve` next runs.
func (c *Controller) WriteCarriedLeases(ctx context.Context, names []string) error {
	var failures []error
	for _, name := range names {
		lease, found, err := c.KnownLease(ctx, name)
		if found && lease.State != machine.LeaseEnded {
			// An edit that changes nothing finds the VM, and finding it writes the lease.
			_, err = c.editLease(ctx, activities.LeaseEdit{Lease: lease})
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("writing the lease of %s into its marker: %w", name, err))
		}
		// The rest would each wait as long, or cost another refused login.
		if code := machine.CodeOf(err); code == machine.HypervisorUnreachable || code == machine.HypervisorLoginFailed {
			break
		}
	}
	return errors.Join(failures...)
}
