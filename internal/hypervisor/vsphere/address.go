package vsphere

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/machine"
)

// Address returns what VMware Tools reports for vm's chosen NIC. While a
// customization is under way it waits, as that address is the template's.
func (c *Client) Address(ctx context.Context, vm machine.VM, spec machine.Spec) (string, error) {
	r, err := c.reread(ctx, vm, withGuest)
	if err != nil {
		return "", err
	}
	if len(r.cards()) == 0 {
		return "", machine.Fail(machine.NoAddress, "%s has no network adapter", r.Name).WithRemedy("Add one under `devices.network` in the profile.")
	}
	var expected netip.Addr
	if r.stored != nil {
		expected = r.stored.Notes.Expect.Address
		if customizes(spec) && r.Marked(spec.Name) && !r.Marker.Phase.Reached(machine.Customize) {
			// After a failure the guest is still wanted, for its logs.
			if err := c.customized(ctx, r, spec); err != nil && machine.CodeOf(err) != machine.CustomizationFailed {
				return "", err
			}
		}
	}
	if !r.toolsRunning() {
		return "", r.awaitTools()
	}
	reported := r.addresses()
	for _, static := range []netip.Addr{expected, spec.Guest.Network.Address.Addr()} {
		if slices.Contains(reported, static) && !isIgnored(static, spec.Guest) {
			return static.String(), nil
		}
	}
	for _, address := range reported {
		if address.Is6() == spec.Guest.PreferIPv6 && !isIgnored(address, spec.Guest) {
			return address.String(), nil
		}
	}
	return "", machine.Fail(machine.NoAddress, "VMware Tools in %s reports no usable address on %s, only %v%s", r.Name, r.cards()[0].MacAddress, reported, r.linkProblem()).
		WithRemedy("Check that the adapter is connected to a network with DHCP, or set its `ip` under devices.network; `ignore_cidr` narrows the choice.").
		Waiting("the guest to get an address")
}

// Addresses returns all that VMware Tools reports for vm's NICs.
func (c *Client) Addresses(ctx context.Context, vm machine.VM) ([]netip.Addr, error) {
	r, err := c.reread(ctx, vm, withGuest)
	if err != nil {
		return nil, err
	}
	if !r.toolsRunning() {
		return nil, r.awaitTools()
	}
	var addresses []netip.Addr
	for _, card := range r.cards() {
		addresses = append(addresses, r.addressesOn(card.MacAddress)...)
	}
	return addresses, nil
}

// HostKeys returns none: VMware Tools reads a guest's file only after a logon, which
// vmtools.HostKeyReader makes.
func (c *Client) HostKeys(context.Context, machine.VM) ([]string, error) { return nil, nil }

func (r *record) awaitTools() *machine.Wait {
	return machine.Fail(machine.NoAddress, "VMware Tools is not running in %s%s", r.Name, r.linkProblem()).
		WithRemedy("Install VMware Tools in the template, and look at the VM's console.").Waiting("VMware Tools to run")
}

func isIgnored(address netip.Addr, guest machine.Guest) bool {
	return address.IsLinkLocalUnicast() || address.IsUnspecified() || address.IsMulticast() ||
		slices.ContainsFunc(guest.IgnoreNetworks, func(network netip.Prefix) bool { return network.Contains(address) })
}

// toolsRunning reports whether VMware Tools runs. Unless it does, vCenter's data on the
// guest may be stale, since vCenter keeps the last report.
func (r *record) toolsRunning() bool {
	return r.Running && r.raw.Guest != nil && r.raw.Guest.ToolsRunningStatus == string(types.VirtualMachineToolsRunningStatusGuestToolsRunning)
}

// addresses are those on the chosen NIC.
func (r *record) addresses() []netip.Addr {
	cards := r.cards()
	if len(cards) == 0 {
		return nil
	}
	return r.addressesOn(cards[0].MacAddress)
}

func (r *record) addressesOn(mac string) []netip.Addr {
	if r.raw.Guest == nil {
		return nil
	}
	var addresses []netip.Addr
	for _, nic := range r.raw.Guest.Net {
		if !strings.EqualFold(nic.MacAddress, mac) {
			continue
		}
		reported := nic.IpAddress
		// Only the newer list says which addresses the guest cannot use.
		if nic.IpConfig != nil && len(nic.IpConfig.IpAddress) > 0 {
			reported = nil
			for _, entry := range nic.IpConfig.IpAddress {
				if !slices.Contains([]string{"duplicate", "invalid", "tentative"}, entry.State) {
					reported = append(reported, entry.IpAddress)
				}
			}
		}
		for _, text := range reported {
			if address, err := netip.ParseAddr(text); err == nil {
				addresses = append(addresses, address.WithZone("").Unmap())
			}
		}
	}
	return addresses
}

// linkProblem returns a clause that says why the VM has no network link, or "".
func (r *record) linkProblem() string {
	if !r.Running {
		return "; the VM is powered off"
	}
	if cards := r.cards(); len(cards) > 0 && cards[0].Connectable != nil && !cards[0].Connectable.Connected {
		return fmt.Sprintf("; its adapter %q is not connected", labelOf(cards[0]))
	}
	return ""
}
