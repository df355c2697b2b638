package session

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/muster/internal/netpath"
	"example.com/muster/machine"
)

// dropNotice is how long connections to a guest are dropped before the status
// says so. Any guest drops them for part of its boot.
const dropNotice = time.Minute

// detectDropped returns a Wait that names the rule to add, if the VM is running and
// none of its addresses answers in any way. began is the value of Progress.Worked
// at the start of this poll.
func (s *Session) detectDropped(ctx context.Context, addresses []string, began time.Duration) *machine.Wait {
	if s.Hypervisor == nil || !s.VM.Running {
		return nil
	}
	var (
		rule *machine.Rule
		seen string
	)
	for _, hop := range s.firstHops(addresses) {
		switch check := (netpath.Prober{}).Probe(ctx, hop); {
		case check.Fault == machine.NoRouteFault:
			// A guest that is to move has only one of its addresses at a time.
		case check.Fault != machine.DroppedFault:
			return nil
		case rule == nil:
			rule = check.Rule
			seen = hop.String()
		default:
			rule.Addresses = slices.Concat(rule.Addresses, check.Rule.Addresses)
			seen = seen + " and " + hop.Address()
		}
	}
	if rule == nil || ctx.Err() != nil {
		return nil //nolint:nilerr // a probe that was cut short proves nothing
	}
	if s.Progress.DroppedSince == 0 || s.Progress.DroppedSince > began {
		s.Progress.DroppedSince = max(began, 1)
	}
	failure := machine.Fail(machine.GuestUnreachable, "the hypervisor shows the VM running, but connections to %s are dropped", seen).
		WithRemedy("%s The guest's own firewall must let the worker in too.", netpath.Remedy(*rule))
	if s.Tracker.Worked()-s.Progress.DroppedSince < dropNotice {
		return failure.Waiting("the guest to answer (" + seen + ": the connection timed out)")
	}
	// The rule comes first, as a narrow terminal cuts the line short.
	return failure.Waiting(fmt.Sprintf("a firewall or NetworkPolicy to %s (in the Helm chart, %s): "+
		"the VM is running, but connections to %s have been dropped for over a minute", netpath.Describe(*rule), rule.ChartValue, seen))
}

// firstHops are the servers that the worker itself connects to.
func (s *Session) firstHops(addresses []string) (hops []netpath.Target) {
	system := s.System()
	if gateway := system.Gateway; gateway != nil {
		return []netpath.Target{{What: "the SSH gateway", Host: gateway.Host, Port: gateway.Port, Peer: netpath.OtherPeer}}
	}
	for _, address := range addresses {
		hops = append(hops, netpath.Target{What: system.Protocol, Host: address, Port: system.Port, Peer: netpath.GuestPeer})
	}
	return hops
}
