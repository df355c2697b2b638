package vcsim

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/sim"
)

const (
	maxComputerName = 15
	maxRunOnce      = 260
)

func isHostLabel(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
	return text != "" && len(text) <= 63 && strings.Trim(text, allowed) == ""
}

// customizationEffect is what a valid spec will do to a guest.
type customizationEffect struct {
	sysprep sim.Sysprep
	// addresses are in NIC order; the zero value means DHCP.
	addresses []netip.Prefix
	// dnsDomain is set only by LinuxPrep.
	dnsDomain string
}

func (v *VCenter) checkSpec(r *types.CheckCustomizationSpec) (any, *fault) {
	m, failure := v.findVM(r.This)
	if failure == nil {
		_, failure = v.effectOf(m, &r.Spec)
	}
	return nil, failure
}

func (v *VCenter) effectOf(m *vm, spec *types.CustomizationSpec) (customizationEffect, *fault) {
	var p customizationEffect
	var failure *fault
	_, sysprep := spec.Identity.(*types.CustomizationSysprep)
	switch identity := spec.Identity.(type) {
	case *types.CustomizationSysprep:
		failure = cmp.Or(p.setName(m, identity.UserData.ComputerName, "spec.identity.userData.computerName"),
			p.setUser(identity), p.setMembership(identity.Identification, v.config.OldAPI))
		if options, ok := spec.Options.(*types.CustomizationWinOptions); ok && !options.ChangeSID {
			failure = badArgument("spec.options.changeSID")
		}
	case *types.CustomizationLinuxPrep:
		failure = cmp.Or(p.setName(m, identity.HostName, "spec.identity.hostName"), p.setLinux(identity))
	default:
		return p, badArgument("spec.identity")
	}
	if sysprep != m.isWindows() {
		return p, newFault(&types.UncustomizableGuest{UncustomizableGuestOS: m.guestID},
			"Customization of the guest operating system '%s' is not supported in this configuration.", m.guestID)
	}
	return p, cmp.Or(failure, p.setNetwork(m, spec))
}

func (p *customizationEffect) setName(m *vm, generator types.BaseCustomizationName, property string) *fault {
	var name string
	switch g := generator.(type) {
	case *types.CustomizationFixedName:
		name = g.Name
	case *types.CustomizationVirtualMachineName:
		name = m.name
	case *types.CustomizationPrefixName:
		name = g.Base + strings.TrimPrefix(m.self.Value, "vm")
	}
	if !isHostLabel(name) || strings.Trim(name, "0123456789") == "" {
		return badArgument(property)
	}
	p.sysprep.ComputerName = name
	return nil
}

func (p *customizationEffect) setUser(identity *types.CustomizationSysprep) *fault {
	gui := identity.GuiUnattended
	password, readable := decrypt(gui.Password)
	p.sysprep.Password = password
	p.sysprep.TimeZone = int(gui.TimeZone)
	switch runOnce := identity.GuiRunOnce; {
	case identity.UserData.FullName == "":
		return badArgument("spec.identity.userData.fullName")
	case identity.UserData.OrgName == "":
		return badArgument("spec.identity.userData.orgName")
	case !readable:
		return cannotDecrypt()
	case gui.AutoLogon && password == "":
		return badArgument("spec.identity.guiUnattended.password")
	case gui.TimeZone < 0 || gui.TimeZone > 310:
		return badArgument("spec.identity.guiUnattended.timeZone")
	case runOnce != nil && (len(runOnce.CommandList) == 0 ||
		slices.ContainsFunc(runOnce.CommandList, func(command string) bool { return utf8.RuneCountInString(command) > maxRunOnce })):
		return badArgument("spec.identity.guiRunOnce.commandList")
	}
	return nil
}

func cannotDecrypt() *fault {
	return newFault(&types.CannotDecryptPasswords{}, "Cannot decrypt passwords in the customization specification.")
}

func (p *customizationEffect) setMembership(id types.CustomizationIdentification, oldAPI bool) *fault {
	password, readable := decrypt(id.DomainAdminPassword)
	p.sysprep.Domain = id.JoinDomain
	p.sysprep.OU = id.DomainOU
	p.sysprep.DomainUser = id.DomainAdmin
	p.sysprep.DomainPassword = password
	switch {
	case id.JoinDomain != "" && id.JoinWorkgroup != "":
		return badArgument("spec.identity.identification.joinWorkgroup")
	case id.JoinDomain != "" && (id.DomainAdmin == "" || password == "" && readable):
		return badArgument("spec.identity.identification.domainAdmin")
	case id.DomainOU != "" && (oldAPI || id.JoinDomain == ""):
		return badArgument("spec.identity.identification.domainOU")
	case !readable:
		return cannotDecrypt()
	}
	return nil
}

func (p *customizationEffect) setLinux(identity *types.CustomizationLinuxPrep) *fault {
	p.dnsDomain = identity.Domain
	for label := range strings.SplitSeq(identity.Domain, ".") {
		if !isHostLabel(label) {
			return badArgument("spec.identity.domain")
		}
	}
	if strings.Contains(identity.TimeZone, " ") { // a Windows name, where a tz name belongs
		return badArgument("spec.identity.timeZone")
	}
	return nil
}

// inSlotOrder reports whether the mappings are in the order of their NICs' PCI slots.
// vCenter 7.0 requires this, and the simulator requires it of every version.
func inSlotOrder(m *vm, mappings []types.CustomizationAdapterMapping) bool {
	var slots []int32
	for _, mapping := range mappings {
		for _, device := range m.devices {
			card, isCard := device.(types.BaseVirtualEthernetCard)
			slot, hasSlot := device.GetVirtualDevice().SlotInfo.(*types.VirtualDevicePciBusSlotInfo)
			if isCard && hasSlot && strings.EqualFold(card.GetVirtualEthernetCard().MacAddress, mapping.MacAddress) {
				slots = append(slots, slot.PciSlotNumber)
			}
		}
	}
	return slices.IsSorted(slots)
}

func (p *customizationEffect) setNetwork(m *vm, spec *types.CustomizationSpec) *fault {
	macs := m.macs()
	if len(spec.NicSettingMap) != len(macs) {
		mismatch := &types.NicSettingMismatch{NumberOfNicsInSpec: int32(len(spec.NicSettingMap)), NumberOfNicsInVM: int32(len(macs))}
		return newFault(mismatch,
			"The number of network adapter settings in the customization specification: %d "+
				"does not match the number of network adapters present in the virtual machine: %d.",
			len(spec.NicSettingMap), len(macs))
	}
	if !inSlotOrder(m, spec.NicSettingMap) {
		return badArgument("spec.nicSettingMap.macAddress")
	}
	globalDNS, ok := parseAddresses(spec.GlobalIPSettings.DnsServerList)
	if !ok {
		return badArgument("spec.globalIPSettings.dnsServerList")
	}
	p.addresses = make([]netip.Prefix, len(macs))
	for at, mapping := range spec.NicSettingMap {
		if mapping.MacAddress != "" {
			at = slices.Index(macs, strings.ToLower(mapping.MacAddress))
		}
		address, addressOK := parseAdapter(mapping.Adapter)
		gateways, gatewaysOK := parseAddresses(mapping.Adapter.Gateway)
		dns, dnsOK := parseAddresses(mapping.Adapter.DnsServerList)
		if at < 0 || !addressOK || !gatewaysOK || !dnsOK {
			return badArgument("spec.nicSettingMap.adapter")
		}
		p.addresses[at] = address
		if at > 0 {
			continue
		}
		// Windows takes its DNS servers from the adapter, and Linux from the global list.
		p.sysprep.Address = address
		p.sysprep.Gateway = dequeue(&gateways)
		p.sysprep.DNSServers = dns
		if !m.isWindows() {
			p.sysprep.DNSServers = globalDNS
		}
	}
	return nil
}

func parseAdapter(adapter types.CustomizationIPSettings) (netip.Prefix, bool) {
	switch ip := adapter.Ip.(type) {
	case *types.CustomizationDhcpIpGenerator:
		return netip.Prefix{}, true
	case *types.CustomizationFixedIp:
		address, err := netip.ParseAddr(ip.IpAddress)
		ones, bits := net.IPMask(net.ParseIP(adapter.SubnetMask).To4()).Size()
		return netip.PrefixFrom(address, ones), err == nil && address.Is4() && bits == 32
	}
	return netip.Prefix{}, false
}

func parseAddresses(texts []string) ([]netip.Addr, bool) {
	var all []netip.Addr
	for _, text := range texts {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return nil, false
		}
		all = append(all, address)
	}
	return all, true
}
