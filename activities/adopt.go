package activities

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// FindToAdopt finds the one VM that may be adopted, and gives it the marker that
// it is to get. It changes nothing.
func (a *Activities) FindToAdopt(ctx context.Context, spec machine.Spec) (Sighting, error) {
	return a.sight(ctx, machine.Adopt, spec, func(ctx context.Context, s *step, found search) (Sighting, error) {
		if len(found.ours) > 0 {
			return s.readopt(ctx, found.ours[0], spec)
		}
		vm, err := found.adoptable(spec)
		if err != nil {
			return Sighting{}, err
		}
		if vm.ID == "" {
			return absent(spec)
		}
		if err := s.requireOriginalGone(ctx, spec, vm); err != nil {
			return Sighting{}, err
		}
		key, err := s.acceptedKey(ctx, spec)
		vm.Marker = &machine.Marker{
			Version: machine.MarkerVersion, Owner: found.owner, Name: spec.Name, Profile: spec.Profile,
			MinionID: spec.Minion.ID, Key: key,
		}
		vm.Marker.Claim(spec.MapPath)
		return Sighting{VM: vm}, err
	})
}

// readopt moves a VM of ours to the spec's map, so that no other map's -H destroys
// it, and looks again for the key of one that was adopted without.
func (s *step) readopt(ctx context.Context, vm machine.VM, spec machine.Spec) (sighting Sighting, err error) {
	marker := *vm.Marker
	if spec.Map != "" {
		marker.Maps = []string{spec.MapPath}
	}
	if marker.Adopted && marker.Key == "" {
		marker.MinionID = spec.Minion.ID
		marker.Key, err = s.acceptedKey(ctx, spec)
	}
	if reflect.DeepEqual(marker, *vm.Marker) || vm.Template {
		return Sighting{VM: vm, Outcome: machine.Unchanged}, err
	}
	vm.Marker = &marker
	return Sighting{VM: vm}, err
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
			key, holder = accepted, master.name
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
		stranger := job.VM
		stranger.Marker = nil
		vm, err := hypervisor.Adopt(ctx, stranger, *job.VM.Marker)
		if want := job.VM.Marker; err == nil && (!slices.Equal(vm.Marker.Maps, want.Maps) || vm.Marker.Key != want.Key || vm.Marker.MinionID != want.MinionID) {
			vm, err = hypervisor.Mark(ctx, vm, func(m *machine.Marker) {
				m.Maps = want.Maps
				if m.Adopted && m.Key == "" {
					m.MinionID, m.Key = want.MinionID, want.Key
				}
			})
		}
		return Report{VM: vm}, err
	})
}
