package cloudconfig

import (
	"slices"
	"strings"

	"example.com/muster/machine"
)

// readEventKeys reads filter_events. In salt-cloud, keys adds to an event's
// usual keys unless use_defaults is False, and only the two events of a build
// are filtered.
func readEventKeys(parent section) map[machine.Event][]string {
	usual := []string{"name", "profile", "provider", "driver"}
	filters := parent.child("filter_events")
	var limits map[machine.Event][]string
	for _, field := range filters.fields() {
		event := machine.Event(field.Key)
		if event != machine.CreatingEvent && event != machine.CreatedEvent {
			filters.warn(field.Key, "has no effect: only the events creating and created are filtered")
			continue
		}
		s := filters.child(field.Key)
		s.warnUnknownKeys("keys", "use_defaults")
		kept := []string{}
		for _, key := range s.words("keys") {
			if slices.Contains(usual, key) {
				kept = append(kept, key)
			} else {
				s.warn("keys", "has %q, which is not sent: an event holds no more than %s", key, strings.Join(usual, ", "))
			}
		}
		if s.boolean("use_defaults", true) {
			continue
		}
		if limits == nil {
			limits = map[machine.Event][]string{}
		}
		limits[event] = kept
	}
	return limits
}
