package activities

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"

	"example.com/muster/machine"
)

// EditLeaseWorkflow runs EditLease for a client, or at a provider's own site.
const EditLeaseWorkflow = "EditLease"

// LeaseEdit names a lease, and at most one change to it. With none it is only read.
type LeaseEdit struct {
	// Lease has the machine's name. If it has a UUID, it means that VM and no other.
	Lease machine.Lease `json:"lease"`

	Extend *machine.Extension `json:"extend,omitempty"`
	// LiftedBy ends the lease, and keeps the machine.
	LiftedBy *machine.Person `json:"lifted_by,omitempty"`
	// Warn gives the warning that is due at Lease.WarnAt, unless the marker has another time.
	Warn bool `json:"warn,omitempty"`
}

// EditedLease is the result of EditLease.
type EditedLease struct {
	// Lease is the marker's. It has ended if the marker has none, or the VM is gone.
	Lease machine.Lease `json:"lease"`
	// Refusal says why the lease cannot be extended or lifted. It is kept apart from
	// errors, after which the same edit may still succeed.
	Refusal *machine.Failure `json:"refusal,omitempty"`
}

// EditLease reads or changes the lease in a VM's marker. It is safe to repeat because
// the marker remembers an extension's id.
func (a *Activities) EditLease(ctx context.Context, edit LeaseEdit) (EditedLease, error) {
	return poll(ctx, a, machine.Preflight, machine.DefaultPolicy(), func(ctx context.Context, s *step) (EditedLease, error) {
		edited, err := s.editLease(ctx, edit)
		return edited, withoutWaiting(err)
	})
}

func (s *step) editLease(ctx context.Context, edit LeaseEdit) (EditedLease, error) {
	if err := machine.CheckName(edit.Lease.Name); err != nil {
		return EditedLease{}, machine.Fail(machine.BadInput, "%.300q is no machine name: %v", edit.Lease.Name, err).WithRemedy("Give the name of a leased machine.")
	}
	providers, err := s.providers(ctx)
	if err != nil {
		return EditedLease{}, err
	}
	hasVM := func(provider machine.Spec) bool { return provider.Provider == edit.Lease.Provider }
	// The provider is not known to a command, and may have been renamed since an alarm was set.
	if !slices.ContainsFunc(providers, hasVM) {
		listed, err := s.locateLease(ctx, edit.Lease)
		if err != nil || listed.Name == "" {
			return edit.withoutVM(), err
		}
		edit.Lease.Provider = listed.Provider
		edit.Lease.UUID = listed.UUID
		edit.Lease.Token = listed.ClonedBy
	}
	// One alias may have several drivers.
	for _, provider := range providers {
		if !hasVM(provider) {
			continue
		}
		if provider.IsReferral() {
			var edited EditedLease
			err := s.ask(ctx, provider.TaskQueue, EditLeaseWorkflow, &edited, edit)
			return edited, err
		}
		provider.Name = edit.Lease.Name
		vm, err := s.findLeased(ctx, provider, edit.Lease.VM())
		if err != nil {
			return EditedLease{}, err
		}
		if vm.Marker != nil {
			return s.editMarker(ctx, provider, vm, edit)
		}
	}
	return edit.withoutVM(), nil
}

// locateLease asks every provider for the VM that a lease is on, or would be on. It
// returns the zero value only if there is certainly none.
func (s *step) locateLease(ctx context.Context, lease machine.Lease) (machine.Listed, error) {
	var failures []machine.Failure
	// A search by name is cheap, but misses a VM that has been renamed.
	for _, name := range []string{lease.Name, ""} {
		inventory, err := s.inventoryOf(ctx, name)
		if err != nil {
			return machine.Listed{}, err
		}
		failures = inventory.Failures
		named := slices.DeleteFunc(withoutUnusedClones(inventory.Machines), func(listed machine.Listed) bool {
			return !strings.EqualFold(listed.Name, lease.Name) || lease.UUID != "" && !strings.EqualFold(listed.UUID, lease.UUID)
		})
		leased := slices.DeleteFunc(slices.Clone(named), func(listed machine.Listed) bool { return listed.Lease == nil })
		switch {
		case len(leased) > 1:
			return machine.Listed{}, machine.Fail(machine.NameTaken, "VM %s on %s and VM %s on %s both have a lease as %s",
				leased[0].ID, leased[0].Provider, leased[1].ID, leased[1].Provider, lease.Name).
				WithRemedy("Destroy one with `starter destroy -p PROFILE %s`, or delete its marker by hand to keep it.", lease.Name)
		case len(leased) == 1:
			return leased[0], nil
		case len(named) > 0:
			return named[0], nil
		}
	}
	if len(failures) > 0 {
		return machine.Listed{}, &failures[0]
	}
	return machine.Listed{}, nil
}

// findLeased returns that VM of ours on provider, or one with no marker if it is not there.
func (s *step) findLeased(ctx context.Context, provider machine.Spec, ref machine.VMRef) (machine.VM, error) {
	found, err := s.search(ctx, provider)
	if err != nil {
		return machine.VM{}, err
	}
	if i := slices.IndexFunc(found.ours, ref.Is); i >= 0 {
		return found.ours[i], nil
	}
	all, err := s.listAll(ctx, provider)
	if i := slices.IndexFunc(all, ref.Is); i >= 0 {
		return s.writeCarriedLease(ctx, found.hypervisor, all[i])
	}
	return machine.VM{}, err
}

func (s *step) editMarker(ctx context.Context, provider machine.Spec, vm machine.VM, edit LeaseEdit) (EditedLease, error) {
	before := machine.LeaseOn(provider.Provider, vm, time.Now())
	if before == nil {
		edited := edit.withoutLease()
		// An earlier attempt may have lifted it, and lost the reply.
		if edit.LiftedBy != nil && activity.GetInfo(ctx).Attempt > 1 {
			edited.Refusal = nil
		}
		return edited, nil
	}
	// A warning that comes in time changes nothing, and so need not wait for a locked VM.
	lateWarning := edit.Warn && vm.Marker.Lease.Warned(time.Now()).Ends.After(before.Ends)
	if edit.Extend == nil && edit.LiftedBy == nil && !lateWarning && !lostExtension(edit.Lease, vm.Marker.Lease) {
		return EditedLease{Lease: *before}, nil
	}
	hypervisor, err := s.Adapters.Hypervisor(provider)
	if err != nil {
		return EditedLease{}, err
	}
	var refusal *machine.Failure
	vm, err = hypervisor.Mark(ctx, vm, func(m *machine.Marker) { refusal = edit.apply(m, time.Now()) })
	if err != nil {
		return EditedLease{}, err
	}
	after := machine.LeaseOn(provider.Provider, vm, time.Now())
	switch {
	case after != nil:
		return EditedLease{Lease: *after, Refusal: refusal}, nil
	case edit.LiftedBy != nil:
		return EditedLease{Lease: before.Ended(edit.LiftedBy.String() + " lifted it, and the machine is kept")}, nil
	}
	return edit.withoutLease(), nil
}

// apply runs inside the marker's atomic change. So does the start of a removal, which
// therefore either sees this edit or has it refused.
func (e LeaseEdit) apply(m *machine.Marker, now time.Time) (refusal *machine.Failure) {
	if m.Removal == nil && lostExtension(e.Lease, m.Lease) {
		term := *m.Lease
		term.Ends = e.Lease.Ends
		term.WarnAt = e.Lease.WarnAt
		m.Lease = &term
	}
	switch {
	case m.Lease == nil, e.Extend != nil && m.Lease.Repeats(*e.Extend):
	case m.Removal != nil:
		return e.refuse(machine.Fail(machine.NoLease, "%s is already being destroyed", m.Name).
			WithRemedy("If it is not too late, `starter cancel %s` and then `starter adopt -p %[2]s %[1]s` call that off.", m.Name, m.Profile))
	case e.Extend != nil:
		m.Lease, refusal = m.Lease.Extended(*e.Extend, now)
	case e.LiftedBy != nil:
		m.Lease = nil
	case e.Warn && m.Lease.WarnAt.Equal(e.Lease.WarnAt):
		m.Lease = m.Lease.Warned(now)
	}
	return refusal
}

// refuse returns failure if somebody asked for the edit. A reading or a warning is never refused.
func (e LeaseEdit) refuse(failure *machine.Failure) *machine.Failure {
	if e.Extend == nil && e.LiftedBy == nil {
		return nil
	}
	return failure
}

func (e LeaseEdit) withoutVM() EditedLease {
	return EditedLease{
		Lease: e.Lease.Ended(vmWasGone),
		Refusal: e.refuse(machine.Fail(machine.NoLease, "%s has no lease, as no provider has its VM", e.Lease.Name).
			WithRemedy("`starter list` shows the machines that there are.")),
	}
}

func (e LeaseEdit) withoutLease() EditedLease {
	return EditedLease{
		Lease:   e.Lease.Ended("it was lifted, and the machine is kept"),
		Refusal: e.refuse(machine.Fail(machine.NoLease, "%s has no lease", e.Lease.Name).WithRemedy("It is kept until somebody destroys it.")),
	}
}
