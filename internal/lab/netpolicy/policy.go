// Package netpolicy evaluates NetworkPolicies as the Kubernetes API documents them. It
// stands in for a CNI, and supports neither matchExpressions, named ports nor port
// ranges.
//
// Start with [Set.Allows], which decides one connection. [Set.Nftables] turns the same
// policies into firewall rules.
package netpolicy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"
)

// Endpoint is a pod, or with no Namespace a host outside the cluster.
type Endpoint struct {
	Addr      netip.Addr
	Namespace string
	Labels    map[string]string
}

// Set is all the policies of a cluster.
type Set []Policy

// Policy is a NetworkPolicy, to be decoded from JSON.
type Policy struct {
	Metadata struct{ Name, Namespace string }
	Spec     spec
}

type spec struct {
	PodSelector     selector
	PolicyTypes     []string
	Ingress, Egress []rule
}

// UnmarshalJSON refuses a field that would otherwise be ignored.
func (s *spec) UnmarshalJSON(text []byte) error {
	type fields spec
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode((*fields)(s))
}

type rule struct {
	To, From []peer
	Ports    []port
}

type port struct {
	Protocol string
	Port     int
}

type peer struct {
	IPBlock *struct {
		CIDR   netip.Prefix
		Except []netip.Prefix
	}
	NamespaceSelector, PodSelector *selector
}

type selector struct{ MatchLabels map[string]string }

// Allows reports whether from may connect to a port of to, by "TCP" or "UDP".
func (s Set) Allows(from, to Endpoint, protocol string, number int) bool {
	passes := func(pod, other Endpoint, direction string) bool {
		rules, isolated := s.rules(pod, direction)
		return !isolated || slices.ContainsFunc(rules, func(r rule) bool {
			return r.hasPeer(pod.Namespace, other) && r.hasPort(protocol, number)
		})
	}
	return passes(from, to, "Egress") && passes(to, from, "Ingress")
}

// rules returns what a pod is allowed in one direction. Unless it is isolated,
// it is allowed everything.
func (s Set) rules(pod Endpoint, direction string) (rules []rule, isolated bool) {
	for _, policy := range s {
		if policy.Metadata.Namespace != pod.Namespace || !policy.Spec.PodSelector.matches(pod.Labels) ||
			!slices.Contains(policy.Spec.PolicyTypes, direction) {
			continue
		}
		isolated = true
		if direction == "Egress" {
			rules = append(rules, policy.Spec.Egress...)
		} else {
			rules = append(rules, policy.Spec.Ingress...)
		}
	}
	return rules, isolated
}

func (r rule) hasPeer(namespace string, other Endpoint) bool {
	peers := slices.Concat(r.To, r.From)
	return len(peers) == 0 || slices.ContainsFunc(peers, func(p peer) bool { return p.matches(namespace, other) })
}

func (r rule) hasPort(protocol string, number int) bool {
	return len(r.Ports) == 0 || slices.ContainsFunc(r.Ports, func(p port) bool {
		return cmp.Or(p.Protocol, "TCP") == protocol && (p.Port == 0 || p.Port == number)
	})
}

// matches reports whether other is this peer. namespace is that of the peer's policy.
func (p peer) matches(namespace string, other Endpoint) bool {
	switch {
	case p.IPBlock != nil:
		return p.IPBlock.CIDR.Contains(other.Addr) &&
			!slices.ContainsFunc(p.IPBlock.Except, func(except netip.Prefix) bool { return except.Contains(other.Addr) })
	case other.Namespace == "", p.PodSelector != nil && !p.PodSelector.matches(other.Labels):
		return false
	case p.NamespaceSelector == nil:
		return other.Namespace == namespace
	}
	return p.NamespaceSelector.matches(map[string]string{"kubernetes.io/metadata.name": other.Namespace})
}

func (s selector) matches(labels map[string]string) bool {
	for key, want := range s.MatchLabels {
		if got, ok := labels[key]; !ok || got != want {
			return false
		}
	}
	return true
}
