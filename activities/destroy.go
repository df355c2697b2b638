package activities

import (
	"context"
	"slices"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// Doomed is what Destroy would remove.
type Doomed struct {
	Owner string       `json:"owner"`
	VMs   []machine.VM `json:"vms,omitempty"`
	// Stranger is set when a VM that is not ours has a map's name.
	Stranger bool     `json:"stranger,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// FindDoomed finds our VMs of that name, and checks that their keys can be
// removed too. It changes nothing.
func (a *Activities) FindDoomed(ctx context.Context, spec machine.Spec, onlyFrom string) (Doomed, error) {
	return poll(ctx, a, machine.Destroy, spec.Policy, func(ctx context.Context, s *step) (Doomed, error) {
		found, err := s.search(ctx, spec)
		if err != nil {
			return Doomed{}, s.impatient(err)
		}
		if onlyFrom != "" && slices.ContainsFunc(found.ours, func(vm machine.VM) bool { return vm.Template || !slices.Contains(vm.Marker.Maps, onlyFrom) }) {
			return Doomed{Stranger: true, Warnings: []string{spec.Name + " is left alone: it no longer belongs to " + onlyFrom}}, nil
		}
		doomed := Doomed{Owner: found.owner, VMs: found.ours, Stranger: len(found.ours) == 0 && len(found.strangers) > 0}
		switch {
		case doomed.Stranger:
			err = s.leaveStranger(found, spec)
		case len(found.ours) > 0:
			err = s.checkMasters(ctx, spec)
		default:
			s.warnf("the provider %s has no VM called %s; if it is on another, `starter destroy %[2]s` finds it", spec.Provider, spec.Name)
			err = s.warnOfLeftKeys(ctx, spec)
		}
		doomed.Warnings = s.warnings
		return doomed, s.impatient(err)
	})
}

// RemoveMachine powers the VM off, withdraws its key and deletes it, in that
// order: a running minion would present the key again, and the marker that
// names the key goes with the VM. With onlyUnfinished it spares a machine that
// was ever handed over, and returns it.
func (a *Activities) RemoveMachine(ctx context.Context, job Job, onlyUnfinished bool) (Report, error) {
	return poll(ctx, a, machine.Destroy, job.Spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		hypervisor, err := a.Adapters.Hypervisor(job.Spec)
		if err != nil {
			return Report{}, err
		}
		// A VM that is being deleted cannot be read as itself any more.
		if !s.progress.Deleting {
			if spared, err := s.retire(ctx, job, onlyUnfinished); err != nil || spared.Marker != nil {
				return Report{VM: spared}, err
			}
			s.progress.Deleting = true
		}
		if err = hypervisor.Destroy(ctx, job.VM, job.Spec); err == nil {
			s.endLease(ctx, job)
		}
		return Report{Warnings: s.warnings}, err
	})
}

func (s *step) retire(ctx context.Context, job Job, onlyUnfinished bool) (spared machine.VM, err error) {
	t, err := s.observe(ctx, job)
	if machine.CodeOf(err) == machine.VMGone {
		return spared, s.removeKey(ctx, job.Spec, *job.VM.Marker)
	}
	if err != nil {
		return spared, err
	}
	if onlyUnfinished {
		if t.marker().Created {
			return t.VM, nil
		}
		if err := t.giveUp(ctx); err != nil || t.marker().Ready() {
			return t.VM, err
		}
	}
	if err := t.hypervisor.Retire(ctx, t.VM, t.Spec); err != nil {
		return spared, err
	}
	return spared, s.removeKey(ctx, t.Spec, t.marker())
}

func (s *step) removeKey(ctx context.Context, spec machine.Spec, marker machine.Marker) error {
	if marker.Key == "" && !marker.Adopted {
		return nil
	}
	spec.Minion.ID = marker.MinionID
	if err := s.withdraw(ctx, spec, marker.MinionID, marker.Key); err != nil {
		return err
	}
	return s.warnOfLeftKeys(ctx, spec)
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
