package gateway

import (
	"context"

	"example.com/muster/internal/chat"
	"example.com/muster/machine"
)

// prepareExtension checks the sender's rights against the profile in the VM's marker,
// and pins that VM.
func (j *job) prepareExtension(ctx context.Context) error {
	name := j.Command.Names[0]
	markers, err := j.ReadLeases(ctx, j.Command.Names)
	if err != nil {
		return err
	}
	lease := markers.LeaseOf(name, machine.Lease{})
	if lease == nil && markers.Unread != nil {
		return markers.Unread
	}
	if lease == nil || !j.permit.Allows(lease.Profile, name) {
		return machine.Fail(machine.NoLease, "%s has no lease that you may extend", name).WithRemedy("Only a machine that is built with --ttl has one.")
	}
	j.Machines = []chat.Machine{{Name: lease.Name, Profile: lease.Profile, Status: "to be extended", Lease: lease}}
	j.Stage = chat.Working
	return nil
}

func (j *job) extend(ctx context.Context) error {
	if j.expired() {
		return expiredFailure()
	}
	// A request that an earlier release prepared has pinned no VM.
	if len(j.Machines) == 0 {
		if err := j.prepareExtension(ctx); err != nil {
			return err
		}
		j.Stage = chat.Done
	}
	lease, err := j.ExtendLease(ctx, *j.Machines[0].Lease, machine.Extension{By: j.From, TTL: j.Command.TTL, ID: j.ID})
	j.Machines = []chat.Machine{{Name: lease.Name, Profile: lease.Profile, Status: "extended", Lease: &lease}}
	return err
}
