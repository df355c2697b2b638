package vcsim_test

import (
	"testing"

	"github.com/vmware/govmomi/guest"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/fastguest"
	"example.com/muster/internal/lab/guestcontract"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/vcsim"
)

func TestSysprepReachesAWindowsGuest(t *testing.T) {
	lan := &guestcontract.LAN{}
	inGuest := &sim.Violations{}
	windows := fastguest.NewTemplate(fastguest.Config{Network: lan.Network(), Violations: inGuest, Password: "old"})
	l := start(t, vcsim.Config{}, vcsim.VM{Guest: windows})
	release := windows.HoldCustomization()
	vm := l.clone("sql01", cloneSpec{Customization: new(sysprep("sql01", nil)), PowerOn: true})
	logons := ok(guest.NewOperationsManager(l.client, vm.Reference()).AuthManager(l.ctx))
	logOn := func(password string) error {
		return logons.ValidateCredentials(l.ctx, &types.NamePasswordAuthentication{Username: "Administrator", Password: password})
	}
	l.eventually("the template's name", func() bool { return l.read(vm).Guest.HostName == "TEMPLATE" })
	l.refused(logOn("new"), &types.InvalidGuestLogin{})
	if len(inGuest.List()) != 1 {
		t.Errorf("an early logon gave the violations %q", inGuest.List())
	}

	release()
	l.eventually("the new address", func() bool { return l.read(vm).Guest.IpAddress == "127.0.5.21" })
	if info := l.read(vm).Guest; info.HostName != "sql01" || info.CustomizationInfo.CustomizationStatus != "TOOLSDEPLOYPKG_SUCCEEDED" {
		t.Errorf("guest = %+v", info)
	}
	l.must(logOn("new"))
}
