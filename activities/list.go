package activities

import (
	"context"
	"errors"
	"maps"
	"slices"

	"example.com/muster/machine"
)

// ListMachines asks every provider for the VMs that carry our marker. A provider
// that cannot be asked is reported, and does not hide the others.
func (q *Queries) ListMachines(ctx context.Context, cursor machine.Cursor) (machine.Page[machine.Listed], error) {
	// A space sorts before all that a name may hold, so this is the order of names.
	key := func(m machine.Listed) string { return m.Name + " " + m.Provider + " " + m.ID }
	return poll(ctx, q.Steps, machine.CleanUp, machine.DefaultPolicy(), func(ctx context.Context, s *step) (machine.Page[machine.Listed], error) {
		return q.machines.page(cursor, key, func() (machine.Page[machine.Listed], error) {
			inventory, err := s.inventoryOf(ctx, cursor.Name)
			return machine.Page[machine.Listed]{Rows: inventory.Machines, Failures: inventory.Failures, Warnings: s.warnings}, withoutWaiting(err)
		})
	})
}

// listing says which of our VMs are wanted. The zero value asks for all.
type listing struct {
	// name limits it to the VMs that bear that name, which is far cheaper to ask for.
	name string
	// except is a spec whose provider is left out.
	except   machine.Spec
	failures *failureCache
}

// inventoryOf lists the VMs that bear name, or all if that is empty.
func (s *step) inventoryOf(ctx context.Context, name string) (machine.Inventory, error) {
	return s.list(ctx, listing{name: name})
}

func (s *step) list(ctx context.Context, wanted listing) (machine.Inventory, error) {
	inventory := machine.Inventory{Machines: []machine.Listed{}}
	providers, err := s.providers(ctx)
	if err != nil {
		return inventory, err
	}
	// Two providers may be two accounts on one cluster.
	seen := map[string]bool{}
	askedQueues := map[string]bool{}
	for _, provider := range providers {
		if provider.Provider == wanted.except.Provider && provider.Driver == wanted.except.Driver {
			continue
		}
		if provider.IsReferral() {
			if askedQueues[provider.TaskQueue] {
				continue
			}
			askedQueues[provider.TaskQueue] = true
		}
		part := s.listPart(ctx, provider, wanted)
		inventory.Failures = append(inventory.Failures, part.Failures...)
		for _, listed := range part.Machines {
			if key := listed.ID + " " + listed.UUID; !seen[key] {
				seen[key] = true
				inventory.Machines = append(inventory.Machines, listed)
			}
		}
	}
	return inventory, nil
}

// listPart lists one provider or, for a referral, all the providers of its task queue.
func (s *step) listPart(ctx context.Context, provider machine.Spec, wanted listing) machine.Inventory {
	key := provider.Provider + ":" + provider.Driver
	if failure, failed := wanted.failures.get(key); failed {
		return machine.Inventory{Failures: []machine.Failure{failure}}
	}
	var part machine.Page[machine.Listed]
	var err error
	if provider.IsReferral() {
		part, err = pagesFrom[machine.Listed](ctx, s, provider.TaskQueue, listWorkflow, machine.Cursor{Name: wanted.name})
	} else {
		part.Rows, err = s.listProvider(ctx, provider, wanted.name)
	}
	if err != nil {
		failure := providerFailure(provider, err)
		part.Failures = append(part.Failures, failure)
		// A clone that is under way, or a cancelled run, says nothing of the next machine.
		if _, waiting := errors.AsType[*machine.Wait](err); !waiting && !errors.Is(ctx.Err(), context.Canceled) {
			wanted.failures.set(key, failure)
		}
	}
	return machine.Inventory{Machines: part.Rows, Failures: part.Failures}
}

func (s *step) listProvider(ctx context.Context, provider machine.Spec, name string) ([]machine.Listed, error) {
	var ours []machine.VM
	var err error
	if name == "" {
		ours, err = s.listAll(ctx, provider)
	} else {
		ours, err = s.listNamed(ctx, provider, name)
	}
	var rows []machine.Listed
	for _, vm := range ours {
		rows = append(rows, machine.ListedOf(provider.Provider, vm))
	}
	return rows, err
}

// listNamed finds a VM by its name, or on Proxmox by the ids that follow from the
// name. It misses one that was renamed and has an id of the user's choice.
func (s *step) listNamed(ctx context.Context, provider machine.Spec, name string) ([]machine.VM, error) {
	provider.Name = name
	found, err := s.search(ctx, provider)
	return found.ours, err
}

func (s *step) listAll(ctx context.Context, provider machine.Spec) ([]machine.VM, error) {
	owner, err := s.owner(ctx, provider)
	if err != nil {
		return nil, err
	}
	hypervisor, err := s.Adapters.Hypervisor(provider)
	if err != nil {
		return nil, err
	}
	marked, err := hypervisor.List(ctx, provider)
	if err != nil {
		return nil, err
	}
	byOwner := map[string][]machine.VM{}
	for _, vm := range marked {
		byOwner[vm.Marker.Owner] = append(byOwner[vm.Marker.Owner], vm)
	}
	ours := byOwner[owner]
	delete(byOwner, owner)
	for _, other := range slices.Sorted(maps.Keys(byOwner)) {
		isOurs, err := s.isAlsoOwner(ctx, provider, other)
		if err != nil {
			return nil, err
		}
		if isOurs {
			ours = append(ours, byOwner[other]...)
		} else {
			s.warnOfFormerOwner(ctx, provider, byOwner[other])
		}
	}
	return ours, nil
}

// warnOfFormerOwner tells of another site's VMs if they seem to be ours under a
// former name. It tries one of them, since a real other site may have thousands.
func (s *step) warnOfFormerOwner(ctx context.Context, provider machine.Spec, vms []machine.VM) {
	i := slices.IndexFunc(vms, func(vm machine.VM) bool { return vm.Marker.Ready() || vm.Marker.Adopted && vm.Marker.Key != "" })
	if i < 0 {
		return
	}
	marker := vms[i].Marker
	if accepted, _ := s.acceptsKeyOf(ctx, provider, *marker); accepted {
		s.warnf("the provider %s has VMs of the site %q that are not listed (%d), although the master accepts the key of %s. %s",
			provider.Provider, marker.Owner, len(vms), marker.Name, formerOwnerRemedy(marker.Owner))
	}
}
