package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/activity"

	"example.com/muster/activities"
	"example.com/muster/internal/chat"
	"example.com/muster/internal/chat/access"
	"example.com/muster/internal/control"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

func (j *job) plan(ctx context.Context) error {
	plan, err := j.checkedPlan(ctx)
	for _, planned := range plan {
		m := chat.Machine{Name: planned.Name, Profile: planned.Profile, Status: string(planned.Action), Detail: planned.Reason}
		if planned.NeedsApproval {
			m.Detail += "; it needs approval"
		}
		if planned.Failure != nil {
			m.Detail = ""
			m.Failure = planned.Failure
		}
		j.Machines = append(j.Machines, m)
	}
	j.Note = "Nothing was changed. This is what up would do:"
	return err
}

func (j *job) prepareUp(ctx context.Context) error {
	_, err := j.checkedPlan(ctx)
	for _, name := range j.Command.Names {
		j.Machines = append(j.Machines, chat.Machine{Name: name, Profile: j.Command.Profile, Status: chat.Starting})
	}
	j.Stage = chat.Working
	return err
}

// checkedPlan has a worker check and plan the requests. A name that is in use must be
// that of a machine which the sender may work on, whatever profile the command gives.
func (j *job) checkedPlan(ctx context.Context) ([]machine.Planned, error) {
	var requests []machine.Request
	for _, name := range j.Command.Names {
		requests = append(requests, j.Command.MachineRequest(name, j.From))
	}
	// Only machines that are asked for together can clash with each other.
	if len(requests) > 1 {
		if _, err := j.Validate(ctx, activities.ValidateInput{Requests: requests, Purpose: machine.ToBuild}); err != nil {
			return nil, err
		}
	}
	plan, err := j.Plan(ctx, activities.PlanInput{Requests: requests})
	if err != nil || !slices.ContainsFunc(plan, mayExist) {
		return plan, err
	}
	inventory, err := j.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	for _, planned := range plan {
		listed := named(inventory, planned.Name)
		if len(listed) == 0 && len(inventory.Failures) > 0 && mayExist(planned) {
			return nil, &inventory.Failures[0]
		}
		for _, vm := range listed {
			if failure := j.permit.Machine(vm.Profile, planned.Name); failure != nil {
				return nil, failure
			}
			if failure := j.checkTTL(vm); failure != nil {
				return nil, failure
			}
		}
	}
	return plan, nil
}

// checkTTL refuses a ttl that would put a lease on a VM which is already there, unless
// the sender may destroy that VM. The worker requires, besides, that the sender began it.
func (j *job) checkTTL(vm machine.Listed) *machine.Failure {
	if j.Command.TTL == "" || vm.Lease != nil || vm.Status != machine.Unfinished {
		return nil
	}
	if j.rules.Grant(j.From.ID, access.Destroy).Cap(vm.Profile, vm.Name) >= len(j.Command.Names) {
		return nil
	}
	return machine.Fail(chat.NotAllowed, "%s is already there, and --ttl would destroy it, which the user %s is not allowed to do", vm.Name, j.From.ID).
		WithRemedy("Ask for it without --ttl, or choose another name. Nothing was changed.")
}

func mayExist(planned machine.Planned) bool { return planned.Action != machine.WouldCreate }

func named(inventory machine.Inventory, name string) []machine.Listed {
	return slices.DeleteFunc(slices.Clone(inventory.Machines), func(vm machine.Listed) bool { return !strings.EqualFold(vm.Name, name) })
}

func (j *job) up(ctx context.Context) error {
	for i := range j.Machines {
		m := &j.Machines[i]
		holder, difference, err := j.begin(ctx, m, workflows.ProvisionName, j.Command.MachineRequest(m.Name, j.From))
		if err != nil {
			return err
		}
		if difference != "" {
			j.busy(m, holder, difference)
		}
	}
	j.Stage = stageOf(j.Machines)
	return nil
}

// begin starts a run for m. If a different run holds the name, it returns that and how
// it differs. An attempt that is repeated finds the run that an earlier one started,
// even if that has ended since.
func (j *job) begin(ctx context.Context, m *chat.Machine, workflow string, request machine.Request) (holder control.Run, difference string, err error) {
	var runs []control.Run
	if activity.GetInfo(ctx).Attempt > 1 || j.Interrupted {
		if runs, err = j.RunsSince(ctx, m.Name, j.since); err != nil {
			return holder, "", err
		}
	}
	runs = slices.DeleteFunc(runs, func(run control.Run) bool {
		return run.Workflow != workflow || run.Requester != j.From || run.Started.Before(j.since) || request.Profile != "" && run.Profile != request.Profile
	})
	switch {
	case len(runs) > 0:
		holder = slices.MinFunc(runs, func(a, b control.Run) int { return a.Started.Compare(b.Started) })
	case j.expired():
		m.Fail(expiredFailure())
		return holder, "", nil
	default:
		if holder, difference, err = j.Start(ctx, workflow, request); err != nil || difference != "" {
			return holder, difference, err
		}
	}
	// Watch fills in the rest.
	m.Status = chat.Running
	m.RunID = holder.RunID
	m.Detail = ""
	return holder, "", nil
}

// busy fails m with a message that says who holds the name, and links to their run.
func (j *job) busy(m *chat.Machine, holder control.Run, difference string) {
	m.Fail(machine.Fail(machine.Busy, "%s is held by %s, whose run has been open since %s and %s", m.Name, holder.Requester, machine.FormatTime(holder.Started), difference).
		WithRemedy("Let it finish, or end it with `cancel %s`, or choose another name.", m.Name))
	m.RunID = holder.RunID
	m.Requester = holder.Requester
}

func vmOf(vm machine.Listed) string { return fmt.Sprintf("VM %s on %s", vm.ID, vm.Provider) }
