package vcsim_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/vcsim"
)

func sysprep(name string, change func(*types.CustomizationSysprep)) types.CustomizationSpec {
	identity := &types.CustomizationSysprep{
		GuiUnattended: types.CustomizationGuiUnattended{TimeZone: 85, Password: &types.CustomizationPassword{Value: "new", PlainText: true}},
		UserData:      types.CustomizationUserData{FullName: "Windows User", OrgName: "Organization", ComputerName: &types.CustomizationFixedName{Name: name}},
	}
	if change != nil {
		change(identity)
	}
	adapter := types.CustomizationIPSettings{Ip: &types.CustomizationFixedIp{IpAddress: "127.0.5.21"}, SubnetMask: "255.255.255.0"}
	return types.CustomizationSpec{Identity: identity, NicSettingMap: []types.CustomizationAdapterMapping{{Adapter: adapter}}}
}

func (l *lab) customizationEvents(vm *object.VirtualMachine) []string {
	return l.eventKinds(types.EventFilterSpec{
		Entity: &types.EventFilterSpecByEntity{Entity: vm.Reference(), Recursion: "self"}, EventTypeId: []string{"CustomizationEvent"},
	})
}

func TestCustomizationIsAppliedAtFirstPowerOn(t *testing.T) {
	l := start(t, vcsim.Config{}, vcsim.VM{})
	vm := l.clone("sql01", cloneSpec{})
	hold := l.HoldCustomization()
	status := func(want string) bool {
		return l.read(vm).Guest.CustomizationInfo.CustomizationStatus == "TOOLSDEPLOYPKG_"+want
	}
	spec := sysprep("sql01", func(s *types.CustomizationSysprep) {
		s.Identification = types.CustomizationIdentification{
			JoinDomain: "example.com", DomainAdmin: "join", DomainAdminPassword: &types.CustomizationPassword{Value: vcsim.Encrypt("secret")},
		}
	})
	l.must(l.wait(vm.Customize(l.ctx, spec)))
	l.refused(l.wait(vm.Customize(l.ctx, spec)), &types.CustomizationPending{})
	if !status("PENDING") {
		t.Error("a staged customization is not pending")
	}
	l.must(l.wait(vm.PowerOn(l.ctx)))
	l.eventually("the guest to start", func() bool { return status("RUNNING") })
	if guest := l.read(vm).Guest; guest.HostName != "TEMPLATE" || !strings.HasPrefix(guest.IpAddress, "127.2") {
		t.Errorf("the guest is first %s at %s", guest.HostName, guest.IpAddress)
	}
	hold.Release()
	l.eventually("the join", func() bool { return l.read(vm).Guest.HostName == "sql01.example.com" })
	guest := l.read(vm).Guest
	if !status("SUCCEEDED") || guest.IpAddress != "127.0.5.21" || guest.Net[0].MacAddress != l.state("sql01").MACs[0] || guest.IpStack[0].DnsConfig.DomainName != "example.com" {
		t.Errorf("guest = %+v", guest)
	}
	if got := l.customizationEvents(vm); !slices.Equal(got, []string{"CustomizationStartedEvent", "CustomizationSucceeded"}) {
		t.Errorf("events = %v", got)
	}
	l.refused(l.wait(vm.Customize(l.ctx, spec)), &types.InvalidPowerState{})
	l.must(l.PowerOff("sql01"))
	l.expectViolations("customized a second time", "cut the computer name")
	l.must(l.wait(vm.Customize(l.ctx, spec)))
	l.clone("long", cloneSpec{Customization: new(sysprep("sixteen-letters1", nil))})
}

func TestOldAPIGivesOnlyEvents(t *testing.T) {
	l := start(t, vcsim.Config{OldAPI: true}, vcsim.VM{GuestID: vcsim.Linux, NICs: []vcsim.NIC{{Disconnected: true}}})
	l.FailCustomization("perl is missing")
	stored := ok(object.NewCustomizationSpecManager(l.client).GetCustomizationSpec(l.ctx, vcsim.LinuxSpec))
	vm := l.clone("web01", cloneSpec{Customization: &stored.Spec, PowerOn: true})
	l.eventually("the failure", func() bool { return slices.Contains(l.customizationEvents(vm), "CustomizationLinuxIdentityFailed") })
	if guest := l.read(vm).Guest; guest.CustomizationInfo != nil || guest.IpAddress != "" || guest.Net[0].Connected {
		t.Errorf("guest = %+v", guest)
	}
}

func TestBadSpecsLeaveNoVM(t *testing.T) {
	l := start(t, vcsim.Config{}, vcsim.VM{})
	type identity = *types.CustomizationSysprep
	noNICs := sysprep("a", nil)
	noMask := sysprep("a", nil)
	noNICs.NicSettingMap = nil
	noMask.NicSettingMap[0].Adapter.SubnetMask = ""
	for _, c := range []struct {
		spec types.CustomizationSpec
		want types.BaseMethodFault
	}{
		{sysprep("a.b", nil), &types.InvalidArgument{}},
		{sysprep("123", nil), &types.InvalidArgument{}},
		{sysprep("a", func(s identity) { s.UserData.OrgName = "" }), &types.InvalidArgument{}},
		{sysprep("a", func(s identity) { s.Identification.JoinDomain = "example.com" }), &types.InvalidArgument{}},
		{sysprep("a", func(s identity) {
			s.Identification = types.CustomizationIdentification{JoinWorkgroup: "W", JoinDomain: "d", DomainAdmin: "u", DomainAdminPassword: s.GuiUnattended.Password}
		}), &types.InvalidArgument{}},
		{sysprep("a", func(s identity) { s.GuiUnattended = types.CustomizationGuiUnattended{AutoLogon: true} }), &types.InvalidArgument{}},
		{sysprep("a", func(s identity) { s.GuiUnattended.Password.PlainText = false }), &types.CannotDecryptPasswords{}},
		{noMask, &types.InvalidArgument{}},
		{noNICs, &types.NicSettingMismatch{}},
		{ok(object.NewCustomizationSpecManager(l.client).GetCustomizationSpec(l.ctx, vcsim.LinuxSpec)).Spec, &types.UncustomizableGuest{}},
	} {
		l.refused(l.wait(l.submit("a", cloneSpec{Customization: &c.spec})), c.want)
	}
	if vms := l.VMs(); len(vms) != 1 {
		t.Errorf("%d VMs, want only the template", len(vms))
	}
}
