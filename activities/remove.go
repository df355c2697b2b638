package activities

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"

	"example.com/muster/internal/removal"
	"example.com/muster/machine"
)

// Removed is the result of Remove.
type Removed struct {
	// Outcome is Destroyed, Absent for a VM that something else deleted first, or
	// Unchanged for one that was spared. Why then says why.
	Outcome  machine.Outcome `json:"outcome"`
	Why      string          `json:"why,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
}

// Remove is the only way in which a machine is removed. It powers job's VM off,
// withdraws its key and deletes it, in that order: a running minion would present
// the key again, and the marker that names the key goes with the VM.
//
// Each time that it comes back to the work it reads the marker and the files
// afresh, and goes on only while the order's reason holds.
func (a *Activities) Remove(ctx context.Context, job Job, order removal.Order) (Removed, error) {
	return poll(ctx, a, machine.Destroy, job.Spec.Policy, func(ctx context.Context, s *step) (Removed, error) {
		outcome, err := s.remove(ctx, job, order)
		if spared, ok := errors.AsType[*removal.Spared](err); ok {
			return Removed{Outcome: machine.Unchanged, Why: spared.Why, Warnings: s.warnings}, nil
		}
		return Removed{Outcome: outcome, Warnings: s.warnings}, err
	})
}

func (s *step) remove(ctx context.Context, job Job, order removal.Order) (machine.Outcome, error) {
	hypervisor, err := s.Adapters.Hypervisor(job.Spec)
	if err != nil {
		return "", err
	}
	outcome := machine.Destroyed
	t, err := s.observe(ctx, job)
	switch {
	case err == nil:
		err = t.retire(ctx, order)
	case s.progress.Deleting:
		// A VM that is being deleted cannot be read as itself any more.
		err = nil
	case machine.CodeOf(err) == machine.VMGone:
		outcome = machine.Absent
		err = s.removeOrphanedKey(ctx, job)
	}
	if err != nil {
		return "", err
	}
	if err := hypervisor.Destroy(ctx, job.VM, job.Spec); err != nil {
		return "", err
	}
	s.endLease(ctx, job)
	return outcome, nil
}

// retire does all that comes before the deletion.
func (t *target) retire(ctx context.Context, order removal.Order) error {
	if err := t.awaitCancellation(ctx, order); err != nil {
		return err
	}
	if err := t.beginRemoval(ctx, order); err != nil || t.progress.Deleting {
		return err
	}
	// Finding this out can fail, and so comes before any harm.
	shared, err := t.sharesKey(ctx)
	if err != nil {
		return err
	}
	if t.VM.Protected {
		if err := t.hypervisor.Unprotect(ctx, t.VM); err != nil {
			return err
		}
	}
	if err := t.hypervisor.Retire(ctx, t.VM, t.Spec); err != nil {
		return err
	}
	if !shared {
		if err := t.removeKey(ctx, t.Spec, t.VM); err != nil {
			return err
		}
	}
	t.progress.Deleting = true
	// The heartbeat that comes before each changing call stores this, so that a later
	// attempt can tell whether it was this run that deleted the VM.
	t.pulse.update(t.progress, "deleting VM "+t.VM.ID)
	return nil
}

// awaitCancellation returns a Wait if the run has been asked to stop. An activity hears of
// that only once the workflow has passed it on, and a paused one could finish before then.
func (s *step) awaitCancellation(ctx context.Context, order removal.Order) error {
	if order.Reason == machine.FailedBuild {
		return nil // this removal is the clean-up after a cancellation
	}
	run := activity.GetInfo(ctx).WorkflowExecution
	described, err := s.Temporal.DescribeWorkflowExecution(ctx, run.ID, run.RunID)
	// A run that is gone stops the attempt at its next heartbeat, before any change.
	if err != nil && !IsNotFound(err) {
		return fmt.Errorf("asking Temporal whether the run is cancelled: %w", err)
	}
	if described.GetWorkflowExtendedInfo().GetCancelRequested() {
		return machine.Fail(machine.Cancelled, "the run was cancelled").Waiting("the cancellation to take effect")
	}
	return nil
}

// beginRemoval checks the order and records the removal in one atomic change of the
// marker, so that no claim, extension or finished build can come between the two.
func (t *target) beginRemoval(ctx context.Context, order removal.Order) error {
	if t.progress.RemovalBegun && t.marker().Removal == nil {
		return &removal.Spared{Why: "`starter adopt` has called its removal off"}
	}
	spec := t.protectingSpec(t.VM, t.Spec)
	verdict := order.Check(t.VM, spec, t.Maps, time.Now())
	if verdict == nil && t.marker().Removal == nil && takesChanges(t.VM) {
		vm := t.VM
		err := t.mark(ctx, func(m *machine.Marker) {
			vm.Marker = m
			verdict = order.Check(vm, spec, t.Maps, time.Now())
			if verdict == nil && m.Removal == nil {
				m.Removal = &machine.Removal{Reason: order.Reason, By: order.By, At: time.Now().UTC().Truncate(time.Second)}
			}
		})
		// A VM that takes no change, as with notes that are full, can still be removed.
		if err != nil && machine.CodeOf(err) != machine.HypervisorRefused {
			return err
		}
	}
	begun := t.marker().Removal
	t.progress.RemovalBegun = begun != nil
	if spared, ok := errors.AsType[*removal.Spared](verdict); ok && begun != nil && begun.Reason == order.Reason {
		failure := beingRemoved(t.VM)
		failure.Message += ", and is not finished because " + spared.Why
		return failure
	}
	return verdict
}

// takesChanges is false for a VM whose marker cannot be written, but which can be deleted.
func takesChanges(vm machine.VM) bool { return !vm.Template && vm.Suspended != machine.Hibernated }

// protectingSpec is spec, unless a profile now protects vm: spec's, which may have been
// edited since the run began, or the machine's own, which the command need not name.
func (s *step) protectingSpec(vm machine.VM, spec machine.Spec) machine.Spec {
	for _, profile := range slices.Compact([]string{spec.Profile, vm.Marker.Profile}) {
		// A map entry may overrule its own profile, but no other.
		if profile == spec.Profile && spec.MapPath != "" && spec.PreventDestroy != nil && !*spec.PreventDestroy {
			if !s.Maps.Exists(spec.MapPath) || s.Maps.PreventDestroy(spec.MapPath, spec.Name) != nil {
				continue
			}
		}
		specs, _, err := s.Config.ResolveSpecs([]machine.Request{{Profile: profile, Name: spec.Name}}, machine.ToFind)
		if err == nil && removal.Protection(machine.VM{}, specs[0]) != "" {
			return specs[0]
		}
	}
	return spec
}

// beingRemoved is the failure of other work on a VM whose removal has begun.
func beingRemoved(vm machine.VM) *machine.Failure {
	marker := vm.Marker
	return machine.Fail(machine.BeingRemoved, "the removal of %s (VM %s) was begun at %s by %s", marker.Name, vm.ID, machine.FormatTime(marker.Removal.At), marker.Removal.By).
		WithRemedy("%s", RemovalRemedy(marker.Name, marker.Profile))
}

// RemovalRemedy says how to finish a removal that has begun, and how to undo it.
func RemovalRemedy(name, profile string) string {
	return "To finish it, run `starter destroy " + name + "`. To keep the machine, run `starter adopt -p " + profile + " " + name + "`, power it on, and run `starter up` for it."
}

func (s *step) removeKey(ctx context.Context, spec machine.Spec, vm machine.VM) error {
	marker := vm.Marker
	if marker.Key == "" && !marker.Adopted {
		return nil
	}
	spec.Minion.ID = marker.MinionID
	if err := s.withdraw(ctx, spec, marker.MinionID, marker.Key); err != nil {
		return err
	}
	return s.warnOfLeftKeys(ctx, spec)
}

// removeOrphanedKey removes the key of a VM that something else has deleted, unless a
// replica has been adopted with that key since.
func (s *step) removeOrphanedKey(ctx context.Context, job Job) error {
	holder, err := s.keyHolder(ctx, job.Spec, job.VM, job.VM.Marker.MinionID, job.VM.Marker.Key)
	if err != nil {
		return err
	}
	if holder != nil {
		s.warnf("the key of %s is kept, since it now belongs to VM %s on the provider %s", job.VM.Marker.MinionID, holder.ID, holder.Provider)
		return nil
	}
	return s.removeKey(ctx, job.Spec, job.VM)
}

// sharesKey reports whether another machine of ours has the key in the marker. That
// can be so only for a VM that was adopted under marker format 1, with no such check.
func (t *target) sharesKey(ctx context.Context) (bool, error) {
	marker := t.marker()
	if !marker.Adopted || !marker.Built.At.IsZero() {
		return false, nil
	}
	holder, err := t.keyHolder(ctx, t.Spec, t.VM, marker.MinionID, marker.Key)
	if holder != nil {
		t.warnf("the key of %s is kept, since it also belongs to %s, which is VM %s on the provider %s", marker.MinionID, holder.Name, holder.ID, holder.Provider)
	}
	return holder != nil, err
}
