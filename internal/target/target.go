// Package target describes the machine that a step works on: the Job that a workflow
// passes in, the VM as it is now, and what the VM's marker says about it.
//
// Start at Hypervisors.Load, which reads the VM and returns a Target.
package target

import (
	"context"

	"example.com/muster/internal/drift"
	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// Target is a step's machine, with the VM as it was read for this poll.
type Target struct {
	*step.Step
	Job
	// Hypervisor is nil for an enrolled machine.
	Hypervisor Hypervisor
}

// Marker returns the VM's marker, as it was last read or written.
func (t *Target) Marker() machine.Marker { return *t.VM.Marker }

// Mark changes the marker atomically, and keeps the VM that results. An enrolled
// machine's marker is changed only in memory.
func (t *Target) Mark(ctx context.Context, change func(*machine.Marker)) error {
	if t.Hypervisor == nil {
		marker := t.Marker()
		change(&marker)
		t.VM.Marker = &marker
		return nil
	}
	vm, err := t.Hypervisor.Mark(ctx, t.VM, change)
	if err == nil {
		t.VM = vm
	}
	return err
}

// PhaseDone reports whether the marker says that the step's phase is done.
func (t *Target) PhaseDone() bool { return t.Marker().Phase.Reached(t.Phase) }

// FinishPhase records that the step's phase is done, and that those stages have applied
// the profile's settings.
func (t *Target) FinishPhase(ctx context.Context, stages ...machine.Stage) error {
	return t.Mark(ctx, func(m *machine.Marker) {
		drift.Record(m, t.Spec, stages...)
		if !m.Phase.Reached(t.Phase) {
			m.Phase = t.Phase
		}
	})
}

// RecordStage notes in the marker that a stage has applied the profile's present settings.
func (t *Target) RecordStage(ctx context.Context, stage machine.Stage) error {
	if t.HasApplied(stage) {
		return nil
	}
	return t.Mark(ctx, func(m *machine.Marker) { drift.Record(m, t.Spec, stage) })
}

// HasApplied reports whether a stage is on record with the profile's present settings.
func (t *Target) HasApplied(stage machine.Stage) bool {
	_, onRecord := t.Marker().Settings[stage]
	return onRecord && !drift.Differs(t.Marker(), t.Spec, stage)
}

// MinionIsOutdated reports whether an earlier run set the minion up from other settings.
// Its answer to a ping then says nothing about this run's work.
func (t *Target) MinionIsOutdated() bool {
	return drift.Differs(t.Marker(), t.Spec, machine.InstallStage, machine.MinionStage)
}
