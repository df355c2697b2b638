package vsphere_test

import (
	"fmt"
	"net/netip"
	"sync"
	"testing"

	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/vcsim"
	"example.com/muster/machine"
)

func join() *machine.DomainJoin {
	return &machine.DomainJoin{
		Domain: "example.com", OU: "OU=Servers,DC=example,DC=com",
		Account: machine.Login{Username: "joiner@example.com", Password: machine.SecretRef{File: "join"}},
	}
}

// puppet is a guest that shows what the test tells it to. It serves one clone.
type puppet struct {
	mu     sync.Mutex
	mac    string
	report sim.Report
}

func (p *puppet) Clone() sim.Guest { return p }
func (p *puppet) PowerOff()        {}
func (p *puppet) Discard()         {}

func (p *puppet) PowerOn(hardware sim.Hardware) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mac = hardware.MACs[0]
}

func (p *puppet) Report() sim.Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.report
}

// puppetRun returns a running machine, and the means to set what it shows. With
// no name, Tools is not running.
func (l *lab) puppetRun() (*run, func(stage sim.Customization, name, address string)) {
	p := &puppet{}
	l.add(vcsim.VM{Name: "puppet", Template: true, Guest: p})
	r := l.run("web1")
	r.spec.VSphere.Template = "puppet"
	l.do(r.clone, r.configure, r.powerOn)
	return r, func(stage sim.Customization, name, address string) {
		p.mu.Lock()
		p.report = sim.Report{Customization: stage, Hostname: name, AgentUp: name != "", Interfaces: []sim.Interface{
			{MAC: "02:00:00:00:00:01", Addresses: []netip.Prefix{netip.MustParsePrefix(static + "/24")}},
			{MAC: p.mac, Addresses: []netip.Prefix{netip.MustParsePrefix("169.254.1.1/16"), netip.MustParsePrefix(address + "/24")}},
		}}
		p.mu.Unlock()
		r.truth() // has vCenter take it in
	}
}

func TestSysprep(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("a.example.com")
	r.spec.Guest.TimeZone = "W. Europe Standard Time"
	r.spec.Guest.Join = join()
	wanted := r.spec.VSphere.Customization
	wanted.ProductKey = machine.SecretRef{File: "key"}
	r.spec.Private.RunOnce = []string{"cmd /c echo <1>"}
	wanted.DNSDomain = "example.com"
	wanted.DNSServers = []netip.Addr{netip.MustParseAddr("127.0.20.53")}
	vm := r.build().truth()
	equal(t, "specification", &types.CustomizationSpec{
		Options: &types.CustomizationWinOptions{ChangeSID: true},
		Identity: &types.CustomizationSysprep{
			GuiUnattended: types.CustomizationGuiUnattended{
				Password: &types.CustomizationPassword{Value: adminPassword, PlainText: true}, TimeZone: 110, AutoLogon: true, AutoLogonCount: 1,
			},
			UserData: types.CustomizationUserData{
				FullName: "Windows User", OrgName: "Organization", ComputerName: &types.CustomizationFixedName{Name: "a"}, ProductId: "AAAAA-BBBBB-CCCCC-DDDDD-EEEEE",
			},
			GuiRunOnce: &types.CustomizationGuiRunOnce{CommandList: r.spec.Private.RunOnce},
			Identification: types.CustomizationIdentification{
				JoinDomain: "example.com", DomainOU: join().OU, DomainAdmin: "joiner@example.com",
				DomainAdminPassword: &types.CustomizationPassword{Value: joinPassword, PlainText: true},
			},
		},
		GlobalIPSettings: types.CustomizationGlobalIPSettings{DnsSuffixList: []string{"example.com"}, DnsServerList: []string{"127.0.20.53"}},
		NicSettingMap: []types.CustomizationAdapterMapping{{MacAddress: vm.MACs[0], Adapter: types.CustomizationIPSettings{
			Ip: &types.CustomizationFixedIp{IpAddress: static}, SubnetMask: "255.255.255.0", Gateway: []string{"127.0.20.1"}, DnsServerList: []string{"127.0.20.53"},
		}}},
	}, vm.Customization)
	says(t, fmt.Sprint(vm.ExtraConfig, vm.Annotation), `"customization":"succeeded"`)
}

func TestSysprepDefaultsAndTimeZones(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	l.secrets.Store("admin", vcsim.Encrypt(adminPassword))
	for zone, index := range map[string]int32{"": 85, "004": 4, "eastern standard time": 35, "UTC": 90, "0": 0} {
		r := l.run(fmt.Sprint("web", index))
		r.spec.Guest.TimeZone = zone
		r.spec.VSphere.Customization.PasswordEncrypted = true
		l.do(r.clone, r.configure)
		sysprep := r.truth().Customization.Identity.(*types.CustomizationSysprep)
		equal(t, zone, types.CustomizationGuiUnattended{TimeZone: index, Password: &types.CustomizationPassword{Value: vcsim.Encrypt(adminPassword)}}, sysprep.GuiUnattended)
		equal(t, "workgroup", types.CustomizationIdentification{JoinWorkgroup: "WORKGROUP"}, sysprep.Identification)
	}
}

func TestLinuxPrepHasASettingForEachNIC(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	l.add(vcsim.VM{Name: "ubuntu", Template: true, GuestID: vcsim.Linux, NICs: []vcsim.NIC{{}, {}}})
	r := l.run("a-name-past-fifteen")
	r.spec.Guest = machine.Guest{TimeZone: "Europe/Berlin"}
	r.spec.VSphere.Template = "ubuntu"
	sent := r.build().truth().Customization
	equal[any](t, "identity", &types.CustomizationLinuxPrep{HostName: &types.CustomizationFixedName{Name: r.spec.Name}, Domain: "local", TimeZone: "Europe/Berlin"}, sent.Identity)
	equal[any](t, "second NIC", &types.CustomizationDhcpIpGenerator{}, sent.NicSettingMap[1].Adapter.Ip)
}

func TestStoredSpecIsUsedUnchanged(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	stored := types.CustomizationSpec{
		Identity: &types.CustomizationLinuxPrep{HostName: &types.CustomizationFixedName{Name: "fixed"}, Domain: "example.com"},
		NicSettingMap: []types.CustomizationAdapterMapping{{Adapter: types.CustomizationIPSettings{
			Ip: &types.CustomizationFixedIp{IpAddress: "127.0.30.7"}, SubnetMask: "255.255.255.0",
		}}},
	}
	l.AddSpec("fixed", stored)
	l.add(vcsim.VM{Name: "ubuntu", Template: true, GuestID: vcsim.Linux})
	r := l.run("web1")
	r.spec.Guest = machine.Guest{}
	r.spec.VSphere.Template = "ubuntu"
	r.spec.VSphere.Customization = &machine.VSphereCustomization{Stored: "fixed"}
	equal(t, "specification", &stored, r.build().truth().Customization)
	address, err := r.address()
	must(t, err)
	equal(t, "address", "127.0.30.7", address)
}

// https://github.com/saltstack/salt/issues/39955, and the late restart of
// https://github.com/vmware/terraform-provider-vsphere/issues/730.
func TestNoAddressBeforeTheGuestHasItsOwn(t *testing.T) {
	for _, old := range []bool{false, true} {
		t.Run(fmt.Sprint("without the status property: ", old), func(t *testing.T) {
			l := newLab(t, vcsim.Config{OldAPI: old})
			r, show := l.puppetRun()
			for _, moment := range []struct {
				stage               sim.Customization
				name, address, wait string
			}{
				{"", "TEMPLATE", "127.0.9.9", "vCenter to customize"},
				{sim.Customizing, "web1", static, "vCenter to customize"},
				{sim.Customized, "TEMPLATE", "127.0.9.9", "to be called web1"},
				{sim.Customized, "WEB1", "127.0.9.9", "to take the address " + static},
				{sim.Customized, "", static, "VMware Tools to run"},
			} {
				show(moment.stage, moment.name, moment.address)
				wantWait(t, r.customized(), moment.wait)
				_, err := r.address()
				wantWait(t, err, moment.wait)
			}
			l.ExpireEvents()
			show(sim.Customized, "WEB1", static)
			l.unchanged("a later poll", func() { must(t, r.elsewhere().customized()) })
			address, err := r.address()
			must(t, err)
			equal(t, "address", static, address)
		})
	}
}

func TestCustomizationResultThatNobodySaw(t *testing.T) {
	l := newLab(t, vcsim.Config{OldAPI: true})
	r, show := l.puppetRun()
	show(sim.Customized, "TEMPLATE", static)
	l.ExpireEvents()
	wantWait(t, r.customized(), "no status, and no event")
	show(sim.Customized, "web1", static)
	must(t, r.customized())
}

func TestCustomizationFailure(t *testing.T) {
	for _, old := range []bool{false, true} {
		t.Run(fmt.Sprint("without the status property: ", old), func(t *testing.T) {
			l := newLab(t, vcsim.Config{OldAPI: old})
			l.FailCustomization("the password " + adminPassword + " is too simple")
			r := l.run("web1")
			wantFailure(t, poll(r.building()...), machine.CustomizationFailed, "the password *** is too simple", "guestcust.log")
			l.ExpireEvents()
			wantFailure(t, r.elsewhere().customized(), machine.CustomizationFailed, "is too simple")
			says(t, r.truth().ExtraConfig[markerKey], "is too simple")
			// The guest's log is still wanted.
			_, err := r.address()
			must(t, err)
		})
	}
}

func TestRefusedStagingQuotesNoPassword(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1")
	l.do(r.clone)
	l.FailTaskWith("CustomizeVM_Task", &types.InvalidArgument{InvalidProperty: "spec.identity"}, "cannot use "+adminPassword)
	wantFailure(t, r.configure(), machine.CustomizationFailed, "cannot use ***", "spec.identity")
	l.do(r.building()...)
}

func TestStagedOnceThoughTheFirstBootCameBeforeTheNote(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1")
	l.do(r.clone)
	l.DropReply("CustomizeVM_Task")
	wantRetry(t, r.configure())
	must(t, l.PowerOn("web1"))
	r.truth()
	must(t, l.PowerOff("web1"))
	l.do(r.elsewhere().building()...)
	equal(t, "customizations", 1, r.truth().Customizations)
}

func TestNeverStagedAfterTheFirstBoot(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	byHand := l.run("web1")
	byUs := l.run("web2")
	l.do(byHand.clone, byUs.clone, byUs.powerOn, byUs.retire)
	l.ExpireEvents()
	must(t, l.PowerOn("web1"))
	must(t, l.PowerOff("web1"))
	for _, r := range []*run{byHand, byUs} {
		wantFailure(t, poll(r.configure), machine.CustomizationFailed, "powered on before")
		equal(t, "customizations", 0, r.truth().Customizations)
	}
}

func TestProfileChangedAfterStaging(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1")
	l.do(r.clone, r.configure)
	hardware := &r.spec.VSphere.Hardware
	l.unchanged("a profile that no longer fits", func() {
		hardware.NICs = append(hardware.NICs, machine.VSphereNIC{Label: "Network adapter 2", Network: vcsim.Network})
		wantFailure(t, r.configure(), machine.NeedsRebuild, `cannot be given "Network adapter 2"`)
		hardware.NICs = hardware.NICs[:1]
		hardware.NICs[0].Address = netip.MustParsePrefix("127.0.20.12/24")
		wantFailure(t, r.configure(), machine.NeedsRebuild, static, "127.0.20.12", "starter destroy")
	})
}

func TestAdaptersAreCustomizedInOrderOfSlot(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	l.add(vcsim.VM{Name: "routed", Template: true, NICs: []vcsim.NIC{{PCISlot: 192}, {PCISlot: 224}, {PCISlot: 161}}})
	r := l.run("web1")
	r.spec.VSphere.Template = "routed"
	vm := r.build().truth()
	address, err := r.address()
	must(t, err)
	equal(t, "address", static, address)
	equal(t, "customizations", 1, vm.Customizations)
}
