package activities

import (
	"context"
	"slices"
	"strings"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// ResolveKeyOnlySpec makes the spec of a machine that has neither VM nor profile. Its name
// is its minion id, and only the masters are set.
func (a *Activities) ResolveKeyOnlySpec(ctx context.Context, name string) (ResolvedSpec, error) {
	return poll(ctx, a, machine.Preflight, machine.DefaultPolicy(), func(context.Context, *step) (ResolvedSpec, error) {
		providers, err := a.Config.Providers()
		if err != nil {
			return ResolvedSpec{}, err
		}
		if len(providers) == 0 {
			return ResolvedSpec{}, machine.Fail(machine.BadInput, "there is no provider on which to see that %s has no VM", name).
				WithRemedy("Check the configuration folder (-c), or use `salt-key -d %s`.", name)
		}
		return ResolvedSpec{Spec: machine.Spec{Name: name, Minion: machine.Minion{ID: name}, Masters: providers[0].Masters, Policy: providers[0].Policy}}, nil
	})
}

// RequireNoVM fails while any provider has, or may have, a VM of the machine's.
func (a *Activities) RequireNoVM(ctx context.Context, spec machine.Spec) error {
	_, err := poll(ctx, a, machine.Destroy, spec.Policy, func(ctx context.Context, s *step) (none struct{}, err error) {
		providers, err := a.Config.Providers()
		if err != nil {
			return none, err
		}
		for _, provider := range providers {
			nodes, err := s.nodesOf(ctx, provider, false)
			if err != nil {
				return none, s.impatient(err)
			}
			if i := slices.IndexFunc(nodes, func(node machine.Node) bool { return mayRun(node.VM, spec) }); i >= 0 {
				return none, machine.Fail(machine.NameTaken, "the provider %s still has VM %s, called %s, so the key of %s is kept", provider.Provider, nodes[i].ID, nodes[i].Name, spec.Minion.ID).
					WithRemedy("`starter destroy` without --key-only removes a VM of ours with its key. One that Muster did not build needs `starter adopt` first.")
			}
		}
		return none, nil
	})
	return err
}

// mayRun reports whether vm may be the home of spec's minion. Without a marker
// that includes a VM whose name lacks the domain, as with append_domain.
func mayRun(vm machine.VM, spec machine.Spec) bool {
	id := spec.Minion.ID
	if bearsName(vm, spec) || strings.EqualFold(vm.Name, id) {
		return true
	}
	if marker := vm.Marker; marker != nil && vm.Marked(marker.Name) {
		return strings.EqualFold(marker.Name, spec.Name) || strings.EqualFold(marker.MinionID, id)
	}
	short, _, _ := strings.Cut(id, ".")
	return strings.EqualFold(vm.Name, short)
}

// FindOrphanedKeys returns every key under the minion's id, once nothing has
// answered to it for the whole patience: one lost ping shows nothing.
func (a *Activities) FindOrphanedKeys(ctx context.Context, spec machine.Spec) ([]string, error) {
	id := spec.Minion.ID
	return poll(ctx, a, machine.VerifyPing, spec.Policy, func(ctx context.Context, s *step) (orphans []string, err error) {
		if len(spec.Masters) == 0 {
			return nil, machine.Fail(machine.BadInput, "no Salt master is configured").WithRemedy("Set masters in the muster: block.")
		}
		pinged := false
		err = s.eachKeys(ctx, spec, func(master namedMaster, keys saltmaster.Keys) error {
			for _, key := range keys {
				orphans = append(orphans, key)
			}
			if keys[saltmaster.Accepted] == "" {
				return nil
			}
			pinged = true
			answers, err := master.Ping(ctx, id)
			if answers {
				return machine.Fail(machine.KeyConflict, "a minion still answers the master %s as %s, so its key is kept", master.name, id).
					WithRemedy("Check the name. If that minion is to go, shut it down first.")
			}
			return err
		})
		if err == nil && pinged && !s.settled(s.policy.PingPatience) {
			err = machine.Fail(machine.KeyConflict, "there was no time to see whether the minion %s is dead", id).
				WithRemedy("Keep muster.ping_patience below muster.phases.%s.timeout.", s.phase).
				Waiting("the minion " + id + " to stay silent")
		}
		slices.Sort(orphans)
		return slices.Compact(orphans), err
	})
}

// RemoveKeys removes the entries that hold those keys, on every master. They are
// named by fingerprint, so one that has arrived since is left alone.
func (a *Activities) RemoveKeys(ctx context.Context, job Job, keys []string) (Report, error) {
	return poll(ctx, a, machine.Destroy, job.Spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		for _, key := range keys {
			if err := s.withdraw(ctx, job.Spec, job.Spec.Minion.ID, key); err != nil {
				return Report{}, err
			}
		}
		err := s.warnOfLeftKeys(ctx, job.Spec)
		return Report{Warnings: s.warnings}, err
	})
}
