package activities

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"example.com/muster/machine"
)

// search is what a hypervisor has under one machine's name.
type search struct {
	hypervisor      Hypervisor
	owner           string
	ours, strangers []machine.VM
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
	for _, vm := range vms {
		if vm.OwnedBy(owner, spec.Name) {
			found.ours = append(found.ours, vm)
		} else {
			found.strangers = append(found.strangers, vm)
		}
	}
	return found, err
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
	master, err := s.Adapters.Master(spec.Masters[0])
	if err != nil {
		return "", err
	}
	fingerprint, err := master.MasterKey(ctx)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(fingerprint))
	return "master-" + hex.EncodeToString(sum[:8]), nil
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
				WithRemedy("If it is yours, as after the master's key was replaced, set `site: %q` in the muster: block.", vm.Marker.Owner)
		}
	}
	if failure := replicaInTheWay(f.strangers, name); failure != nil {
		return failure
	}
	vm, why := f.strangers[0], "Muster did not build it"
	switch {
	case vm.Template:
		why = "it is a template"
	case vm.Marker != nil:
		why = "its marker was written for another VM or name, as on a copy made by hand"
	}
	return machine.Fail(machine.NameTaken, "VM %s is already called %s, and is not ours: %s", vm.ID, vm.Name, why).
		WithRemedy("Choose another name, or rename or remove that VM yourself. To give it a minion as it is, use `starter enroll`.")
}

// leaveStranger decides about a name that only a stranger has: in a map it is
// left alone, and asked for by name it is a failure.
func (s *step) leaveStranger(found search, spec machine.Spec) error {
	failure := found.nameTaken(spec.Name)
	if spec.Map == "" {
		return failure
	}
	for _, vm := range found.strangers {
		if vm.Marked(spec.Name) {
			s.warnf("%s. %s", failure.Message, failure.Remedy)
			break
		}
	}
	return nil
}
