package lease

import (
	"context"
	"time"

	"example.com/muster/internal/removal"
	"example.com/muster/internal/step"
	"example.com/muster/internal/target"
	"example.com/muster/machine"
)

// IsLeasable reports whether ttl would put a lease on vm, which an earlier
// run cloned. It refuses a lease that could destroy what its requester may not.
func (l *Manager) IsLeasable(ctx context.Context, vm machine.VM, spec machine.Spec, ttl string, requester machine.Person) (bool, error) {
	if ttl == "" || vm.Marker == nil || vm.Template || !takesLease(*vm.Marker) {
		return false, nil
	}
	if protection := removal.Protection(vm, spec); protection != "" {
		return false, machine.Fail(machine.BadInput, "%s cannot have a ttl: VM %s is protected by %s", spec.Name, vm.ID, protection).
			WithRemedy("Ask for it without a ttl. Nothing was changed.")
	}
	if requester.Origin.IsAdmin() {
		return true, nil
	}
	builder, err := l.builderOf(ctx, vm)
	if err != nil {
		return false, err
	}
	if !requester.Origin.IsChat() || !builder.Origin.IsChat() || builder.ID != requester.ID {
		return false, machine.Fail(machine.BadInput, "%s cannot have a ttl: somebody else began to build it, and a lease would destroy their VM", spec.Name).
			WithRemedy("Ask for it without a ttl, or choose another name. Nothing was changed.")
	}
	return true, nil
}

// takesLease is false for a VM that has a lease, and for one that may be in use.
func takesLease(marker machine.Marker) bool {
	handedOver := marker.Ready() || marker.Created || marker.Adopted
	return marker.Lease == nil && marker.Removal == nil && !handedOver
}

// builderOf is who asked for the clone, or nobody if that is not known. A marker that
// began as format 1 has only the run, whose history may still be there.
func (l *Manager) builderOf(ctx context.Context, vm machine.VM) (machine.Person, error) {
	marker := vm.Marker
	if marker.Built.By != (machine.Person{}) || marker.Token == "" {
		return marker.Built.By, nil
	}
	return l.History.Requester(ctx, marker.Name, marker.Token)
}

// ApplyToClone is part of the marker's change once the clone exists. It renews the
// lease, since cloning may have taken long, or gives a half-built VM its new one.
func ApplyToClone(t *target.Target, m *machine.Marker) {
	switch {
	case m.Lease != nil:
		renewLease(m)
	case t.Lease.Onto.Is(t.VM) && takesLease(*m):
		m.Lease = t.NewLease()
	}
}

func renewLease(m *machine.Marker) {
	if m.Lease != nil && m.Removal == nil {
		m.Lease = m.Lease.Renewed(time.Now())
	}
}

// KeepAlive puts the lease's end off while the build goes on, so that a worker which
// cannot see this run does not destroy the VM under it.
func KeepAlive(ctx context.Context, t *target.Target) {
	if t.Marker().Lease.NeedsRenewal(time.Now()) {
		// The next poll tries again, and the step itself reports a hypervisor in trouble.
		_ = t.Mark(ctx, renewLease)
	}
}

// Begin counts the lease in the VM's marker from now, as the build has ended, and
// sets its alarm on queue. It is safe to repeat because a lease is begun only once.
func (l *Manager) Begin(ctx context.Context, s *step.Step, job target.Job, queue string) (target.Report, error) {
	t, err := l.Hypervisors.Load(ctx, s, job)
	if err != nil {
		return target.Report{}, err
	}
	if t.VM.Template {
		return target.Report{VM: t.VM}, nil
	}
	err = t.Mark(ctx, func(m *machine.Marker) {
		if m.Lease != nil && m.Removal == nil {
			m.Lease = m.Lease.Begun(time.Now())
		}
	})
	if lease := machine.LeaseOn(job.Spec.Provider, t.VM, time.Now()); err == nil && lease != nil {
		err = l.Alarms.Set(ctx, *lease, queue, time.Time{})
	}
	return target.Report{VM: t.VM}, err
}

// WriteToOwnClone writes the job's lease into the format 1 marker of the job's own clone.
// A format 2 marker with no lease is left alone, since its lease has been lifted.
func (l *Manager) WriteToOwnClone(ctx context.Context, s *step.Step, job target.Job) (target.Report, error) {
	t, err := l.Hypervisors.Load(ctx, s, job)
	if err != nil || t.VM.Template {
		return target.Report{}, err
	}
	err = t.Mark(ctx, func(m *machine.Marker) {
		if m.Version == 1 {
			m.Lease = job.NewLease()
		}
	})
	return target.Report{VM: t.VM}, err
}
