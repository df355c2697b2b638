package activities

import (
	"context"

	"example.com/muster/internal/drift"
	"example.com/muster/internal/guest"
	"example.com/muster/machine"
)

// compareHalfBuilt returns what the profile has come to say differently since a VM
// was begun. It fails as needs-rebuild if finishing the VM could not make up for that.
func (s *step) compareHalfBuilt(ctx context.Context, vm machine.VM, spec machine.Spec) ([]machine.Change, error) {
	changes := drift.HalfBuilt(*vm.Marker, spec)
	// Until its clone has ended, a VM has only the template's settings, and may be locked.
	if vm.Marker.Phase != "" {
		hypervisor, err := s.Adapters.Hypervisor(spec)
		if err != nil {
			return nil, err
		}
		live, err := hypervisor.Compare(ctx, vm, spec)
		// Where the template differs, that may be why the rest cannot be compared.
		if err != nil && len(drift.Needing(changes, machine.NeedRebuild)) == 0 {
			return nil, err
		}
		changes = drift.Merge(live, changes)
	}
	if fixed := drift.Needing(changes, machine.NeedRebuild); len(fixed) > 0 {
		return nil, needsRebuild(spec.Name, fixed)
	}
	return changes, nil
}

func needsRebuild(name string, changes []machine.Change) *machine.Failure {
	return machine.Fail(machine.NeedsRebuild, "%s is half-built, and it is too late to change %s", name, drift.Describe(changes)).
		WithRemedy("Run `starter destroy %s` and build it again, or put the profile back as it was.", name)
}

// planHalfBuilt adds to a plan what finishing the VM would change on it.
func (s *step) planHalfBuilt(ctx context.Context, planned *machine.Planned, vm machine.VM, spec machine.Spec) error {
	if isFinished(vm, spec) {
		return nil
	}
	changes, err := s.compareHalfBuilt(ctx, vm, spec)
	if restarts := drift.Needing(changes, machine.NeedRestart); vm.Running && len(restarts) > 0 {
		planned.Reason += "; it is shut down to change " + drift.Describe(restarts)
	}
	return err
}

// shutdown is what one look of shutDownToChange hands to the next.
type shutdown struct {
	// guestIdle is set once the guest was not seen to be setting itself up.
	guestIdle bool
	progress  machine.ShutdownProgress
}

// shutDownToChange turns a running VM off if its new settings need that. The steps
// that follow power it on.
func (t *target) shutDownToChange(ctx context.Context) error {
	if !t.VM.Running && t.VM.Suspended == "" {
		return nil
	}
	changes, err := t.compareHalfBuilt(ctx, t.VM, t.Spec)
	restarts := drift.Needing(changes, machine.NeedRestart)
	if err != nil || len(restarts) == 0 {
		return err
	}
	// A suspended guest would go on with the old hardware, and cannot shut down as it is.
	if err := t.ensureRunning(ctx); err != nil {
		return err
	}
	if err := t.awaitFirstBoot(ctx); err != nil {
		return err
	}
	// A step that fails reports no warnings, so this shows only once it is true.
	t.warnf("the half-built VM was shut down to change %s", drift.Describe(restarts))
	return t.hypervisor.ShutDown(ctx, t.VM, t.Spec, &t.shutdown.progress)
}

// awaitFirstBoot keeps a shutdown from cutting into Windows setup or cloud-init. A guest
// that cannot be reached is not waited for, as the old settings may be the reason.
func (t *target) awaitFirstBoot(ctx context.Context) error {
	if t.finished() || !t.Spec.Deploy || t.Spec.CustomizedOutside() || t.shutdown.guestIdle {
		return nil
	}
	var state guest.State
	err := t.visitOnce(ctx, func(g guest.Operations) (err error) {
		state, err = g.Inspect(ctx)
		return err
	})
	if err == nil && state.Busy != "" {
		return stillBusy(state)
	}
	t.shutdown.guestIdle = true
	return nil
}

// recordPartlyApplied notes which VM settings a failed Configure got as far as, since
// taking one of them out of the profile would not take it off the VM.
func (t *target) recordPartlyApplied(ctx context.Context) {
	left, err := t.hypervisor.Compare(ctx, t.VM, t.Spec)
	if err != nil {
		return
	}
	// The failure that is on its way to the user matters more than this one.
	_ = t.mark(ctx, func(m *machine.Marker) { drift.RecordPart(m, t.Spec, machine.VMStage, left) })
}

// record notes in the marker that a stage has applied the profile's present settings.
func (t *target) record(ctx context.Context, stage machine.Stage) error {
	if t.hasApplied(stage) {
		return nil
	}
	return t.mark(ctx, func(m *machine.Marker) { drift.Record(m, t.Spec, stage) })
}

// hasApplied reports whether a stage is on record with the profile's present settings.
func (t *target) hasApplied(stage machine.Stage) bool {
	_, onRecord := t.marker().Settings[stage]
	return onRecord && !drift.Differs(t.marker(), t.Spec, stage)
}

// minionIsOutdated reports whether an earlier run set the minion up from other
// settings, so that its answer says nothing about this run's work.
func (t *target) minionIsOutdated() bool {
	return drift.Differs(t.marker(), t.Spec, machine.InstallStage, machine.MinionStage)
}

// requirePresentSettings is the last check before a machine is called ready. Only a run
// from another state folder, with another profile, can have made it fail.
func (t *target) requirePresentSettings() error {
	var changes []machine.Change
	for stage := range t.marker().Settings {
		changes = drift.Merge(changes, drift.Compare(t.marker(), t.Spec, stage))
	}
	if len(changes) == 0 {
		return nil
	}
	return machine.Fail(machine.Busy, "another run has built %s with other settings, and this one would change %s", t.Spec.Name, drift.Describe(changes)).
		WithRemedy("Let the other run end, then run the same command again.")
}
