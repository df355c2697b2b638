package cloudconfig

import (
	"net/netip"
	"strings"

	"example.com/muster/machine"
)

// addressing reads where a clone first answers and what its NIC ends with.
func (m machineConfig) addressing() machine.Guest {
	s := m.settings
	return machine.Guest{
		Address:        m.firstAddress(),
		PreferIPv6:     s.choice("protocol", "ipv4", "ipv6") == "ipv6",
		IgnoreNetworks: readIgnoredNetworks(s),
		Network:        readCloudInitNetwork(s),
	}
}

func readCloudInitNetwork(s section) machine.Network {
	network := readIPConfig(s)
	network.DNSServers = readDNSServers(s)
	network.SearchDomain = readSearchDomain(s)
	return network
}

func readIgnoredNetworks(s section) []netip.Prefix {
	var networks []netip.Prefix
	for _, text := range s.words("ignore_cidr") {
		network, err := netip.ParsePrefix(text)
		if address, bare := netip.ParseAddr(text); bare == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			s.fail("ignore_cidr", "has %q, which is not a network such as 192.0.2.0/24", text)
			continue
		}
		networks = append(networks, network.Masked())
	}
	return networks
}

// firstAddress follows salt-cloud's order, and is "" where the agent is asked.
func (m machineConfig) firstAddress() string {
	s := m.settings
	askAgent := s.boolean("agent_get_ip", false)
	useDNS := s.boolean("use_dns", false)
	switch {
	case s.has("ssh_host"):
		return readHost(s, "ssh_host")
	case askAgent && s.has("ip_address"):
		s.warn("ip_address", "has no effect while agent_get_ip is True")
	case askAgent:
	case s.has("ip_address"):
		return readHost(s, "ip_address")
	case useDNS:
		return m.Request.Name
	}
	return ""
}

func readHost(s section, key string) string {
	host := s.line(key)
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().String()
	}
	if host != "" && !isHost(host) {
		s.fail(key, "%q is not an IP address or host name; it takes no port or prefix length", host)
		return ""
	}
	return host
}

// readIPConfig reads the static IPv4 part of ipconfig0.
func readIPConfig(s section) machine.Network {
	const key, example = "ipconfig0", "ip=192.0.2.10/24,gw=192.0.2.1"
	var network machine.Network
	seen := map[string]bool{}
	for part := range strings.SplitSeq(s.line(key), ",") {
		name, value, _ := strings.Cut(part, "=")
		var err error
		switch {
		case part == "", part == "ip=dhcp" && !seen[name]:
		case seen[name]:
			s.fail(key, "has %s twice", name)
		case name == "ip":
			if network.Address, err = netip.ParsePrefix(value); err != nil || !isHostAddress(network.Address) {
				s.fail(key, "needs dhcp or a host's IPv4 address with its prefix length, as in %s", example)
				return machine.Network{}
			}
		case name == "gw":
			if network.Gateway, err = netip.ParseAddr(value); err != nil || !network.Gateway.Is4() {
				s.fail(key, "needs an IPv4 address as its gateway, as in %s", example)
			}
		case name == "ip6", name == "gw6":
			if value != "auto" && value != "dhcp" {
				s.warn(key, "has a static IPv6 address, which only cloud-init applies")
			}
		default:
			s.fail(key, "has the unknown part %q; write it as %s, with no spaces", name, example)
		}
		seen[name] = true
	}
	if network.Gateway.IsValid() && !network.Address.IsValid() {
		s.fail(key, "has a gateway but no static address; write it as %s", example)
		return machine.Network{}
	}
	return network
}

// isHostAddress rules out a network's own address and its broadcast address.
func isHostAddress(prefix netip.Prefix) bool {
	address := prefix.Addr()
	if !address.Is4() || address.IsMulticast() || prefix.Bits() == 0 {
		return false
	}
	return prefix.Bits() > 30 || prefix.Contains(address.Prev()) && prefix.Contains(address.Next())
}

func readDNSServers(s section) []netip.Addr {
	key := "nameserver"
	if !s.has(key) {
		key = "dns_servers"
	} else if s.has("dns_servers") {
		s.warn("dns_servers", "has no effect while nameserver is set")
	}
	return readAddresses(s, key)
}

func readAddresses(s section, key string) []netip.Addr {
	var servers []netip.Addr
	for _, text := range s.words(key) {
		server, err := netip.ParseAddr(text)
		if err != nil {
			s.fail(key, "has %q, which is not an IP address", text)
			continue
		}
		servers = append(servers, server)
	}
	return servers
}

func readDomainName(s section, key string) string {
	domain := strings.Trim(s.line(key), ".")
	if domain != "" && !isDNSName(domain) {
		s.fail(key, "%q is not a domain name", domain)
		return ""
	}
	return domain
}

func readSearchDomain(s section) string {
	domains := s.words("searchdomain")
	if len(domains) == 0 {
		return ""
	}
	if len(domains) > 1 {
		s.warn("searchdomain", "has several domains, and Muster sets only the first in the guest")
	}
	domain := strings.TrimSuffix(domains[0], ".")
	if !isDNSName(domain) {
		s.fail("searchdomain", "%q is not a domain name", domain)
	}
	return domain
}
