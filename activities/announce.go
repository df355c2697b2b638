package activities

import (
	"context"
	"maps"
	"slices"

	"example.com/muster/machine"
)

// announceAttempts is low because the machine waits for its event.
const announceAttempts = 4

// Announce puts one of salt-cloud's events on the bus of the first master that
// takes it: on all, each one's reactors would act on the same machine. A lost
// reply has it sent again.
func (a *Activities) Announce(ctx context.Context, spec machine.Spec, event machine.Event) error {
	limits := spec.Policy.Phases[machine.Preflight]
	limits.MaxAttempts = announceAttempts
	policy := spec.Policy
	policy.Phases = map[machine.Phase]machine.PhasePolicy{machine.Preflight: limits}

	_, err := poll(ctx, a, machine.Preflight, policy, func(ctx context.Context, _ *step) (_ struct{}, first error) {
		for _, settings := range spec.Masters {
			master, err := a.Adapters.Master(settings)
			if err == nil {
				err = master.Announce(ctx, "salt/cloud/"+spec.Name+"/"+string(event), eventData(spec, event))
			}
			if err == nil {
				return struct{}{}, nil
			}
			if first == nil {
				first = err
			}
		}
		return struct{}{}, first
	})
	return err
}

// eventData has the keys and words that salt-cloud's reactors know, and no setting.
func eventData(spec machine.Spec, event machine.Event) map[string]string {
	data := map[string]string{"name": spec.Name}
	if event == machine.CreatingEvent || event == machine.CreatedEvent {
		data["profile"] = spec.Profile
		data["provider"] = spec.Provider + ":" + spec.Driver
		data["driver"] = spec.Driver
	}
	if keys, filtered := spec.EventKeys[event]; filtered {
		maps.DeleteFunc(data, func(key, _ string) bool { return !slices.Contains(keys, key) })
	}
	data["event"] = map[machine.Event]string{
		machine.CreatingEvent: "starting create", machine.CreatedEvent: "created instance",
		machine.DestroyingEvent: "destroying instance", machine.DestroyedEvent: "destroyed instance",
	}[event]
	return data
}
