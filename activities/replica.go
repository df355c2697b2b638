package activities

import (
	"context"
	"strings"

	"example.com/muster/machine"
)

// replicaInTheWay explains that a replica of the machine is all that the provider
// has under its name. It returns nil if none of the VMs is one.
func replicaInTheWay(vms []machine.VM, name string) *machine.Failure {
	for _, vm := range vms {
		if vm.IsReplica() && strings.EqualFold(vm.Marker.Name, name) {
			return machine.Fail(machine.NameTaken, "VM %s (%s) is not ours: it is a replica or a restored backup of %s, which was VM %s", vm.ID, vm.Name, name, vm.Marker.VMID).
				WithRemedy("If it is to take the original's place, call it %[1]s and run `starter adopt -m MAP %[1]s` or `starter adopt -p PROFILE %[1]s`. Otherwise rename or remove it yourself.", name)
		}
	}
	return nil
}

// requireOriginalGone refuses to adopt a replica while the VM that it was made
// from exists, since the two would then share one key. A search by name may miss
// an original that was renamed, so this reads every VM.
func (s *step) requireOriginalGone(ctx context.Context, spec machine.Spec, vm machine.VM) error {
	if !vm.IsReplica() || !strings.EqualFold(vm.Marker.Name, spec.Name) {
		return nil
	}
	hypervisor, err := s.Adapters.Hypervisor(spec)
	if err != nil {
		return err
	}
	others, err := hypervisor.List(ctx, spec)
	if err != nil {
		return err
	}
	for _, other := range others {
		if other.OwnedBy(vm.Marker.Owner, spec.Name) {
			return machine.Fail(machine.NameTaken, "VM %s is a replica or a restored backup of %s, and the original still exists as VM %s (%s)", vm.ID, spec.Name, other.ID, other.Name).
				WithRemedy("To put the copy in its place, delete the original or its marker by hand, then run the same command again.")
		}
	}
	return nil
}
