package activities

import (
	"context"
	"reflect"
	"slices"

	"example.com/muster/machine"
)

// mostClaims keeps the marker within what a Proxmox description holds.
const mostClaims = 8

// recordFiles returns the change that brings into a marker what the files now say
// of the VM's fate: the map's claim, prevent_destroy, and a profile's new name.
func (s *step) recordFiles(vm machine.VM, spec machine.Spec) (func(*machine.Marker), error) {
	profiles, err := s.Config.Profiles()
	if err != nil {
		return nil, err
	}
	renamed := !slices.Contains(profiles, vm.Marker.Profile)
	return func(m *machine.Marker) {
		if renamed {
			m.Profile = spec.Profile
		}
		// Only the machine's own profile may lift its protection, and only by saying so.
		// Without its map, a command does not know what the entry there says.
		mayLift := m.Profile == spec.Profile && (spec.MapPath != "" || len(m.Maps) == 0)
		if spec.PreventDestroy != nil && (*spec.PreventDestroy || mayLift) {
			m.PreventDestroy = *spec.PreventDestroy
		}
		s.addClaim(m, spec.MapPath)
	}, nil
}

func (s *step) addClaim(m *machine.Marker, path string) {
	if path == "" || slices.ContainsFunc(m.Maps, func(claim string) bool { return s.Maps.Same(claim, path) }) {
		return
	}
	if s.Maps.Complete() && len(m.Maps) >= mostClaims {
		m.Maps = slices.DeleteFunc(slices.Clone(m.Maps), func(claim string) bool { return !s.Maps.Exists(claim) })
	}
	if len(m.Maps) >= mostClaims {
		s.warnf("%s does not claim %s, since %d other maps do, which is the limit; `starter adopt -m %[1]s %[2]s` makes it this map's alone", path, m.Name, mostClaims)
		return
	}
	m.Claim(path)
}

// markerOutdated reports whether RecordFiles would change the marker.
func (s *step) markerOutdated(vm machine.VM, spec machine.Spec) (bool, error) {
	if vm.Template {
		return false, nil // its marker cannot be written to
	}
	change, err := s.recordFiles(vm, spec)
	if err != nil {
		return false, err
	}
	marker := *vm.Marker
	change(&marker)
	return !reflect.DeepEqual(marker, *vm.Marker), nil
}

// RecordFiles writes into a finished machine's marker what the files now say of its
// fate. Nothing else about the VM is changed.
func (a *Activities) RecordFiles(ctx context.Context, job Job) (Report, error) {
	return poll(ctx, a, machine.Clone, job.Spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		t, err := s.observe(ctx, job)
		if err != nil {
			return Report{}, err
		}
		change, err := s.recordFiles(t.VM, job.Spec)
		if err != nil {
			return Report{}, err
		}
		if err := t.mark(ctx, change); err != nil {
			return Report{}, err
		}
		if t.marker().Removal != nil {
			return Report{}, beingRemoved(t.VM)
		}
		return Report{VM: t.VM, Warnings: s.warnings}, nil
	})
}

// AddClaim is RecordFiles for a machine that a map lists, but whose own run did not get
// that far. It does nothing if the machine has no VM.
func (a *Activities) AddClaim(ctx context.Context, spec machine.Spec) error {
	_, err := poll(ctx, a, machine.Preflight, spec.Policy, func(ctx context.Context, s *step) (machine.VM, error) {
		found, err := s.search(ctx, spec)
		if err != nil || len(found.ours) == 0 || !takesChanges(found.ours[0]) {
			return machine.VM{}, err
		}
		change, err := s.recordFiles(found.ours[0], spec)
		if err != nil {
			return machine.VM{}, err
		}
		return found.hypervisor.Mark(ctx, found.ours[0], change)
	})
	return err
}

// DropClaim takes the claim of the hard map request.OnlyFrom off request.OnlyVM.
func (a *Activities) DropClaim(ctx context.Context, spec machine.Spec, request machine.Request) error {
	_, err := poll(ctx, a, machine.Preflight, spec.Policy, func(ctx context.Context, s *step) (machine.VM, error) {
		found, err := s.search(ctx, spec)
		i := slices.IndexFunc(found.ours, request.OnlyVM.Is)
		if err != nil || i < 0 {
			return machine.VM{}, err
		}
		return found.hypervisor.Mark(ctx, found.ours[i], func(m *machine.Marker) {
			m.Maps = slices.DeleteFunc(slices.Clone(m.Maps), func(claim string) bool { return s.Maps.Same(claim, request.OnlyFrom) })
		})
	})
	return err
}
