package activities

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/client"

	"example.com/muster/internal/removal"
	"example.com/muster/machine"
)

// This file has what a build does about its lease.

// keeperLooks is how often a worker is looked for, over the time of a secondLook.
const keeperLooks = 4

// RequireLeaseWorker returns a *machine.Failure unless a worker is on queue, which has
// a state folder's leases. It gives one that is only just starting a moment.
func RequireLeaseWorker(ctx context.Context, c client.Client, queue string, dead func(identity string) bool) error {
	for range keeperLooks {
		if attended, err := HasWorker(ctx, c, queue, dead); attended || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(secondLook / keeperLooks):
		}
	}
	return machine.Fail(machine.BadInput, "a lease needs a standing worker to see it end, and no `starter serve` is running on this state folder").
		WithRemedy("Run `starter serve` as a service, with the same -c and --state-dir, or ask without a ttl. Nothing was changed.")
}

// CheckLeaseWorker is RequireLeaseWorker as a step.
func (a *Activities) CheckLeaseWorker(ctx context.Context, queue string) error {
	_, err := poll(ctx, a, machine.Preflight, machine.DefaultPolicy(), func(ctx context.Context, _ *step) (struct{}, error) {
		return struct{}{}, RequireLeaseWorker(ctx, a.Temporal, queue, a.Dead)
	})
	return err
}

// LeaseOrder is the lease that a run is to put on the VM that it clones.
type LeaseOrder struct {
	// TTL is 0 if the run is to put none.
	TTL time.Duration `json:"ttl,omitempty"`
	// Onto is a half-built VM from an earlier run, which is to get the lease instead.
	Onto machine.VMRef `json:"onto,omitzero"`
}

// isLeasable reports whether ttl would put a lease on vm, which an earlier
// run cloned. It refuses a lease that could destroy what its requester may not.
func (s *step) isLeasable(ctx context.Context, vm machine.VM, spec machine.Spec, ttl string, requester machine.Person) (bool, error) {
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
	builder, err := s.builderOf(ctx, vm)
	if err != nil {
		return false, err
	}
	if !requester.Origin.IsChat() || !builder.Origin.IsChat() || builder.ID != requester.ID {
		return false, machine.Fail(machine.BadInput, "%s cannot have a ttl: somebody else began to build it, and a lease would destroy their VM", spec.Name).
			WithRemedy("Ask for it without a ttl, or choose another name. Nothing was changed.")
	}
	return true, nil
}

// planLease adds to the plan for vm the lease that it has, or would get.
func (s *step) planLease(ctx context.Context, planned machine.Planned, vm machine.VM, spec machine.Spec, request machine.Request) (machine.Planned, error) {
	if lease := machine.LeaseOn(spec.Provider, vm, time.Now()); lease != nil {
		planned.Reason += "; its lease has it destroyed " + lease.When()
	}
	leasable, err := s.isLeasable(ctx, vm, spec, request.TTL, request.Requester)
	if leasable {
		planned.Reason += "; it gets a lease, and is destroyed " + request.TTL + " after the build"
	}
	return planned, err
}

// takesLease is false for a VM that has a lease, and for one that may be in use.
func takesLease(marker machine.Marker) bool {
	handedOver := marker.Ready() || marker.Created || marker.Adopted
	return marker.Lease == nil && marker.Removal == nil && !handedOver
}

// builderOf is who asked for the clone, or nobody if that is not known. A marker that
// began as format 1 has only the run, whose history may still be there.
func (s *step) builderOf(ctx context.Context, vm machine.VM) (machine.Person, error) {
	marker := vm.Marker
	if marker.Built.By != (machine.Person{}) || marker.Token == "" {
		return marker.Built.By, nil
	}
	request, err := RequestOf(ctx, s.Temporal, Execution{WorkflowID: "machine/" + strings.ToLower(marker.Name), RunID: marker.Token})
	if err != nil && !IsNotFound(err) {
		return machine.Person{}, fmt.Errorf("asking Temporal who began %s: %w", marker.Name, err)
	}
	return request.Requester, nil
}

// newLease is the lease for the marker of the job's clone, or nil.
func (j Job) newLease() *machine.LeaseTerm {
	if j.Lease.TTL == 0 {
		return nil
	}
	return machine.NewLeaseTerm(j.Lease.TTL, j.Requester, j.Token, time.Now())
}

// leaseClone is part of the marker's change once the clone is there. It renews the
// lease, since cloning may have taken long, or gives a half-built VM its new one.
func (t *target) leaseClone(m *machine.Marker) {
	switch {
	case m.Lease != nil:
		renewLease(m)
	case t.Lease.Onto.Is(t.VM) && takesLease(*m):
		m.Lease = t.newLease()
	}
}

func renewLease(m *machine.Marker) {
	if m.Lease != nil && m.Removal == nil {
		m.Lease = m.Lease.Renewed(time.Now())
	}
}

// keepLease puts the lease's end off while the build goes on, so that a worker which
// cannot see this run does not destroy the VM under it.
func (t *target) keepLease(ctx context.Context) {
	if t.marker().Lease.NeedsRenewal(time.Now()) {
		// The next poll tries again, and the step itself reports a hypervisor in trouble.
		_ = t.mark(ctx, renewLease)
	}
}

// BeginLease counts the lease in the VM's marker from now, as the build has ended, and
// sets its alarm on queue. It is safe to repeat because a lease is begun only once.
func (a *Activities) BeginLease(ctx context.Context, job Job, queue string) (Report, error) {
	return poll(ctx, a, machine.Preflight, job.Spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		t, err := s.observe(ctx, job)
		if err != nil {
			return Report{}, err
		}
		if t.VM.Template {
			return Report{VM: t.VM}, nil
		}
		err = t.mark(ctx, func(m *machine.Marker) {
			if m.Lease != nil && m.Removal == nil {
				m.Lease = m.Lease.Begun(time.Now())
			}
		})
		if lease := machine.LeaseOn(job.Spec.Provider, t.VM, time.Now()); err == nil && lease != nil {
			err = s.setAlarm(ctx, *lease, queue, time.Time{})
		}
		return Report{VM: t.VM}, err
	})
}
