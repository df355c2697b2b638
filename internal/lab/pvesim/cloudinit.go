package pvesim

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
)

const (
	// maxNICs is how many netN keys a VM can have.
	maxNICs = 32
	// nodeNameserver is the node's own DNS server, which a VM without one inherits.
	nodeNameserver = "127.0.0.53"
)

var cryptHash = regexp.MustCompile(`^\$(?:[156]|2[ay])(\$.+){2}`)

// noCloudFiles returns the files that Proxmox puts on a Linux VM's cloud-init
// drive at each start. Like Proxmox, it does not quote the values in user-data.
func (v *vm) noCloudFiles() (map[string]string, error) {
	user, err := v.userData()
	if err != nil {
		return nil, err
	}
	network := v.networkData()
	return map[string]string{
		"user-data":      user,
		"network-config": network,
		// Any change to the other two makes cloud-init see a new machine.
		"meta-data":   fmt.Sprintf("instance-id: %x\n", sha1.Sum([]byte(user+network))),
		"vendor-data": "",
	}, nil
}

func (v *vm) userData() (string, error) {
	fqdn := cmp.Or(v.config["name"], fmt.Sprint("VM", v.id))
	hostname, _, qualified := strings.Cut(fqdn, ".")
	if domain := v.config["searchdomain"]; !qualified && domain != "" {
		fqdn += "." + domain
	}
	lines := []string{"#cloud-config", "hostname: " + hostname, "manage_etc_hosts: true", "fqdn: " + fqdn}

	user := v.config["ciuser"]
	if user != "" {
		lines = append(lines, "user: "+user)
	}
	if user == "root" {
		lines = append(lines, "disable_root: False")
	}
	if v.config["cipassword"] != "" {
		hash, err := v.passwordHash()
		if err != nil {
			return "", err
		}
		lines = append(lines, "password: "+hash)
	}
	if keys, _ := url.PathUnescape(v.config["sshkeys"]); keys != "" { // validated when it was set
		lines = append(lines, "ssh_authorized_keys:")
		for key := range strings.SplitSeq(keys, "\n") {
			if strings.TrimSpace(key) != "" {
				lines = append(lines, "  - "+key)
			}
		}
	}
	lines = append(lines, "chpasswd:", "  expire: False")
	if user != "root" {
		lines = append(lines, "users:", "  - default")
	}
	if truthy(cmp.Or(v.config["ciupgrade"], "1")) {
		lines = append(lines, "package_upgrade: true")
	}
	return strings.Join(lines, "\n") + "\n", nil
}

// passwordHash is the SHA-256 crypt hash that Proxmox stores. The salt is fixed for
// each VM, since Proxmox hashes only once and the instance id depends on the result.
func (v *vm) passwordHash() (string, error) {
	password := v.config["cipassword"]
	if cryptHash.MatchString(password) {
		return password, nil
	}
	command := exec.Command("openssl", "passwd", "-5", "-salt", fmt.Sprint(v.id), "-stdin")
	command.Stdin = strings.NewReader(password + "\n")
	hash, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("hashing cipassword with openssl: %w", err)
	}
	return strings.TrimSpace(string(hash)), nil
}

// networkData leaves out each NIC that has no ipconfig, so the guest does not bring it up.
func (v *vm) networkData() string {
	lines := []string{"version: 1", "config:"}
	for n := range maxNICs {
		mac := macAddress.FindString(v.config[fmt.Sprint("net", n)])
		ipconfig := v.config[fmt.Sprint("ipconfig", n)]
		if mac == "" || ipconfig == "" {
			continue
		}
		lines = append(lines,
			"    - type: physical",
			fmt.Sprintf("      name: eth%d", n),
			fmt.Sprintf("      mac_address: '%s'", strings.ToLower(mac)),
			"      subnets:")
		lines = append(lines, ipv4Subnet(ipconfig)...)
		lines = append(lines, ipv6Subnet(ipconfig)...)
	}
	lines = append(lines, "    - type: nameserver")
	lines = append(lines, quotedList("address", cmp.Or(v.config["nameserver"], nodeNameserver))...)
	lines = append(lines, quotedList("search", v.config["searchdomain"])...)
	return strings.Join(lines, "\n") + "\n"
}

func ipv4Subnet(ipconfig string) []string {
	ip := property(ipconfig, "ip")
	if ip == "dhcp" {
		return []string{"      - type: dhcp4"}
	}
	prefix, err := netip.ParsePrefix(ip)
	if err != nil {
		return nil
	}
	lines := []string{
		"      - type: static",
		fmt.Sprintf("        address: '%s'", prefix.Addr()),
		fmt.Sprintf("        netmask: '%s'", net.IP(net.CIDRMask(prefix.Bits(), 32))),
	}
	return append(lines, gatewayLine(property(ipconfig, "gw"))...)
}

func ipv6Subnet(ipconfig string) []string {
	ip := property(ipconfig, "ip6")
	switch ip {
	case "":
		return nil
	case "dhcp":
		return []string{"      - type: dhcp6"}
	case "auto":
		return []string{"      - type: ipv6_slaac"}
	}
	lines := []string{"      - type: static6", fmt.Sprintf("        address: '%s'", ip)}
	return append(lines, gatewayLine(property(ipconfig, "gw6"))...)
}

func gatewayLine(gateway string) []string {
	if gateway == "" {
		return nil
	}
	return []string{fmt.Sprintf("        gateway: '%s'", gateway)}
}

func quotedList(key, words string) []string {
	if words == "" {
		return nil
	}
	lines := []string{"      " + key + ":"}
	for word := range strings.FieldsSeq(words) {
		lines = append(lines, fmt.Sprintf("      - '%s'", word))
	}
	return lines
}
