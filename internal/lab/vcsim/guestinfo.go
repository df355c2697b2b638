package vcsim

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/sim"
)

const (
	toolsVersion = 12416
	// toolsInterval is how far guest.* may lag behind the guest.
	toolsInterval = 20 * time.Millisecond
	// guestsPerRound is how many guests are polled in each interval.
	guestsPerRound = 64
)

func (v *VCenter) pollGuests() {
	ticker := time.NewTicker(toolsInterval)
	defer ticker.Stop()
	for next := 0; ; {
		select {
		case <-v.done:
			return
		case <-ticker.C:
			v.mu.Lock()
			for range min(len(v.vms), guestsPerRound) {
				next = (next + 1) % len(v.vms)
				v.refreshGuest(v.vms[next])
			}
			v.mu.Unlock()
		}
	}
}

// refreshIfLagging refreshes a guest that a client is reading, if there are too many VMs
// for pollGuests to reach each one in every interval.
func (v *VCenter) refreshIfLagging(m *vm) {
	if len(v.vms) > guestsPerRound {
		v.refreshGuest(m)
	}
}

// refreshGuest reads a guest's report, as VMware Tools would, and publishes any change.
func (v *VCenter) refreshGuest(m *vm) {
	if !m.running || m.tools.missing || v.closed {
		return
	}
	report := m.guest.Report()
	if reflect.DeepEqual(report, m.report) {
		return
	}
	if !report.AgentUp || report.Reboots != m.report.Reboots {
		m.tools.endProcesses()
	}
	m.report = report
	v.updateCustomization(m)
	v.publish(m)
}

func (m *vm) toolsRunning() bool { return m.running && m.report.AgentUp }

func (v *VCenter) guestInfo(m *vm) *types.GuestInfo {
	info := &types.GuestInfo{
		ToolsStatus: types.VirtualMachineToolsStatusToolsNotRunning, ToolsRunningStatus: "guestToolsNotRunning",
		ToolsVersion: fmt.Sprint(toolsVersion), ToolsVersionStatus2: "guestToolsCurrent",
		GuestState: "notRunning", GuestOperationsReady: new(m.toolsRunning()),
	}
	if m.tools.missing {
		info.ToolsStatus = types.VirtualMachineToolsStatusToolsNotInstalled
		info.ToolsVersion = "0"
		info.ToolsVersionStatus2 = "guestToolsNotInstalled"
	}
	if !v.config.OldAPI {
		info.CustomizationInfo = m.customization.info()
	}
	if !m.toolsRunning() {
		return info
	}
	info.ToolsStatus = types.VirtualMachineToolsStatusToolsOk
	info.ToolsRunningStatus = "guestToolsRunning"
	info.GuestState = "running"
	info.GuestId = m.guestID
	info.GuestFullName = m.guestFullName()
	info.GuestFamily = "linuxGuest"
	domain := m.report.Domain
	if m.customization.stage == sim.Customized {
		domain = cmp.Or(domain, m.customization.dnsDomain)
	}
	info.HostName = m.report.Hostname
	if m.isWindows() {
		info.GuestFamily = "windowsGuest"
		info.HostName = strings.TrimSuffix(m.report.Hostname+"."+domain, ".")
	}
	info.IpStack = []types.GuestStackInfo{{DnsConfig: &types.NetDnsConfigInfo{HostName: m.report.Hostname, DomainName: domain}}}
	info.Net = m.guestNICs()
	// Tools picks its "primary" address with no regard for which NIC matters.
	for _, nic := range info.Net {
		if at := slices.IndexFunc(nic.IpAddress, func(address string) bool { return !strings.Contains(address, ":") }); at >= 0 {
			info.IpAddress = cmp.Or(info.IpAddress, nic.IpAddress[at])
		}
	}
	return info
}

// guestNICs keeps the guest's own order, and then adds the NICs that the guest's
// model does not cover.
func (m *vm) guestNICs() []types.GuestNicInfo {
	interfaces := slices.Clone(m.report.Interfaces)
	macs := m.macs()
	nics := m.nics()
	for at, mac := range macs {
		if !slices.ContainsFunc(interfaces, func(i sim.Interface) bool { return strings.EqualFold(i.MAC, mac) }) {
			interfaces = append(interfaces, sim.Interface{MAC: mac, Addresses: []netip.Prefix{m.addressOfNIC(at)}})
		}
	}
	var all []types.GuestNicInfo
	for _, i := range interfaces {
		if i.MAC == "" {
			continue // loopback
		}
		info := types.GuestNicInfo{MacAddress: strings.ToLower(i.MAC), Connected: true, DeviceConfigId: -1, IpConfig: &types.NetIpConfigInfo{}}
		if at := slices.Index(macs, info.MacAddress); at >= 0 {
			info.Network = m.networkName(nics[at])
			info.DeviceConfigId = nics[at].Key
			info.Connected = nics[at].Connectable.Connected
		}
		for _, prefix := range i.Addresses {
			if !info.Connected || !prefix.IsValid() {
				continue
			}
			address := prefix.Addr().String()
			info.IpAddress = append(info.IpAddress, address)
			info.IpConfig.IpAddress = append(info.IpConfig.IpAddress, types.NetIpConfigInfoIpAddress{
				IpAddress: address, PrefixLength: int32(prefix.Bits()), State: "preferred",
			})
		}
		all = append(all, info)
	}
	return all
}

func (m *vm) addressOfNIC(at int) netip.Prefix {
	if c := m.customization; c.stage == sim.Customized && at < len(c.addresses) && c.addresses[at].IsValid() {
		return c.addresses[at]
	}
	return dhcpAddress(m.macs()[at])
}

// dhcpAddress derives an address from a MAC, for NICs that get none from the lab's
// network.
func dhcpAddress(mac string) netip.Prefix {
	bytes, _ := net.ParseMAC(mac) // checked when the NIC was added
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{127, 200 + bytes[3]%16, bytes[4], bytes[5]}), 8)
}
