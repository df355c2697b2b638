package cloudconfig

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"example.com/muster/machine"
)

// maxRunOnce is Windows's limit on a run-once command, in UTF-16 units.
const maxRunOnce = 260

var tzName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_+-]*(?:/[A-Za-z0-9_+-]+)*$`)

// sysprepKeys have an effect only where Muster writes the Sysprep answers.
func sysprepKeys() []string {
	return []string{"plain_text", "win_user_fullname", "win_organization_name", "win_run_once", "win_product_key"}
}

// readVSphereGuest settles who sets the name, address, time zone and domain:
// vCenter, a script in the guest, or nobody.
func (r *resolver) readVSphereGuest(m machineConfig, spec *machine.Spec) {
	s := m.settings
	vm := spec.VSphere
	if spec.Deploy && (vm.StayOff || vm.MakeTemplate) {
		spec.Deploy = false
		if m.isWindows() {
			key := "power_on"
			if vm.MakeTemplate {
				key = "template"
			}
			s.warn(key, "leaves the VM off, so Salt is not installed; set deploy: False to say so")
		}
	}
	spec.Guest = machine.Guest{Address: readHost(s, "ssh_host"), IgnoreNetworks: readIgnoredNetworks(s)}
	if spec.Deploy {
		r.readSystem(m, spec, true)
	} else {
		m.warnNoEffectWithoutDeploy("while deploy is False", "win_service_account", "inline_script")
	}

	switch system := spec.Guest.SystemSettings().(type) {
	case nil, *machine.Windows, *machine.Linux:
	default:
		// All that follows chooses between Sysprep and LinuxPrep.
		s.fail("provider", "is a vCenter, on which Muster does not build %s guests", system.System())
		return
	}

	allowed := s.boolean("customization", true)
	onlyWindows := spec.Guest.Linux == nil && (s.has("domain_join") || s.has("win_product_key"))
	switch {
	case vm.MakeTemplate:
		m.leaveUncustomized(vm, "on a template, which is not customized")
	case !allowed && !spec.Deploy:
		m.leaveUncustomized(vm, "while customization and deploy are False")
	case !allowed:
		s.warnNoEffect("while customization is False", append(sysprepKeys(), "customization_spec")...)
		m.customizeInGuest(spec)
	case s.line("customization_spec") != "":
		m.useStoredSpec(spec)
	case onlyWindows, len(vm.Hardware.NICs) > 0 && m.isWindows():
		m.readSysprep(spec)
	case len(vm.Hardware.NICs) > 0:
		m.readLinuxPrep(spec)
	case spec.Deploy:
		s.warnNoEffect("without devices.network, as Sysprep is then not run", sysprepKeys()...)
		m.customizeInGuest(spec)
	default:
		m.leaveUncustomized(vm, "without devices.network while deploy is False")
	}
}

func (m machineConfig) nicSettings(label string) section {
	s := m.settings.quiet().child("devices").child("network").child(label)
	s.report = m.settings.report
	return s
}

// dropAddresses warns of the network settings that nothing will apply.
func (m machineConfig) dropAddresses(vm *machine.VSphere, why string) {
	m.settings.warnNoEffect(why, "dns_servers")
	if !m.settings.boolean("use_fqdn", false) {
		m.settings.warnNoEffect(why, "domain")
	}
	for i := range vm.Hardware.NICs {
		nic := &vm.Hardware.NICs[i]
		m.nicSettings(nic.Label).warnNoEffect(why, "ip", "subnet_mask", "gateway", "domain")
		nic.Address = netip.Prefix{}
		nic.Gateways = nil
		nic.Domain = ""
	}
}

func (m machineConfig) leaveUncustomized(vm *machine.VSphere, why string) {
	m.warnNoEffectWithoutDeploy(why, append(sysprepKeys(), "customization_spec", "computer_name", "time_zone", "domain_join")...)
	m.dropAddresses(vm, why)
}

// useStoredSpec keeps computer_name and domain_join as what the guest is expected
// to end with.
func (m machineConfig) useStoredSpec(spec *machine.Spec) {
	const why = "with customization_spec, which is used unchanged"
	s := m.settings
	spec.VSphere.Customization = &machine.VSphereCustomization{Stored: s.line("customization_spec")}
	s.warnNoEffect(why, append(sysprepKeys(), "time_zone")...)
	m.dropAddresses(spec.VSphere, why)
	named := s.line("computer_name") != ""
	if spec.Guest.Linux != nil {
		if named {
			spec.Guest.ComputerName = m.hostName()
		}
		return
	}
	if named {
		spec.Guest.ComputerName = m.computerName()
	}
	spec.Guest.Join = readExpectedJoin(s)
}

func (m machineConfig) customizeInGuest(spec *machine.Spec) {
	s := m.settings
	nics := spec.VSphere.Hardware.NICs
	m.readOwnCustomization(&spec.Guest)
	if spec.Guest.Linux != nil {
		m.refuseAddresses(spec.VSphere)
		return
	}
	spec.Guest.Network = mainNetwork(s, nics)
	spec.Guest.Network.SearchDomain = readDomainName(s, "domain")
	for i, nic := range nics {
		switch own := m.nicSettings(nic.Label); {
		case i == 0:
			spec.Guest.Network.SearchDomain = cmp.Or(nic.Domain, spec.Guest.Network.SearchDomain)
		case nic.Address.IsValid():
			own.fail("ip", "cannot be set while customization is False, as Muster then sets only the first NIC's address; "+
				"remove one of the two")
		}
	}
}

// refuseAddresses is for a Linux guest, whose network only LinuxPrep sets.
func (m machineConfig) refuseAddresses(vm *machine.VSphere) {
	for _, nic := range vm.Hardware.NICs {
		if nic.Address.IsValid() {
			m.nicSettings(nic.Label).fail("ip", "cannot be set on Linux while customization is False; remove one of the two")
			return
		}
	}
	m.dropAddresses(vm, "on Linux without LinuxPrep, which needs devices.network and customization")
}

// mainNetwork is that of the first NIC with a static address.
func mainNetwork(s section, nics []machine.VSphereNIC) machine.Network {
	network := machine.Network{DNSServers: readAddresses(s, "dns_servers")}
	if i := slices.IndexFunc(nics, func(nic machine.VSphereNIC) bool { return nic.Address.IsValid() }); i >= 0 {
		network.Address = nics[i].Address
		if len(nics[i].Gateways) > 0 {
			network.Gateway = nics[i].Gateways[0]
		}
	}
	return network
}

func (m machineConfig) readSysprep(spec *machine.Spec) {
	s := m.settings
	if strings.EqualFold(s.line("computer_name"), "keep") {
		s.fail("computer_name", "cannot be keep, as Sysprep always gives the guest a name; "+
			"set one, or set customization: False")
	}
	spec.Guest.ComputerName = m.checkedComputerName("set computer_name to one that can")
	spec.Guest.TimeZone = readSysprepTimeZone(s)
	spec.Guest.Join = readDomainJoin(s)
	spec.Guest.Network = mainNetwork(s, spec.VSphere.Hardware.NICs)
	spec.VSphere.Customization = &machine.VSphereCustomization{
		HostName:   spec.Guest.ComputerName,
		DNSDomain:  readDomainName(s, "domain"),
		DNSServers: slices.Clone(spec.Guest.Network.DNSServers),
	}
	m.readAnswers(spec)
}

// readAnswers reads what only Sysprep asks.
func (m machineConfig) readAnswers(spec *machine.Spec) {
	s := m.settings
	c := spec.VSphere.Customization
	c.FullName = cmp.Or(s.line("win_user_fullname"), "Windows User")
	c.Organization = cmp.Or(s.line("win_organization_name"), "Organization")
	c.ProductKey = s.secret("win_product_key")
	if s.has("win_password") || !m.profile.own.Get("password").IsNull() {
		c.Password = m.guestPassword()
	}
	encrypted := !s.boolean("plain_text", true)
	if encrypted && spec.Deploy {
		s.warn("plain_text", "is False, but win_password is also the guest login, so it is taken as plain text")
	} else {
		c.PasswordEncrypted = encrypted
	}

	spec.Private.RunOnce = s.list("win_run_once")
	for i, command := range spec.Private.RunOnce {
		// The command is not quoted, as it may well hold a password.
		if length := len(utf16.Encode([]rune(command))); length > maxRunOnce {
			s.fail("win_run_once", "command %d has %d characters, and Windows allows %d; put it in a script in the template",
				i+1, length, maxRunOnce)
		} else if strings.ContainsFunc(command, unicode.IsControl) {
			s.fail("win_run_once", "command %d contains a line break or control character; write it on one line in single quotes", i+1)
		}
	}
	if len(spec.Private.RunOnce) > 0 && c.Password.IsZero() && !spec.Deploy {
		s.fail("win_run_once", "needs win_password, for the logon that runs the commands")
	}
}

func readSysprepTimeZone(s section) string {
	text := s.line("time_zone")
	if !digits.MatchString(text) {
		return readTimeZone(s)
	}
	// Microsoft's table writes 035 for 35, so a leading zero is not octal here.
	index, err := strconv.Atoi(text)
	if err != nil || index > 300 {
		s.fail("time_zone", "must be a Windows id or a Sysprep index from 0 to 300")
	}
	return strconv.Itoa(index)
}

func (m machineConfig) readLinuxPrep(spec *machine.Spec) {
	s := m.settings
	host := m.hostName()
	_, domain, _ := strings.Cut(m.Request.Name, ".")
	domain = cmp.Or(strings.TrimSuffix(domain, "."), readDomainName(s, "domain"), "local")
	switch {
	case strings.EqualFold(s.line("computer_name"), "keep"):
		s.fail("computer_name", "cannot be keep, as customization always gives the guest a name; "+
			"set one, or set customization: False")
	case dnsLabel.MatchString(host) && !isDNSName(host+"."+domain) && m.named:
		s.report.fail(m.positionOf(), "%q cannot be the guest's full name, which takes letters, digits, inner hyphens and dots, "+
			"up to %d in all; rename the machine", host+"."+domain, machine.MaxNameLength)
	}
	spec.Guest.TimeZone = readTZName(s)
	if spec.Deploy {
		spec.Guest.ComputerName = host
	}
	spec.Guest.Network = mainNetwork(s, spec.VSphere.Hardware.NICs)
	spec.VSphere.Customization = &machine.VSphereCustomization{
		HostName: host, DNSDomain: domain, DNSServers: slices.Clone(spec.Guest.Network.DNSServers),
	}
	// The template decides between Sysprep and LinuxPrep, and one that turns out
	// to be Windows must not end with a blank password.
	if s.has("win_password") && !spec.Deploy {
		m.readAnswers(spec)
	}
}
