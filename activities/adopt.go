package activities

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// FindToAdopt finds the one VM that may be adopted, and gives it the marker that
// it is to get. It changes nothing.
func (a *Activities) FindToAdopt(ctx context.Context, spec machine.Spec) (LookupResult, error) {
	return a.sight(ctx, machine.Adopt, spec, func(ctx context.Context, s *step, found search) (LookupResult, error) {
		if found.onlyByMarker && len(found.strangers) > 0 {
			// The VM that now has the name may be a restored copy of ours.
			if err := s.requireOriginalGone(ctx, spec, found.strangers[0]); err != nil {
				return LookupResult{}, err
			}
		}
		if len(found.ours) > 0 {
			return s.readopt(ctx, found.ours[0], spec, found.owner)
		}
		if err := s.checkOtherProviders(ctx, spec); err != nil {
			return LookupResult{}, err
		}
		if vm := found.strangers[0]; len(found.strangers) == 1 && vm.Marked(spec.Name) {
			// Another site's name on a minion of our own master is a former name of this site.
			if accepted, err := s.acceptsKeyOf(ctx, spec, *vm.Marker); err != nil {
				return LookupResult{}, err
			} else if accepted {
				s.warnf("%s is taken over from the site %q", spec.Name, vm.Marker.Owner)
				return s.readopt(ctx, vm, spec, found.owner)
			}
		}
		vm, err := found.adoptable(spec)
		if err != nil {
			return LookupResult{}, err
		}
		if vm.ID == "" {
			return absent(spec)
		}
		if err := s.requireOriginalGone(ctx, spec, vm); err != nil {
			return LookupResult{}, err
		}
		if spec.Minion.ID, err = s.adoptableID(ctx, spec); err != nil {
			return LookupResult{}, err
		}
		key, err := s.adoptableKey(ctx, vm, spec)
		vm.Marker = &machine.Marker{
			Version: machine.MarkerVersion, Owner: found.owner, Name: spec.Name, Profile: spec.Profile,
			MinionID: spec.Minion.ID, Key: key, PreventDestroy: spec.PreventDestroy != nil && *spec.PreventDestroy,
		}
		vm.Marker.Claim(spec.MapPath)
		return LookupResult{VM: vm}, err
	})
}

// readopt is for a VM that has a marker already. It makes the VM owner's and the
// spec's map's alone, calls off a removal that has begun, and looks again for the
// key of one that was adopted without.
func (s *step) readopt(ctx context.Context, vm machine.VM, spec machine.Spec, owner string) (LookupResult, error) {
	marker := *vm.Marker
	marker.Owner = owner
	if spec.MapPath != "" {
		marker.Maps = []string{spec.MapPath}
	}
	recordFiles, err := s.recordFiles(vm, spec)
	if err != nil {
		return LookupResult{}, err
	}
	recordFiles(&marker)
	if marker.Removal != nil {
		if marker.Removal.Reason == machine.LeaseOver {
			s.warnf("the lease of %s, which had run out, is lifted", spec.Name)
		}
		callOffRemoval(&marker)
		s.warnf("the removal of %s is called off; if it is powered off, start it, and `starter up` accepts its key again", spec.Name)
	}
	if marker.Adopted && marker.Key == "" {
		if spec.Minion.ID, err = s.adoptableID(ctx, spec); err != nil {
			return LookupResult{}, err
		}
		marker.MinionID = spec.Minion.ID
		marker.Key, err = s.adoptableKey(ctx, vm, spec)
	}
	if reflect.DeepEqual(marker, *vm.Marker) || vm.Template {
		return LookupResult{VM: vm, Outcome: machine.Unchanged}, err
	}
	vm.Marker = &marker
	return LookupResult{VM: vm}, err
}

// callOffRemoval also lifts the lease that began the removal, or it would begin another.
func callOffRemoval(m *machine.Marker) {
	if m.Removal != nil && m.Removal.Reason == machine.LeaseOver {
		m.Lease = nil
	}
	m.Removal = nil
}

// adoptableKey is acceptedKey, unless that key is already another machine's.
func (s *step) adoptableKey(ctx context.Context, vm machine.VM, spec machine.Spec) (string, error) {
	key, err := s.acceptedKey(ctx, spec)
	if err != nil {
		return "", err
	}
	holder, err := s.keyHolder(ctx, spec, vm, spec.Minion.ID, key)
	if holder != nil {
		return "", machine.Fail(machine.KeyConflict, "the key that is accepted for %s belongs to %s, which is VM %s on the provider %s", spec.Minion.ID, holder.Name, holder.ID, holder.Provider).
			WithRemedy("Nothing was changed. Give VM %s another minion id, or destroy %s first.", vm.ID, holder.Name)
	}
	return key, err
}

// adoptable returns the stranger that bears the machine's name, if there is one.
func (f search) adoptable(spec machine.Spec) (none machine.VM, err error) {
	if slices.ContainsFunc(f.strangers, func(vm machine.VM) bool { return vm.Marked(spec.Name) }) {
		return none, f.nameTaken(spec.Name)
	}
	// A copy of the machine has its marker, but need not have its name.
	named := slices.DeleteFunc(slices.Clone(f.strangers), func(vm machine.VM) bool { return !bearsName(vm, spec) })
	switch {
	case len(named) == 0:
		return none, nil
	case len(named) > 1:
		return none, machine.Fail(machine.NameTaken, "VMs %s and %s are both called %s, so it is not clear which one is meant", named[0].ID, named[1].ID, spec.Name).
			WithRemedy("Rename or remove one of them, then run the same command again.")
	case named[0].Template:
		return none, machine.Fail(machine.NameTaken, "VM %s, called %s, is a template, and no template is adopted", named[0].ID, spec.Name).
			WithRemedy("Name the machines to adopt, and leave this one out.")
	case named[0].Marker != nil && named[0].Marked(named[0].Marker.Name):
		marker := named[0].Marker
		return none, machine.Fail(machine.NameTaken, "VM %s is called %s, but is already the machine %s of the site %q", named[0].ID, spec.Name, marker.Name, marker.Owner).
			WithRemedy("To take it over, delete its marker by hand, then run the same command again.")
	}
	return named[0], nil
}

func bearsName(vm machine.VM, spec machine.Spec) bool {
	return strings.EqualFold(vm.Name, spec.Name) || spec.Proxmox != nil && vm.Name != "" && strings.EqualFold(vm.Name, spec.Proxmox.VMName)
}

// acceptedKey is the key that the masters accept under the minion's id, or "".
// Where no minion was deployed, such a key is some other machine's.
func (s *step) acceptedKey(ctx context.Context, spec machine.Spec) (key string, err error) {
	if !spec.Deploy {
		return "", nil
	}
	holder := ""
	err = s.eachKeys(ctx, spec, func(master namedMaster, keys saltmaster.Keys) error {
		switch accepted := keys[saltmaster.Accepted]; {
		case accepted == "":
			s.warnf("the master %s accepts no key for %s", master.name, spec.Minion.ID)
		case key == "":
			key = accepted
			holder = master.name
		case accepted != key:
			return machine.Fail(machine.KeyConflict, "the master %s accepts %s for %s, but %s accepts %s", holder, key, spec.Minion.ID, master.name, accepted).
				WithRemedy("Delete the one that is not this machine's with `salt-key -d %s`, then run the same command again.", spec.Minion.ID)
		}
		return nil
	})
	return key, err
}

// MarkAdopted writes the marker that FindToAdopt made. The guest is not touched.
func (a *Activities) MarkAdopted(ctx context.Context, job Job) (Report, error) {
	return poll(ctx, a, machine.Adopt, job.Spec.Policy, func(ctx context.Context, _ *step) (Report, error) {
		hypervisor, err := a.Adapters.Hypervisor(job.Spec)
		if err != nil {
			return Report{}, err
		}
		want := *job.VM.Marker
		vm, err := hypervisor.Read(ctx, job.VM)
		if err != nil {
			return Report{}, err
		}
		// Only a marker that was there at the search has a UUID or a token.
		hadMarker := want.UUID != "" || want.Token != ""
		if !hadMarker {
			want.Built = machine.Built{By: job.Requester, At: time.Now().UTC().Truncate(time.Second)}
			vm, err = hypervisor.Adopt(ctx, vm, want)
			return Report{VM: vm}, err
		}
		vm, err = hypervisor.Mark(ctx, vm, func(m *machine.Marker) {
			m.Owner = want.Owner
			m.Profile = want.Profile
			m.PreventDestroy = want.PreventDestroy
			callOffRemoval(m)
			if job.Spec.MapPath != "" {
				m.Maps = want.Maps
			}
			if m.Adopted && m.Key == "" {
				m.MinionID = want.MinionID
				m.Key = want.Key
			}
		})
		return Report{VM: vm}, err
	})
}
