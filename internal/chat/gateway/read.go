package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/muster/internal/chat"
	"example.com/muster/internal/chat/access"
	"example.com/muster/internal/control"
	"example.com/muster/machine"
)

// maxListed bounds the machines or profiles in one answer.
const maxListed = 100

func (j *job) status(ctx context.Context) error {
	if len(j.Command.Names) == 0 {
		return j.openRuns(ctx)
	}
	markers, err := j.ReadLeases(ctx, j.Command.Names)
	if err != nil {
		return err
	}
	if markers.Unread != nil {
		j.Note = "A lease may be missing or out of date, as a provider could not be asked."
	}
	var inventory *machine.Inventory
	for _, name := range j.Command.Names {
		run, err := j.Describe(ctx, name)
		if err != nil && !errors.Is(err, control.ErrNoRun) {
			return err
		}
		m := statusOf(run)
		if err != nil || !j.permit.Allows(run.Profile, name) {
			// A machine outlives its history.
			if inventory == nil {
				all, err := j.Inventory(ctx)
				inventory = &all
				if err != nil {
					return err
				}
			}
			if m, err = j.listed(*inventory, name); err != nil {
				return err
			}
		}
		known, _, err := j.KnownLease(ctx, name)
		if err != nil {
			return err
		}
		if lease := markers.LeaseOf(name, known); lease != nil && lease.State != machine.LeaseEnded && j.permit.Allows(lease.Profile, name) {
			m.Lease = lease
		}
		j.Machines = append(j.Machines, m)
	}
	return nil
}

func (j *job) listed(inventory machine.Inventory, name string) (chat.Machine, error) {
	for _, vm := range named(inventory, name) {
		if j.permit.Allows(vm.Profile, name) {
			return listedOf(vm), nil
		}
	}
	if len(inventory.Failures) > 0 {
		return chat.Machine{}, &inventory.Failures[0]
	}
	return chat.Machine{}, j.permit.Unknown(name)
}

func statusOf(run control.Run) chat.Machine {
	m := machineOf(run)
	if m.Status == chat.Running {
		m.Detail = cmp.Or(run.Doing, m.Detail)
	}
	return m
}

func (j *job) openRuns(ctx context.Context) error {
	runs, err := j.List(ctx, true)
	if err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(run control.Run) bool { return !j.permit.Allows(run.Profile, run.Name) })
	runs, j.Omitted = shorten(runs)
	for _, run := range runs {
		j.Machines = append(j.Machines, machineOf(run))
	}
	if len(runs) == 0 {
		j.Note = "No run that you may see is open."
	}
	return nil
}

func (j *job) list(ctx context.Context) error {
	inventory, err := j.Inventory(ctx)
	if err != nil {
		return err
	}
	vms := slices.DeleteFunc(inventory.Machines, func(vm machine.Listed) bool {
		return !j.permit.Allows(vm.Profile, vm.Name) || !access.MatchesName(cmp.Or(j.Command.Pattern, "*"), vm.Name)
	})
	vms, j.Omitted = shorten(vms)
	j.AddLeaseTroubles(ctx, vms)
	for _, vm := range vms {
		j.Machines = append(j.Machines, listedOf(vm))
	}
	if len(vms) == 0 {
		j.Note = "There is no machine that you may see."
	}
	if len(inventory.Failures) > 0 {
		j.Note = "Machines may be missing, as a provider could not be asked: " + inventory.Failures[0].Error()
	}
	return nil
}

func listedOf(vm machine.Listed) chat.Machine {
	m := chat.Machine{Name: vm.Name, Profile: vm.Profile, Status: string(vm.Status), Phase: vm.Phase, Address: vm.Address, VM: vmOf(vm), Lease: vm.Lease}
	if vm.Suspended != "" {
		m.Detail = string(vm.Suspended)
	} else if !vm.Running {
		m.Detail = "powered off"
	}
	return m
}

func (j *job) profiles(ctx context.Context) error {
	catalog, err := j.Catalog(ctx)
	var names []string
	for _, provider := range catalog.Providers {
		names = append(names, provider.Profiles...)
	}
	slices.Sort(names)
	j.Profiles, j.Omitted = shorten(slices.DeleteFunc(slices.Compact(names), func(profile string) bool { return !j.permit.AllowsProfile(profile) }))
	if len(j.Profiles) == 0 {
		j.Note = "There is no profile that you may see."
	}
	return err
}

func shorten[T any](all []T) (kept []T, omitted int) {
	return all[:min(len(all), maxListed)], max(len(all)-maxListed, 0)
}
