package saltsim

import (
	"encoding/json"
	"slices"
	"strings"
)

// Event is an event that a client has put on the master's event bus.
type Event struct {
	Tag  string         `json:"tag"`
	Data map[string]any `json:"data"`
	// Answered tells whether the minion that the tag salt/cloud/NAME/... names
	// would have answered a ping at that moment.
	Answered bool `json:"answered"`
}

// Events lists the events in order; it is never nil.
func (m *Master) Events() []Event {
	m.mu.Lock()
	defer m.mu.Unlock()
	return append([]Event{}, m.events...)
}

// RefuseEvents makes event.send fail, or work again.
func (m *Master) RefuseEvents(newHTTPError bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults.refuseEvents = newHTTPError
}

// sendEvent is the runner event.send. Like any runner, it returns its exception as text.
func (m *Master) sendEvent(tag string, data object) any {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.faults.refuseEvents {
		return "Exception occurred in runner event.send: Traceback (most recent call last):\n...\nOSError: [Errno 24] Too many open files\n"
	}
	text, _ := json.Marshal(data) // it came from JSON
	if m.containsSecret(tag + string(text)) {
		m.config.Violations.Addf("salt: the event %s holds a secret", tag)
	}
	event := Event{Tag: tag, Data: data}
	if parts := strings.Split(tag, "/"); len(parts) == 4 {
		// The minion's id may be the machine's name with a domain.
		for id := range m.subscribers {
			named := strings.EqualFold(id, parts[2]) || strings.HasPrefix(strings.ToLower(id), strings.ToLower(parts[2])+".")
			event.Answered = event.Answered || named && m.subscriber(id) != nil
		}
	}
	m.events = append(m.events, event)
	return true
}

func (m *Master) containsSecret(text string) bool {
	return slices.ContainsFunc(m.config.Secrets, func(secret string) bool { return strings.Contains(text, secret) })
}
