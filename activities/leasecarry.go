package activities

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"

	"example.com/muster/machine"
)

// A format 1 marker has no lease: that was only in the workflow lease/NAME. The upgrade
// carries it into a new alarm, and from there it is written into the marker.

// carriedKey names the memo that is set on an alarm whose lease was carried over.
const carriedKey = "carried"

// CarryLease returns what to start LeaseWorkflow with, to replace the open format 1 run
// in info. Extensions and a cancellation that the run has not yet read count. It changes
// nothing.
func CarryLease(ctx context.Context, c client.Client, info *workflowpb.WorkflowExecutionInfo) (client.StartWorkflowOptions, LeaseInput, error) {
	execution := info.GetExecution()
	lease, found := LeaseOf(info)
	if !found {
		return client.StartWorkflowOptions{}, LeaseInput{}, fmt.Errorf("%s has no lease in its memo", execution.GetWorkflowId())
	}
	var events []*historypb.HistoryEvent
	history := c.GetWorkflowHistory(ctx, execution.GetWorkflowId(), execution.GetRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for history.HasNext() {
		event, err := history.Next()
		if err != nil {
			return client.StartWorkflowOptions{}, LeaseInput{}, fmt.Errorf("reading the history of %s: %w", execution.GetWorkflowId(), err)
		}
		events = append(events, event)
	}
	in := LeaseInput{Lease: withUnreadMessages(lease, events, time.Now()), Reread: true}
	if in.Lease.State == machine.LeaseEnding {
		in.Warned = in.Lease.WarnAt
	}
	options := alarmOptions(in.Lease, info.GetTaskQueue())
	options.Memo[carriedKey] = true
	options.WorkflowIDConflictPolicy = enumspb.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING
	return options, in, nil
}

// withUnreadMessages returns lease as its run would have left it, had a worker come at now.
func withUnreadMessages(lease machine.Lease, events []*historypb.HistoryEvent, now time.Time) machine.Lease {
	// The memo shows all that came before the start of the last task that was completed.
	var readUpTo int64
	for _, event := range events {
		readUpTo = max(readUpTo, event.GetWorkflowTaskCompletedEventAttributes().GetStartedEventId())
	}
	var seen []string
	for _, event := range events {
		if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED {
			return lease.Ended("it was cancelled, and the machine is kept")
		}
		extension, ok := extensionIn(event)
		if !ok || extension.ID != "" && slices.Contains(seen, extension.ID) {
			continue
		}
		seen = append(seen, extension.ID)
		if event.GetEventId() < readUpTo || lease.State == machine.LeaseEnded {
			continue
		}
		if term, refusal := termOf(lease).Extended(extension, now); refusal == nil {
			lease.State = machine.LeaseRunning
			lease.Ends = term.Ends
			lease.WarnAt = term.WarnAt
			lease.Trouble = ""
		}
	}
	return lease
}

func extensionIn(event *historypb.HistoryEvent) (extension machine.Extension, ok bool) {
	signal := event.GetWorkflowExecutionSignaledEventAttributes()
	payloads := signal.GetInput().GetPayloads()
	ok = signal.GetSignalName() == "extend" && len(payloads) > 0 && json.Unmarshal(payloads[0].GetData(), &extension) == nil
	return extension, ok
}

func termOf(lease machine.Lease) *machine.LeaseTerm {
	return &machine.LeaseTerm{Ends: lease.Ends, WarnAt: lease.WarnAt, Holder: lease.Holder, Run: lease.Run}
}

// writeCarriedLease gives a format 1 marker the lease that was carried over for its VM.
// Every search calls it, because any other change makes the marker format 2, whose
// word on the lease is final.
func (s *step) writeCarriedLease(ctx context.Context, hypervisor Hypervisor, vm machine.VM) (machine.VM, error) {
	// A local activity may change nothing outside, and a later step searches again.
	if vm.Marker.Version != 1 || vm.Template || s.pulse.local {
		return vm, nil
	}
	info, err := s.alarmInfo(ctx, vm.Marker.Name)
	lease, _ := LeaseOf(info)
	if err != nil || info.GetMemo().GetFields()[carriedKey] == nil || lease.State == machine.LeaseEnded || !lease.VM().Is(vm) {
		return vm, err
	}
	marked, err := hypervisor.Mark(ctx, vm, func(m *machine.Marker) {
		if m.Version == 1 {
			m.Lease = termOf(lease)
			m.Lease.SetAt = time.Now().UTC().Truncate(time.Second)
		}
	})
	// A VM that takes no change, as with notes that are full, is kept and can still be destroyed.
	if machine.CodeOf(err) == machine.HypervisorRefused {
		s.warnf("the lease of %s could not be written into its marker, so the machine is kept: %s", lease.Name, explain(err))
		return vm, nil
	}
	if err != nil {
		return vm, err
	}
	return marked, nil
}

// LeaseOwnClone writes the job's lease into the format 1 marker of the job's own clone.
// A format 2 marker with no lease is left alone, since its lease has been lifted.
func (a *Activities) LeaseOwnClone(ctx context.Context, job Job) (Report, error) {
	return poll(ctx, a, machine.Clone, job.Spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		t, err := s.observe(ctx, job)
		if err != nil || t.VM.Template {
			return Report{}, err
		}
		err = t.mark(ctx, func(m *machine.Marker) {
			if m.Version == 1 {
				m.Lease = job.newLease()
			}
		})
		return Report{VM: t.VM}, err
	})
}
