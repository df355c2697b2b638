package activities

import (
	"context"
	"errors"

	"example.com/muster/internal/drift"
	"example.com/muster/machine"
)

// errOvertaken ends a step with success: the machine is already past it.
var errOvertaken = errors.New("the machine is already past this step")

// target is a step's machine, with the VM as it was read for this look.
type target struct {
	*step
	Job
	// hypervisor is nil for an enrolled machine.
	hypervisor Hypervisor
	// restartFrom is set by a step that wants the guest restarted.
	restartFrom string
	// username is the one that this look last logged on with.
	username string
	// hostKey is the one that the guest showed for work that succeeded in this look.
	hostKey string
}

// advance runs one building step. A machine that another run has meanwhile made
// ready is finished, so nothing is done to it.
func (a *Activities) advance(ctx context.Context, phase machine.Phase, job Job, act func(context.Context, *target) error) (Report, error) {
	return poll(ctx, a, phase, job.Spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		t, err := s.observe(ctx, job)
		if err != nil {
			return Report{}, err
		}
		if t.marker().Removal != nil {
			return Report{}, beingRemoved(t.VM)
		}
		if err := t.marker().CheckPhase(); err != nil {
			return Report{}, err
		}
		skipped := t.marker().Ready()
		if !skipped {
			t.keepLease(ctx)
			if err := act(ctx, t); err != nil && !errors.Is(err, errOvertaken) {
				return Report{}, err
			}
		}
		return Report{VM: t.VM, Warnings: s.warnings, RestartFrom: t.restartFrom, Skipped: skipped}, nil
	})
}

func (s *step) observe(ctx context.Context, job Job) (*target, error) {
	t := &target{step: s, Job: job}
	if job.Existing != nil {
		return t, nil
	}
	var err error
	if t.hypervisor, err = s.Adapters.Hypervisor(job.Spec); err != nil {
		return nil, err
	}
	if t.VM, err = t.hypervisor.Read(ctx, job.VM); err != nil {
		return nil, err
	}
	if !t.VM.OwnedBy(job.Owner, job.Spec.Name) {
		return nil, machine.Fail(machine.NameTaken, "VM %s no longer carries Muster's marker for %s", t.VM.ID, job.Spec.Name).
			WithRemedy("Restore the marker in the VM's description, or delete the VM by hand, then run the same command again.")
	}
	return t, nil
}

func (t *target) marker() machine.Marker { return *t.VM.Marker }

func (t *target) mark(ctx context.Context, change func(*machine.Marker)) error {
	if t.hypervisor == nil {
		marker := t.marker()
		change(&marker)
		t.VM.Marker = &marker
		return nil
	}
	vm, err := t.hypervisor.Mark(ctx, t.VM, change)
	if err == nil {
		t.VM = vm
	}
	return err
}

// finished reports whether the marker says that the step's phase is done.
func (t *target) finished() bool { return t.marker().Phase.Reached(t.phase) }

// finish records that the step's phase is done, and that those stages have applied
// the profile's settings.
func (t *target) finish(ctx context.Context, stages ...machine.Stage) error {
	return t.mark(ctx, func(m *machine.Marker) {
		drift.Record(m, t.Spec, stages...)
		if !m.Phase.Reached(t.phase) {
			m.Phase = t.phase
		}
	})
}
