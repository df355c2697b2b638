package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/muster/internal/removal"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// DestroyPlan is what Destroy would remove.
type DestroyPlan struct {
	Owner string `json:"owner"`
	// VMs has the machine's VM, followed by any clones of it that lost a race and
	// were never used.
	VMs []machine.VM `json:"vms,omitempty"`
	// Outcome is set where there is nothing to remove, and Why then says why.
	Outcome  machine.Outcome `json:"outcome,omitempty"`
	Why      string          `json:"why,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
}

// PlanDestroy finds the VM that request means, and checks that it and its key may
// be removed. It changes nothing.
func (a *Activities) PlanDestroy(ctx context.Context, spec machine.Spec, request machine.Request) (DestroyPlan, error) {
	return poll(ctx, a, machine.Destroy, spec.Policy, func(ctx context.Context, s *step) (DestroyPlan, error) {
		found, err := s.search(ctx, spec)
		if err != nil {
			return DestroyPlan{}, s.impatient(err)
		}
		plan, err := s.planDestroy(ctx, found, spec, request)
		if err == nil && len(plan.VMs) > 0 {
			err = s.checkMasters(ctx, spec)
		}
		plan.Warnings = s.warnings
		return plan, s.impatient(err)
	})
}

func (s *step) planDestroy(ctx context.Context, found search, spec machine.Spec, request machine.Request) (DestroyPlan, error) {
	plan := DestroyPlan{Owner: found.owner}
	bound := request.OnlyVM != machine.VMRef{}
	switch {
	case bound && !slices.ContainsFunc(found.ours, request.OnlyVM.Is):
		if len(found.ours) > 0 && request.Reason() == machine.Named {
			return plan, machine.Fail(machine.PlanChanged, "%s has been built again since it was to be destroyed, and is now VM %s", spec.Name, found.ours[0].ID).
				WithRemedy("Nothing was destroyed. If the new one is to go too, run the same command again.")
		}
		plan.Outcome = machine.Absent
		plan.Why = "the VM with the UUID " + request.OnlyVM.UUID + " is no longer there, or no longer ours"
		return plan, nil
	case len(found.ours) == 0:
		return s.planNoRemoval(ctx, found, spec)
	case len(found.ours) > 1 && found.ours[1].Marker.UUID != "":
		// A marker gets its UUID when a clone is settled on, so both may have been used.
		return plan, found.twins(spec.Name)
	}
	err := removal.OrderOf(request).Check(found.ours[0], s.protectingSpec(found.ours[0], spec), s.Maps, time.Now())
	if spared, ok := errors.AsType[*removal.Spared](err); ok {
		plan.Outcome = machine.Unchanged
		plan.Why = spared.Why
		return plan, nil
	}
	plan.VMs = found.ours
	return plan, err
}

// planNoRemoval is for a name under which the provider has no VM of ours.
func (s *step) planNoRemoval(ctx context.Context, found search, spec machine.Spec) (DestroyPlan, error) {
	if err := s.checkOtherProviders(ctx, spec); err != nil {
		return DestroyPlan{}, err
	}
	if len(found.strangers) > 0 {
		return DestroyPlan{Outcome: machine.Unmanaged, Why: found.nameTaken(spec.Name).Message}, found.leaveUnmanaged(spec)
	}
	plan := DestroyPlan{Outcome: machine.Absent, Why: fmt.Sprintf("the provider %s has no VM called %s", spec.Provider, spec.Name)}
	return plan, s.warnOfLeftKeys(ctx, spec)
}

// RemovalState is what an interrupted removal has left of a VM.
type RemovalState struct {
	Gone bool `json:"gone,omitempty"`
	// Damage says how the VM stands. It is empty if its removal had not begun.
	Damage   string   `json:"damage,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// ReadRemovalState says how far a removal got. It changes nothing.
func (a *Activities) ReadRemovalState(ctx context.Context, job Job) (RemovalState, error) {
	return poll(ctx, a, machine.Preflight, job.Spec.Policy, func(ctx context.Context, s *step) (RemovalState, error) {
		t, err := s.observe(ctx, job)
		if machine.CodeOf(err) == machine.VMGone {
			spec := job.Spec
			spec.Minion.ID = cmp.Or(job.VM.Marker.MinionID, spec.Minion.ID)
			_ = s.warnOfLeftKeys(ctx, spec) // that the VM is gone is worth telling even if no master can be asked
			return RemovalState{Gone: true, Warnings: s.warnings}, nil
		}
		if err != nil || t.marker().Removal == nil {
			return RemovalState{}, err
		}
		damage := "VM " + t.VM.ID + " is " + t.VM.PowerState()
		if marker := t.marker(); marker.Key != "" {
			spec := t.Spec
			spec.Minion.ID = cmp.Or(marker.MinionID, spec.Minion.ID)
			// The state of the VM is worth telling even if no master can be asked.
			_ = s.eachKeys(ctx, spec, func(master namedMaster, keys saltmaster.Keys) error {
				if keys[saltmaster.Accepted] != marker.Key {
					damage += ", and the master " + master.name + " does not accept its key"
				}
				return nil
			})
		}
		return RemovalState{Damage: damage}, nil
	})
}

func (s *step) warnOfLeftKeys(ctx context.Context, spec machine.Spec) error {
	return s.eachKeys(ctx, spec, func(master namedMaster, keys saltmaster.Keys) error {
		if len(keys) > 0 {
			s.warnf("the master %s still holds a key for %s (%s), which is left alone as no VM here shows that it is ours",
				master.name, spec.Minion.ID, describeKeys(keys))
		}
		return nil
	})
}
