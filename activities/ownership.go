package activities

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// search is what a hypervisor has under one machine's name.
type search struct {
	hypervisor      Hypervisor
	owner           string
	ours, strangers []machine.VM
	// onlyByMarker is set if ours have neither the name nor an expected id.
	onlyByMarker bool
}

func (s *step) search(ctx context.Context, spec machine.Spec) (search, error) {
	owner, err := s.owner(ctx, spec)
	if err != nil {
		return search{}, err
	}
	return s.searchAs(ctx, spec, owner)
}

func (s *step) searchAs(ctx context.Context, spec machine.Spec, owner string) (search, error) {
	hypervisor, err := s.Adapters.Hypervisor(spec)
	if err != nil {
		return search{}, err
	}
	found := search{hypervisor: hypervisor, owner: owner}
	vms, err := hypervisor.Find(ctx, spec, owner)
	if err != nil {
		return found, err
	}
	for _, vm := range vms {
		ours := vm.OwnedBy(owner, spec.Name)
		if !ours && vm.Marked(spec.Name) {
			if ours, err = s.isAlsoOwner(ctx, spec, vm.Marker.Owner); err != nil {
				return found, err
			}
		}
		if ours {
			if vm, err = s.writeCarriedLease(ctx, hypervisor, vm); err != nil {
				return found, err
			}
			found.ours = append(found.ours, vm)
		} else {
			found.strangers = append(found.strangers, vm)
		}
	}
	if len(found.ours) == 0 {
		if found.ours, err = s.searchByMarker(ctx, hypervisor, spec, owner); err != nil {
			return found, err
		}
		found.onlyByMarker = len(found.ours) > 0
	}
	if len(found.ours) > 0 {
		found.owner = found.ours[0].Marker.Owner
	}
	return found, nil
}

// searchByMarker finds a VM of ours that has neither its name nor its expected id any more.
func (s *step) searchByMarker(ctx context.Context, hypervisor Hypervisor, spec machine.Spec, owner string) ([]machine.VM, error) {
	marked, err := hypervisor.FindByMarker(ctx, spec.Name)
	if err != nil {
		return nil, err
	}
	var ours []machine.VM
	for _, vm := range marked {
		isOurs := vm.Marker.Owner == owner
		if !isOurs {
			if isOurs, err = s.isAlsoOwner(ctx, spec, vm.Marker.Owner); err != nil {
				return nil, err
			}
		}
		if !isOurs {
			continue
		}
		if vm, err = s.writeCarriedLease(ctx, hypervisor, vm); err != nil {
			return nil, err
		}
		ours = append(ours, vm)
	}
	return ours, nil
}

// owner is the site's name in markers. It comes from the master, never from the
// state folder, so that losing the folder loses no VM.
func (s *step) owner(ctx context.Context, spec machine.Spec) (string, error) {
	if spec.Site != "" {
		return spec.Site, nil
	}
	if len(spec.Masters) == 0 {
		return "", machine.Fail(machine.BadInput, "there is no way to tell which VMs are this site's").
			WithRemedy("Set masters, or site, in the muster: block.")
	}
	return s.ownerFrom(ctx, spec.Masters[0])
}

// derivedOwner begins a site's name that comes from a master's key.
const derivedOwner = "master-"

func (s *step) ownerFrom(ctx context.Context, settings machine.Master) (string, error) {
	master, err := s.Adapters.Master(settings)
	if err != nil {
		return "", err
	}
	fingerprint, err := master.MasterKey(ctx)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(fingerprint))
	return derivedOwner + hex.EncodeToString(sum[:8]), nil
}

// isAlsoOwner reports whether owner is the name that any of the masters gives the
// site, so that their order in the files makes no difference.
func (s *step) isAlsoOwner(ctx context.Context, spec machine.Spec, owner string) (bool, error) {
	if spec.Site != "" || !strings.HasPrefix(owner, derivedOwner) {
		return false, nil
	}
	for _, master := range spec.Masters {
		name, err := s.ownerFrom(ctx, master)
		if err != nil || name == owner {
			return err == nil, err
		}
	}
	return false, nil
}

// acceptsKeyOf reports whether one of our masters accepts the key in marker.
func (s *step) acceptsKeyOf(ctx context.Context, spec machine.Spec, marker machine.Marker) (accepted bool, err error) {
	if marker.Key == "" {
		return false, nil
	}
	spec.Minion.ID = marker.MinionID
	err = s.eachKeys(ctx, spec, func(_ namedMaster, keys saltmaster.Keys) error {
		accepted = accepted || keys[saltmaster.Accepted] == marker.Key
		return nil
	})
	return accepted, err
}

func formerOwnerRemedy(owner string) string {
	return fmt.Sprintf("If that was this site's name, as before the master's key was replaced, set `site: %q` in the muster: block. "+
		"Or use `starter adopt`, which takes over a machine whose key this master accepts.", owner)
}

func (f search) twins(name string) *machine.Failure {
	return machine.Fail(machine.NameTaken, "VMs %s and %s both carry Muster's marker for %s", f.ours[0].ID, f.ours[1].ID, name).
		WithRemedy("One is probably a restored backup. Remove it, or delete the marker from its description.")
}

// nameTaken explains why the VM that has the name is not ours.
func (f search) nameTaken(name string) *machine.Failure {
	for _, vm := range f.strangers {
		if vm.Marked(name) {
			return machine.Fail(machine.NameTaken, "VM %s was built by Muster as %s, but for the site %q, and this site is %q", vm.ID, name, vm.Marker.Owner, f.owner).
				WithRemedy("%s", formerOwnerRemedy(vm.Marker.Owner))
		}
	}
	if failure := replicaInTheWay(f.strangers, name); failure != nil {
		return failure
	}
	vm := f.strangers[0]
	why := "Muster did not build it"
	switch {
	case vm.Template:
		why = "it is a template"
	case vm.Marker != nil:
		why = "its marker was written for another VM or name, as on a copy made by hand"
	}
	return machine.Fail(machine.NameTaken, "VM %s is already called %s, and is not ours: %s", vm.ID, vm.Name, why).
		WithRemedy("Choose another name, or rename or remove that VM yourself. To give it a minion as it is, use `starter enroll`.")
}

// leaveUnmanaged decides about a name that only other people's VMs have. In a map it
// is left alone. It is a failure if it was asked for by name, or if Muster built it
// under another site's name, which may be a former name of this one.
func (f search) leaveUnmanaged(spec machine.Spec) error {
	if spec.Map == "" || slices.ContainsFunc(f.strangers, func(vm machine.VM) bool { return vm.Marked(spec.Name) }) {
		return f.nameTaken(spec.Name)
	}
	return nil
}
