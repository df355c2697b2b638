package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"

	"example.com/muster/internal/chat"
	"example.com/muster/internal/control"
	"example.com/muster/machine"
)

// A run that does not change is polled less and less often, between these intervals.
const (
	minPollInterval = 250 * time.Millisecond
	maxPollInterval = 5 * time.Second
)

// Watch returns the machines once one has changed, or nil if none does within timeout.
func (s *steps) Watch(ctx context.Context, report chat.Report, timeout time.Duration) ([]chat.Machine, error) {
	defer startHeartbeat(ctx)()
	before, _ := json.Marshal(report.Machines) // it was read from JSON
	for began := time.Now(); ; {
		machines := slices.Clone(report.Machines)
		for i := range machines {
			if err := s.temporal.refresh(ctx, &machines[i], report.Command.TTL != ""); err != nil {
				return nil, err
			}
		}
		if now, _ := json.Marshal(machines); !bytes.Equal(before, now) {
			return machines, nil
		}
		quiet := time.Since(began)
		if quiet >= timeout {
			return nil, nil
		}
		// Many machines are polled less often, to spare Temporal.
		interval := max(quiet/20, minPollInterval*time.Duration(1+len(machines)/4))
		select {
		case <-time.After(min(interval, maxPollInterval)):
		case <-activity.GetWorkerStopChannel(ctx):
			return nil, nil // another replica goes on at once
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// refresh reads the machine's run or, once that has ended, its lease.
func (c *connection) refresh(ctx context.Context, m *chat.Machine, leased bool) error {
	if m.Leased() {
		return c.refreshLease(ctx, m)
	}
	if !m.Open() {
		return nil
	}
	run, err := c.Refresh(ctx, m.Name, m.RunID)
	if errors.Is(err, control.ErrNoRun) {
		m.Status = "unknown"
		m.Detail = "Temporal no longer has its run"
		return nil
	}
	if err != nil {
		return err
	}
	*m = machineOf(run)
	// A lease from an earlier run is among the warnings, and is its own holder's to follow.
	if !run.Open && leased && run.Result.Status != machine.Unchanged {
		if lease := run.Result.Lease; lease != nil && lease.Holder == run.Requester {
			setLease(m, *lease)
		}
	}
	return nil
}

// refreshLease follows the lease's workflow, which is cheap to ask. Only when that has
// ended does it read the marker, as the lease may outlive it.
func (c *connection) refreshLease(ctx context.Context, m *chat.Machine) error {
	lease, found, err := c.KnownLease(ctx, m.Name)
	if err != nil {
		return err
	}
	if !found || lease.VM() != m.Lease.VM() {
		lease = m.Lease.Ended("Temporal has its outcome no longer, or that of a later machine of the name")
	}
	if lease.State == machine.LeaseEnded {
		markers, err := c.ReadLeases(ctx, []string{m.Name})
		if err != nil || markers.Unread != nil {
			return err // it is asked again at the next refresh
		}
		if marked := markers.LeaseOf(m.Name, machine.Lease{}); marked != nil && marked.VM() == lease.VM() {
			lease = *marked
		}
	}
	setLease(m, lease)
	return nil
}

func setLease(m *chat.Machine, lease machine.Lease) {
	m.Lease = &lease
	if lease.State == machine.LeaseEnded {
		m.Status = "was " + m.Status
		m.Address = ""
	}
}

// machineOf leaves out what changes within a phase, which is not worth an edit.
func machineOf(run control.Run) chat.Machine {
	m := chat.Machine{
		Name: run.Name, Profile: run.Profile, Status: chat.Running, Phase: run.Phase(), Address: run.Address,
		RunID: run.RunID, Requester: run.Requester, Warnings: run.Warnings,
	}
	if run.Approval != nil {
		approval := *run.Approval
		m.Approval = &approval
		if !run.AwaitsApproval() {
			approval.Plan = nil
		}
	}
	switch result := run.Result; {
	case result != nil && !run.Open:
		m.Status = string(result.Status)
		m.Phase = result.Phase
		m.Address = cmp.Or(result.Address, m.Address)
		m.Failure = result.Failure
	case run.AwaitsApproval():
		m.Status = chat.AwaitingApproval
	case run.WaitingFor != "":
		m.Detail = "waiting for " + run.WaitingFor
	}
	return m
}
