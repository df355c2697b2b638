// Package saltevent sends salt-cloud's events to a Salt master, so that existing
// reactors go on working. Start at Sender.Announce.
package saltevent

import (
	"context"
	"maps"
	"slices"

	"example.com/muster/internal/minionkey"
	"example.com/muster/machine"
)

// Sender sends events.
type Sender struct {
	Masters *minionkey.Masters
}

// Announce puts one of salt-cloud's events on the bus of the first master that
// takes it: on all, each one's reactors would act on the same machine. A lost
// reply has it sent again.
func (e *Sender) Announce(ctx context.Context, spec machine.Spec, event machine.Event) error {

	var first error
	for _, settings := range spec.Masters {
		master, err := e.Masters.Open(settings)
		if err == nil {
			err = master.Announce(ctx, "salt/cloud/"+spec.Name+"/"+string(event), eventData(spec, event))
		}
		if err == nil {
			return nil
		}
		if first == nil {
			first = err
		}
	}
	return first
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
