package netpolicy

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
)

// Nftables returns a script for `nft -f` that applies a pod's egress rules to the sockets
// of one group id. It replaces any earlier script for that group. Selectors are matched
// against neighbours.
func (s Set) Nftables(pod Endpoint, group int, neighbours []Endpoint) string {
	var script strings.Builder
	fmt.Fprintf(&script, "add table inet pod%[1]d\ndelete table inet pod%[1]d\n", group)
	rules, isolated := s.rules(pod, "Egress")
	if !isolated {
		return script.String()
	}
	fmt.Fprintf(&script, `table inet pod%[1]d {
chain output {
type filter hook output priority filter
meta skgid %[1]d ct direction original jump egress
}
chain egress {
`, group)
	for _, rule := range rules {
		for _, destination := range rule.destinations(pod.Namespace, neighbours) {
			for _, service := range rule.services() {
				fmt.Fprintln(&script, destination, service, "accept")
			}
		}
	}
	return script.String() + "drop\n}\n}\n"
}

func (r rule) destinations(namespace string, neighbours []Endpoint) (matches []string) {
	if len(r.To) == 0 {
		return []string{""}
	}
	for _, peer := range r.To {
		if block := peer.IPBlock; block != nil {
			match := fmt.Sprint(family(block.CIDR.Addr()), " daddr ", block.CIDR)
			for _, except := range block.Except {
				match += fmt.Sprint(" ", family(except.Addr()), " daddr != ", except)
			}
			matches = append(matches, match)
			continue
		}
		for _, neighbour := range neighbours {
			if peer.matches(namespace, neighbour) {
				matches = append(matches, fmt.Sprint(family(neighbour.Addr), " daddr ", neighbour.Addr))
			}
		}
	}
	return matches
}

func (r rule) services() (matches []string) {
	if len(r.Ports) == 0 {
		return []string{""}
	}
	for _, port := range r.Ports {
		protocol := strings.ToLower(cmp.Or(port.Protocol, "TCP"))
		if port.Port == 0 {
			matches = append(matches, "meta l4proto "+protocol)
		} else {
			matches = append(matches, fmt.Sprint(protocol, " dport ", port.Port))
		}
	}
	return matches
}

func family(address netip.Addr) string {
	if address.Is4() {
		return "ip"
	}
	return "ip6"
}
