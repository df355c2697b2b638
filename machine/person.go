package machine

import (
	"cmp"
	"strings"
	"unicode"
)

// Origin is the way by which a request or a decision came. It decides what the
// sender may do.
type Origin string

// The origins. Each needs a row in Origin.role.
const (
	CLIOrigin Origin = "cli"
	// TemporalOrigin is the Temporal UI, or any other client of the namespace. An
	// input that gives no origin has this one.
	TemporalOrigin Origin = "temporal"
	SlackOrigin    Origin = "slack"
	// APIOrigin is the chat gateway's HTTP API.
	APIOrigin Origin = "api"
	// LeaseOrigin is that of the Destroy at the end of a lease.
	LeaseOrigin Origin = "lease"
)

// role is the set of rights that an origin gives.
type role int

const (
	// noRole is the role of an unknown origin. It has no rights.
	noRole role = iota
	// adminRole may ask for and decide anything. Nobody verifies the name.
	adminRole
	// chatRole may ask only for what a profile opens to chat, and may not approve its
	// own request. The gateway has verified the name.
	chatRole
	// systemRole is Muster itself. It may use every field of a request, and decides nothing.
	systemRole
)

// role is the table of origins.
func (o Origin) role() role {
	switch o {
	case "", TemporalOrigin, CLIOrigin:
		return adminRole
	case SlackOrigin, APIOrigin:
		return chatRole
	case LeaseOrigin:
		return systemRole
	}
	return noRole
}

// IsAdmin reports whether o is an administrator's. Use it to grant a right: an
// origin that is not chat need not be an administrator's.
func (o Origin) IsAdmin() bool { return o.role() == adminRole }

// IsChat reports whether the chat gateway has verified who acted.
func (o Origin) IsChat() bool { return o.role() == chatRole }

// MaySetAnyField reports whether a request from o is free of the limits that a
// profile's chat_overrides sets.
func (o Origin) MaySetAnyField() bool { return o.IsAdmin() || o.role() == systemRole }

// Person is who asked or decided.
type Person struct {
	// ID is a chat platform's stable user id, or the name of a local account.
	ID     string `json:"id,omitempty"`
	Origin Origin `json:"origin,omitempty"`
}

// WithDefaultOrigin returns p with TemporalOrigin if it has no origin, as an input
// that was typed in the Temporal UI may not.
func (p Person) WithDefaultOrigin() Person {
	p.Origin = cmp.Or(p.Origin, TemporalOrigin)
	return p
}

// String names p on one line, and says so if the name is not verified.
func (p Person) String() string {
	p = p.WithDefaultOrigin()
	if p.Origin == LeaseOrigin {
		return "its lease"
	}
	origin := printable(string(p.Origin))
	if !p.Origin.IsChat() {
		origin += ", unverified"
	}
	unnamed := "somebody"
	if p.Origin.IsAdmin() {
		unnamed = "an administrator"
	}
	return printable(cmp.Or(p.ID, unnamed)) + " (" + origin + ")"
}

// The limits, in bytes, on what people type into requests and decisions.
const (
	MaxIDLength     = 200
	MaxReasonLength = 1000
)

// Check returns a failure if p is not valid as the sender of a new request, decision
// or extension. It is not for a person who is only on record, as in a marker.
func (p Person) Check() *Failure {
	switch {
	case len(p.ID) > MaxIDLength || len(p.Origin) > MaxIDLength:
		return Fail(BadInput, "a person's id or origin is longer than the limit of %d bytes", MaxIDLength).
			WithRemedy("Give a shorter one.")
	case p.Origin.role() == noRole:
		return Fail(BadInput, "the origin %q is unknown", p.Origin).
			WithRemedy("In the Temporal UI, leave the origin out. Otherwise run the same release of Muster everywhere.")
	case p.Origin.IsChat() && strings.TrimFunc(p.ID, unicode.IsSpace) == "":
		return Fail(BadInput, "what comes from chat must say who sent it").WithRemedy("Give the person's id.")
	}
	return nil
}
