package cloudconfig

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"example.com/muster/internal/saltyaml"
	"example.com/muster/machine"
)

// readMasters returns the masters listed, or else the one on this host. If that
// cannot be used it returns why, which matters only once a machine needs it.
func readMasters(s section, host thisHost) ([]machine.Master, Problems) {
	commandDir := s.line("salt_command_dir")
	if commandDir != "" {
		commandDir = saltyaml.Absolute(s.dir, commandDir)
	}
	const shape = `must be a list whose items each start with "- url:", or are "- local"`
	list := s.node.Get("masters")
	if list.IsNull() || list.Is(saltyaml.List) && len(list.Items) == 0 {
		master, problems := host.master(commandDir)
		if len(problems) > 0 {
			return nil, problems
		}
		return []machine.Master{master}, nil
	}
	if !list.Is(saltyaml.List) {
		s.fail("masters", shape)
	}

	var masters []machine.Master
	for _, item := range list.Items {
		entry := section{node: item, at: item.At, prefix: s.prefix + "masters.", dir: s.dir, report: s.report, references: s.references}
		switch {
		case item.Is(saltyaml.Scalar) && item.Text == "local", entry.boolean("local", false):
			entry.allowOnly("local")
			if slices.ContainsFunc(masters, machine.Master.IsLocal) {
				entry.fail("local", "is listed twice")
			}
			master, problems := host.master(commandDir)
			for _, problem := range problems {
				s.report.add(&s.report.problems, problem)
			}
			masters = append(masters, master)
		case item.Is(saltyaml.Mapping):
			master := readMaster(entry, host)
			if master.URL != "" && slices.ContainsFunc(masters, func(m machine.Master) bool { return strings.EqualFold(m.URL, master.URL) }) {
				entry.fail("url", "%s is listed twice", master.URL)
			}
			masters = append(masters, master)
		default:
			s.fail("masters", shape)
		}
	}
	if !slices.ContainsFunc(masters, machine.Master.IsLocal) {
		s.warnNoEffect("while every master is reached by salt-api", "salt_command_dir")
	}
	return masters, nil
}

func readMaster(s section, host thisHost) machine.Master {
	s.allowOnly("url", "username", "password", "eauth", "verify_ssl", "ca_file", "minimum_auth_version", "local")
	s.require("url", "the address of salt-api, such as https://salt.example.com:8000")
	master := machine.Master{
		Login:              s.login(),
		EAuth:              cmp.Or(s.line("eauth"), "pam"),
		TLS:                s.tls("verify_ssl", "ca_file"),
		MinimumAuthVersion: s.integer("minimum_auth_version", 0, 0, 100),
	}
	if address := readServerURL(s); address != nil {
		master.URL = address.String()
		if address.Scheme == "http" && !isLoopback(address.Hostname()) {
			s.fail("url", "uses plain http, which would send the password in clear; use https, or a loopback address")
		}
		if !s.has("minimum_auth_version") && isThisHost(address.Hostname()) {
			master.MinimumAuthVersion = host.minimumAuthVersion()
		}
	}
	return master
}

// readServerURL reads the key url, where https:// may be left out.
func readServerURL(s section) *url.URL {
	text := s.line("url")
	if text == "" {
		return nil
	}
	if ip, err := netip.ParseAddr(text); err == nil && ip.Is6() {
		text = "[" + text + "]"
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	address, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || !isWebURL(address) || strings.ContainsAny(text, "?#") {
		s.fail("url", "must be a host name or address, with https:// and a port if you like")
		return nil
	}
	return address
}

func isWebURL(address *url.URL) bool {
	if port := address.Port(); port != "" {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return false
		}
	}
	return (address.Scheme == "https" || address.Scheme == "http") && isHost(address.Hostname())
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// isThisHost reports whether host is a name or address of this machine. It does no DNS
// lookup, since validating uses no network.
func isThisHost(host string) bool {
	if isLoopback(host) {
		return true
	}
	if ip := net.ParseIP(host); ip != nil {
		own, _ := net.InterfaceAddrs() // without them the host counts as another
		return slices.ContainsFunc(own, func(address net.Addr) bool {
			network, ok := address.(*net.IPNet)
			return ok && network.IP.Equal(ip)
		})
	}
	name, err := os.Hostname()
	return err == nil && (strings.EqualFold(host, name) ||
		strings.EqualFold(host, firstLabel(name)) || strings.EqualFold(firstLabel(host), name))
}
