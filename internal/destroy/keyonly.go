package destroy

import (
	"context"
	"slices"
	"strings"

	"example.com/muster/internal/minionkey"
	"example.com/muster/internal/ownership"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/step"
	"example.com/muster/internal/target"
	"example.com/muster/machine"
)

// RequireNoVM fails while any provider has, or may have, a VM of the machine's.
func (r *Remover) RequireNoVM(ctx context.Context, s *step.Step, spec machine.Spec) error {
	providers, err := r.Config.Providers()
	if err != nil {
		return err
	}
	for _, provider := range providers {
		nodes, err := r.Lister.NodesOf(ctx, provider, false)
		if err != nil {
			return s.LimitOutage(err)
		}
		if i := slices.IndexFunc(nodes, func(node machine.Node) bool { return mayHostMinion(node.VM, spec) }); i >= 0 {
			return machine.Fail(machine.NameTaken, "the provider %s still has VM %s, called %s, so the key of %s is kept", provider.Provider, nodes[i].ID, nodes[i].Name, spec.Minion.ID).
				WithRemedy("`starter destroy` without --key-only removes a VM of ours with its key. One that Muster did not build needs `starter adopt` first.")
		}
	}
	return nil
}

// mayHostMinion reports whether vm may be the home of spec's minion. Without a marker
// that includes a VM whose name lacks the domain, as with append_domain.
func mayHostMinion(vm machine.VM, spec machine.Spec) bool {
	id := spec.Minion.ID
	if ownership.HasName(vm, spec) || strings.EqualFold(vm.Name, id) {
		return true
	}
	if marker := vm.Marker; marker != nil && vm.Marked(marker.Name) {
		return strings.EqualFold(marker.Name, spec.Name) || strings.EqualFold(marker.MinionID, id)
	}
	short, _, _ := strings.Cut(id, ".")
	return strings.EqualFold(vm.Name, short)
}

// FindOrphanedKeys returns every key under the minion's id, once nothing has answered to
// that id for all of ping_patience. One lost ping would prove nothing.
func (r *Remover) FindOrphanedKeys(ctx context.Context, s *step.Step, spec machine.Spec) (orphans []string, err error) {
	id := spec.Minion.ID
	if len(spec.Masters) == 0 {
		return nil, machine.Fail(machine.BadInput, "no Salt master is configured").WithRemedy("Set masters in the muster: block.")
	}
	pinged := false
	err = r.Masters.EachKeys(ctx, spec, func(master minionkey.NamedMaster, keys saltmaster.Keys) error {
		for _, key := range keys {
			orphans = append(orphans, key)
		}
		if keys[saltmaster.Accepted] == "" {
			return nil
		}
		pinged = true
		answers, err := master.Ping(ctx, id)
		if answers {
			return machine.Fail(machine.KeyConflict, "a minion still answers the master %s as %s, so its key is kept", master.Name, id).
				WithRemedy("Check the name. If that minion is to go, shut it down first.")
		}
		return err
	})
	if err == nil && pinged && !s.Settled(s.Policy.PingPatience) {
		err = machine.Fail(machine.KeyConflict, "there was no time to see whether the minion %s is dead", id).
			WithRemedy("Keep muster.ping_patience below muster.phases.%s.timeout.", s.Phase).
			Waiting("the minion " + id + " to stay silent")
	}
	slices.Sort(orphans)
	return slices.Compact(orphans), err
}

// RemoveKeys removes the entries that hold those keys, on every master. They are
// named by fingerprint, so one that has arrived since is left alone.
func (r *Remover) RemoveKeys(ctx context.Context, s *step.Step, job target.Job, keys []string) (target.Report, error) {
	for _, key := range keys {
		if err := r.Masters.RemoveKey(ctx, job.Spec, job.Spec.Minion.ID, key); err != nil {
			return target.Report{}, err
		}
	}
	err := r.Masters.WarnOfRemainingKeys(ctx, s, job.Spec)
	return target.Report{Warnings: s.Warnings}, err
}
