package netpath

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"

	"example.com/muster/machine"
)

func dnsFailure(t Target, err error) machine.Check {
	reason := err.Error()
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		reason = lookup.Err
		// The second is how Go words SERVFAIL and REFUSED, which are answers too.
		if lookup.IsNotFound || reason == "server misbehaving" {
			return machine.DNSFault.Failed(fmt.Sprintf("DNS does not resolve the name of %s: %s", t, reason),
				"Correct "+t.Setting+", or add the name to DNS.")
		}
	}
	settings, _ := os.ReadFile(resolverSettings) // without them the rule names no address
	rule := &machine.Rule{Addresses: nameServers(string(settings)), Port: 53, Protocols: []string{"UDP", "TCP"}, ChartValue: string(DNSPeer)}
	check := machine.DNSFault.Failed(fmt.Sprintf("no DNS server answered for the name of %s: %s", t, reason), Remedy(*rule))
	check.Rule = rule
	return check
}

const resolverSettings = "/etc/resolv.conf"

// nameServers reads resolv.conf, as a lookup that timed out does not say whom it asked.
func nameServers(settings string) []string {
	addresses := []string{}
	for line := range strings.Lines(settings) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "nameserver" {
			addresses = append(addresses, words[1])
		}
	}
	return addresses
}

// classify returns the kind of fault behind a failed connection.
func classify(err error) machine.Fault {
	switch {
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ECONNRESET):
		return machine.RefusedFault
	case timedOut(err), errors.Is(err, syscall.EPERM), errors.Is(err, syscall.EACCES):
		// EPERM and EACCES come from this host's own firewall, which fails at once.
		return machine.DroppedFault
	}
	return machine.NoRouteFault
}

func timedOut(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout() || errors.Is(err, context.Canceled)
}

// connectFailure reports the most informative failure of a host with several addresses. An
// address with no route is often just IPv6 on a network without it.
func connectFailure(t Target, failures map[netip.Addr]error) machine.Check {
	byFault := map[machine.Fault][]string{}
	reason := "it has no address"
	for _, address := range slices.SortedFunc(maps.Keys(failures), netip.Addr.Compare) {
		fault := classify(failures[address])
		byFault[fault] = append(byFault[fault], address.WithZone("").String())
		if errno, ok := errors.AsType[syscall.Errno](failures[address]); ok {
			reason = errno.Error()
		}
	}
	ruleFor := func(fault machine.Fault) *machine.Rule {
		return &machine.Rule{Addresses: byFault[fault], Port: t.Port, Protocols: []string{"TCP"}, ChartValue: string(t.Peer)}
	}
	var check machine.Check
	switch {
	case len(byFault[machine.DroppedFault]) > 0:
		rule := ruleFor(machine.DroppedFault)
		check = machine.DroppedFault.Failed(fmt.Sprintf("connections to %s are dropped: a firewall or a NetworkPolicy is in the way, or the host is down", t),
			Remedy(*rule)+serviceHint(t.Host))
		check.Rule = rule
	case len(byFault[machine.RefusedFault]) > 0:
		check = machine.RefusedFault.Failed(fmt.Sprintf("connections to %s are refused: the host answers, but nothing listens on that port", t),
			"Start the server, or correct "+t.Setting+".")
	default:
		rule := ruleFor(machine.NoRouteFault)
		check = machine.NoRouteFault.Failed(fmt.Sprintf("%s cannot be reached: %s", t, reason),
			"Check that the host is up, the routes, and "+t.Setting+". A firewall that rejects looks the same. "+Remedy(*rule))
		check.Rule = rule
	}
	return check
}

// serviceHint returns extra advice for a Kubernetes Service. A NetworkPolicy sees a packet
// only after the Service's address has been replaced with a pod's.
func serviceHint(host string) string {
	if !strings.Contains(host+".", ".svc.") {
		return ""
	}
	return " That is a Kubernetes Service, so a NetworkPolicy must select its pods and their port, not this address."
}

func tlsFailure(t Target, err error) machine.Check {
	if refusal, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		leaf := refusal.UnverifiedCertificates[0]
		return machine.TLSFault.Failed(fmt.Sprintf("the TLS certificate of %s is not trusted (%v): subject %q, issuer %q, SHA-256 fingerprint %X",
			t, refusal.Err, leaf.Subject, leaf.Issuer, sha256.Sum256(leaf.Raw)), t.Trust)
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return machine.TLSFault.Failed(fmt.Sprintf("%s does not speak TLS", t), "Turn TLS on in the server, or correct "+t.Setting+".")
	}
	if timedOut(err) {
		return machine.SilentFault.Failed(fmt.Sprintf("%s takes connections, but then says nothing", t),
			"Check that the server is not frozen, that a proxy or a service mesh on the way lets this host through, and the MTU.")
	}
	remedy := "Check " + t.Setting + ", and that the server offers TLS 1.2 or later."
	if isAlert(err) && strings.Contains(err.Error(), "certificate") {
		remedy = cmp.Or(t.Identity, "The server wants a client certificate, which Muster cannot give it.")
	}
	return machine.TLSFault.Failed(fmt.Sprintf("the TLS handshake with %s failed: %v", t, err), remedy)
}

// isAlert reports whether the server itself ended the handshake.
func isAlert(err error) bool {
	operation, ok := errors.AsType[*net.OpError](err)
	return ok && operation.Op == "remote error"
}
