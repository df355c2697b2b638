package vcsim

import (
	"cmp"
	"net"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
)

func (c deviceChange) completeNIC(nic *types.VirtualEthernetCard) *fault {
	// A standard network is only a name: a wrong one shows as a NIC with no link.
	_, byName := nic.Backing.(*types.VirtualEthernetCardNetworkBackingInfo)
	_, exists := c.m.dc.networkOf(nic.Backing)
	if !exists && !byName {
		return c.invalid("backing")
	}
	connectable := *cmp.Or(nic.Connectable, &types.VirtualDeviceConnectInfo{})
	connectable.Connected = connectable.Connected && c.m.running && exists
	nic.Connectable = &connectable
	switch {
	case strings.EqualFold(nic.AddressType, "manual"):
		mac, err := net.ParseMAC(nic.MacAddress)
		if err != nil || len(mac) != 6 || mac[0]&1 != 0 {
			return c.invalid("macAddress")
		}
		nic.AddressType = "manual"
		nic.MacAddress = mac.String()
	case c.old != nil:
		old := c.old.(types.BaseVirtualEthernetCard).GetVirtualEthernetCard()
		nic.AddressType = old.AddressType
		nic.MacAddress = old.MacAddress
	default:
		c.v.assignMAC(nic)
	}
	return nil
}

func (v *VCenter) assignMAC(nic *types.VirtualEthernetCard) {
	v.lastID++
	nic.AddressType = "assigned"
	nic.MacAddress = net.HardwareAddr{0x00, 0x50, 0x56, 0xa0 + byte(v.lastID>>16), byte(v.lastID >> 8), byte(v.lastID)}.String()
}

// changeNICs replaces each NIC with a changed copy.
func (m *vm) changeNICs(change func(*types.VirtualEthernetCard)) {
	m.devices = slices.Clone(m.devices)
	for i, device := range m.devices {
		if _, ok := device.(types.BaseVirtualEthernetCard); ok {
			m.devices[i] = shallowCopy(device)
			nic := m.devices[i].(types.BaseVirtualEthernetCard).GetVirtualEthernetCard()
			nic.Connectable = new(*nic.Connectable)
			change(nic)
		}
	}
}

func (m *vm) networkName(nic *types.VirtualEthernetCard) string {
	if network, ok := m.dc.networkOf(nic.Backing); ok {
		return network.Name
	}
	return ""
}
