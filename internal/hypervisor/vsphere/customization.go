package vsphere

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/hypervisor"
	"example.com/muster/machine"
)

const (
	// maxWindowsName is the length to which Sysprep silently truncates a name.
	maxWindowsName = 15
	maxHostName    = 63
)

var (
	hostNameForm = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?$`)
	tzNameForm   = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_+-]*(/[A-Za-z0-9_+-]+)*$`)
)

// customizationPlan is a specification that has been checked, and what it leads to.
type customizationPlan struct {
	spec   types.CustomizationSpec
	expect expectation
	// nic is the place of the chosen adapter in PCI order.
	nic      int
	secrets  []string
	warnings []string
}

func (e expectation) String() string {
	if e.Address.IsValid() {
		return fmt.Sprintf("%s at %s", cmp.Or(e.HostName, "a host"), e.Address)
	}
	return cmp.Or(e.HostName, "a host") + " with DHCP"
}

func isWindows(r *record) bool {
	return strings.HasPrefix(r.raw.Config.GuestId, "win") || strings.Contains(r.raw.Config.GuestFullName, "Windows")
}

func guestOS(r *record) string { return cmp.Or(r.raw.Config.GuestFullName, r.raw.Config.GuestId) }

// planCustomization takes the VM or its template, and an entry for each adapter
// that the VM has or will have.
func (c *Client) planCustomization(ctx context.Context, spec machine.Spec, r *record, nics []machine.VSphereNIC) (*customizationPlan, error) {
	wanted := spec.VSphere.Customization
	if wanted.Stored != "" {
		return c.planStored(ctx, spec, r, nics)
	}
	plan := &customizationPlan{expect: inlineExpectation(spec, nics), nic: chooseNIC(nics)}
	if err := checkHostName(plan.expect.HostName, isWindows(r)); err != nil {
		return nil, err
	}
	plan.spec.GlobalIPSettings.DnsServerList = texts(wanted.DNSServers)
	if wanted.DNSDomain != "" {
		plan.spec.GlobalIPSettings.DnsSuffixList = []string{wanted.DNSDomain}
	}
	for _, nic := range nics {
		settings := ipSettings(nic)
		// Windows ignores the global list of servers.
		if isWindows(r) && nic.Label != "" {
			settings.DnsServerList = texts(wanted.DNSServers)
		}
		plan.spec.NicSettingMap = append(plan.spec.NicSettingMap, types.CustomizationAdapterMapping{Adapter: settings})
	}
	if !isWindows(r) {
		return plan, plan.linuxPrep(spec)
	}
	if len(nics) > 0 {
		plan.spec.NicSettingMap[plan.nic].Adapter.DnsServerList = texts(wanted.DNSServers)
	}
	return plan, c.sysprep(ctx, spec, plan)
}

func inlineExpectation(spec machine.Spec, nics []machine.VSphereNIC) expectation {
	firstLabel, _, _ := strings.Cut(spec.Name, ".")
	expect := expectation{HostName: cmp.Or(spec.VSphere.Customization.HostName, spec.Guest.ComputerName, firstLabel)}
	if len(nics) > 0 {
		expect.Address = nics[chooseNIC(nics)].Address.Addr()
	}
	return expect
}

func checkHostName(name string, windows bool) error {
	var flaw string
	switch {
	case windows && len(name) > maxWindowsName:
		flaw = fmt.Sprintf("has %d characters, and Sysprep would cut it to %d", len(name), maxWindowsName)
	case len(name) > maxHostName:
		flaw = fmt.Sprintf("has %d characters, and may have %d", len(name), maxHostName)
	case !hostNameForm.MatchString(name):
		flaw = "may have only letters, digits and inner hyphens"
	case strings.Trim(name, "0123456789") == "":
		flaw = "has only digits"
	default:
		return nil
	}
	return badProfile("the host name %q %s", hypervisor.Truncate(name, 100), flaw).WithRemedy("Choose another name for the machine, or set `computer_name`.")
}

func texts(addresses []netip.Addr) []string {
	var list []string
	for _, address := range addresses {
		list = append(list, address.String())
	}
	return list
}

func ipSettings(nic machine.VSphereNIC) types.CustomizationIPSettings {
	settings := types.CustomizationIPSettings{Ip: &types.CustomizationDhcpIpGenerator{}, DnsDomain: nic.Domain}
	switch address := nic.Address.Addr(); {
	case address.Is4():
		settings.Ip = &types.CustomizationFixedIp{IpAddress: address.String()}
		settings.SubnetMask = net.IP(net.CIDRMask(nic.Address.Bits(), 32)).String()
		settings.Gateway = texts(nic.Gateways)
	case address.Is6():
		settings.IpV6Spec = &types.CustomizationIPSettingsIpV6AddressSpec{
			Ip:      []types.BaseCustomizationIpV6Generator{&types.CustomizationFixedIpV6{IpAddress: address.String(), SubnetMask: int32(nic.Address.Bits())}},
			Gateway: texts(nic.Gateways),
		}
	}
	return settings
}

func (p *customizationPlan) linuxPrep(spec machine.Spec) error {
	if join := spec.Guest.Join; join != nil {
		return badProfile("the template is not Windows, so vCenter cannot join it to %s", join.Domain).
			WithRemedy("Remove `domain_join` from the profile, or correct the template's guest OS in vCenter.")
	}
	zone := spec.Guest.TimeZone
	if zone != "" && !tzNameForm.MatchString(zone) {
		return badProfile("the template is not Windows, and %q is no tz name", hypervisor.Truncate(zone, 100)).WithRemedy("Set `time_zone` to a name such as Europe/Berlin.")
	}
	p.spec.Identity = &types.CustomizationLinuxPrep{
		HostName: &types.CustomizationFixedName{Name: p.expect.HostName},
		Domain:   cmp.Or(spec.VSphere.Customization.DNSDomain, "local"),
		TimeZone: zone,
	}
	return nil
}
