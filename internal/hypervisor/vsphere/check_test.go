package vsphere_test

import (
	"strings"
	"testing"

	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/vcsim"
	"example.com/muster/machine"
)

type refusedSpec struct {
	change func(*machine.Spec, *machine.VSphere)
	says   string
}

func (l *lab) checkRefuses(code machine.Code, tests []refusedSpec) {
	l.unchanged("Check", func() {
		for _, test := range tests {
			l.t.Run(test.says, func(t *testing.T) {
				r := l.run("web1")
				test.change(&r.spec, r.spec.VSphere)
				wantFailure(t, r.check(), code, test.says)
			})
		}
	})
}

// The first case is https://github.com/saltstack/salt/issues/61551.
func TestCheckRefusesUnknownObjects(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	must(t, l.AddFolder("", "Archive/Windows"))
	l.add(vcsim.VM{Name: "twice", Folder: "Servers"})
	l.add(vcsim.VM{Name: "twice", Folder: "Archive"})
	l.add(vcsim.VM{Name: "southern", Datacenter: vcsim.OtherDatacenter})
	l.checkRefuses(machine.PlacementInvalid, []refusedSpec{
		{func(_ *machine.Spec, v *machine.VSphere) { v.Folder = "Servers/Windos" }, `did you mean "Servers/Windows"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Folder = "Windows" }, `ambiguous: it may be "/North/vm/Archive/Windows" or "/North/vm/Servers/Windows"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Folder = "Serv*" }, `no VM folder "Serv*"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Folder = "host" }, `no VM folder "host"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Datacenter = "north" }, `did you mean "North"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Cluster = "Edge" }, `there is "/South/host/Edge"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.ResourcePool = "Test" }, `it could be "Production" or "Resources"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Host = "esx01" }, `did you mean "esx01.example.com"`},
		{func(_ *machine.Spec, v *machine.VSphere) {
			v.Datacenter = ""
			v.Host = "esx11.example.com"
		}, "does not serve"},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Datastore = "datastore" }, `"datastore1" or "datastore2"`},
		{func(_ *machine.Spec, v *machine.VSphere) {
			v.Template = "southern"
			v.TemplateDatacenter = "South"
		}, "Set `datastore`"},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Hardware.NICs[0].Network = "VLAN21 Servers" }, `did you mean "VLAN20 Servers"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Hardware.NICs[0].Switch = "standard" }, "`switch_type`"},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Linked = true }, "needs a snapshot"},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Customization.Stored = "Windows DCHP" }, `did you mean "Windows DHCP"`},
	})
	l.checkRefuses(machine.TemplateMissing, []refusedSpec{
		{func(_ *machine.Spec, v *machine.VSphere) { v.Template = "Template - Server 2025" }, `did you mean "Template - Server 2022"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Template = "Template*" }, `no template or VM "Template*"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Template = "Templates/" + template }, `no template or VM "Templates/`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Template = "twice" }, "ambiguous"},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Template = "southern" }, "`clonefrom_datacenter`"},
	})
}

func TestCheckRefusesHardware(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	l.add(vcsim.VM{Name: "snapped", Template: true, Snapshot: true})
	disk := func(d machine.VSphereDisk) func(*machine.Spec, *machine.VSphere) {
		return func(_ *machine.Spec, v *machine.VSphere) { v.Hardware.Disks = []machine.VSphereDisk{d} }
	}
	l.checkRefuses(machine.BadInput, []refusedSpec{
		{disk(machine.VSphereDisk{Label: "Hard disk 1", SizeKiB: 20 * gib}), "40 GB and cannot shrink to 20 GB"},
		{disk(machine.VSphereDisk{Label: "Hard Disk 1", SizeKiB: 50 * gib}), `did you mean "Hard disk 1"`},
		{disk(machine.VSphereDisk{Label: "Hard disk 2"}), "no size"},
		{disk(machine.VSphereDisk{Label: "Hard disk 2", SizeKiB: gib, Thin: true, EagerlyScrub: true}), "both thin and"},
		{disk(machine.VSphereDisk{Label: "Hard disk 2", SizeKiB: gib, Controller: "SCSI 1"}), `no controller "SCSI 1"`},
		{func(s *machine.Spec, v *machine.VSphere) {
			v.Template = "snapped"
			v.Linked = true
			disk(machine.VSphereDisk{Label: "Hard disk 1", SizeKiB: 50 * gib})(s, v)
		}, "linked clone cannot grow"},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Hardware.NICs[0].Label = "Network Adapter 1" }, `did you mean "Network adapter 1"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Hardware.IDE = []string{"IDE 2"} }, `no room for "IDE 2"`},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Hardware.CoresPerSocket = 4 }, "2 CPUs cannot be split"},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Hardware.MemoryMiB = 1001 }, "steps of 4 MB"},
		{func(_ *machine.Spec, v *machine.VSphere) { v.ExtraConfig = map[string]string{"Muster.Marker": ""} }, "holds Muster's marker"},
	})
}

// Bad names are https://github.com/saltstack/salt/issues/23213, and the join
// without an account https://github.com/vmware/terraform-provider-vsphere/issues/1350.
func TestCheckRefusesCustomizations(t *testing.T) {
	l := newLab(t, vcsim.Config{OldAPI: true})
	l.add(vcsim.VM{Name: "ubuntu", Template: true, GuestID: vcsim.Linux})
	l.AddSpec("no account", types.CustomizationSpec{Identity: &types.CustomizationSysprep{
		UserData:       types.CustomizationUserData{ComputerName: &types.CustomizationVirtualMachineName{}},
		Identification: types.CustomizationIdentification{JoinDomain: "example.com"},
	}})
	l.checkRefuses(machine.BadInput, []refusedSpec{
		{func(s *machine.Spec, _ *machine.VSphere) { s.Name = "sixteen-letters1" }, "Sysprep would cut it to 15"},
		{func(s *machine.Spec, _ *machine.VSphere) { s.Name = "a_b" }, "only letters, digits"},
		{func(s *machine.Spec, _ *machine.VSphere) { s.Name = "123" }, "only digits"},
		{func(s *machine.Spec, _ *machine.VSphere) { s.Name = "a." + strings.Repeat("b", 79) }, "vCenter takes 80"},
		{func(s *machine.Spec, _ *machine.VSphere) { s.Guest.TimeZone = "W Europe Standard Time" }, `did you mean "W. Europe Standard Time"`},
		{func(s *machine.Spec, _ *machine.VSphere) { s.Guest.TimeZone = "111" }, `no time zone "111"`},
		{func(s *machine.Spec, _ *machine.VSphere) { s.Guest.Join = &machine.DomainJoin{Domain: "example.com"} }, "a user and a password"},
		{func(s *machine.Spec, _ *machine.VSphere) { s.Guest.Join = join() }, "needs vCenter 8.0.2"},
		{func(s *machine.Spec, _ *machine.VSphere) {
			s.Private.RunOnce = []string{strings.Repeat("x", 261)}
		}, "Windows takes 260"},
		{func(s *machine.Spec, v *machine.VSphere) {
			v.Customization = &machine.VSphereCustomization{}
			s.Private.RunOnce = []string{"x"}
		}, "`win_password`"},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Template = "ubuntu" }, "the profile is for Windows"},
		{func(s *machine.Spec, _ *machine.VSphere) { s.Guest.Windows = nil }, "`win_installer`"},
		{func(s *machine.Spec, v *machine.VSphere) {
			s.Guest = machine.Guest{TimeZone: "GMT Standard Time"}
			v.Template = "ubuntu"
		}, "no tz name"},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Customization.Stored = vcsim.LinuxSpec }, "is for Linux"},
		{func(s *machine.Spec, v *machine.VSphere) {
			v.Customization.Stored = vcsim.WindowsSpec
			s.Guest.ComputerName = "db1"
		}, "`computer_name` expects db1"},
		{func(_ *machine.Spec, v *machine.VSphere) { v.Customization.Stored = "no account" }, "no account to join example.com"},
		{func(s *machine.Spec, v *machine.VSphere) {
			v.Customization.Stored = vcsim.WindowsSpec
			s.Guest.Join = join()
		}, "joins no domain"},
		{func(s *machine.Spec, v *machine.VSphere) {
			v.Customization.Stored = vcsim.WindowsSpec
			s.Name = "sixteen-letters1"
		}, "would fail"},
		{func(_ *machine.Spec, v *machine.VSphere) {
			v.Customization.Stored = vcsim.WindowsSpec
			v.Hardware.NICs[0].Label = "Network adapter 2"
		}, "for 1 network adapters, and the VM will have 2"},
	})
}

func TestCheckWarnsOfWhatIsIgnored(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1")
	warnings, err := r.client.Check(t.Context(), r.spec)
	must(t, err)
	equal(t, "warnings", nil, warnings)

	wanted := r.spec.VSphere
	wanted.Customization.Stored = vcsim.WindowsSpec
	wanted.Hardware.Version = 13
	wanted.Hardware.NICs[0].MAC = "00:50:56:00:00:01"
	warnings, err = r.client.Check(t.Context(), r.spec)
	must(t, err)
	says(t, strings.Join(warnings, "\n"), "`hardware_version` 13 is ignored", "`mac`", "addresses and time zone are ignored")
}

func TestCheckNamesMissingPrivileges(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1")
	l.Revoke("VirtualMachine.Config.CPUCount", "VirtualMachine.Inventory.Delete", "VirtualMachine.Provisioning.Clone")
	warnings, err := r.client.Check(t.Context(), r.spec)
	must(t, err)
	says(t, strings.Join(warnings, "\n"), "Inventory.Delete", "`starter destroy`")

	l.Revoke("Network.Assign", "Datastore.AllocateSpace")
	r.spec.VSphere.Hardware.CPUs = 4
	wantFailure(t, r.check(), machine.PermissionDenied,
		"Config.CPUCount on /North/vm/Servers/Windows", "Network.Assign on /North/network/VLAN20 Servers", "AllocateSpace on /North/datastore/datastore1")
	wantFailure(t, poll(r.clone), machine.PermissionDenied, "Datastore.AllocateSpace")
}

func TestPrivilegesOnTheVMMayComeFromItsPool(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1")
	l.RevokeOn("Folder", "VirtualMachine.Interact.PowerOn")
	l.RevokeOn("ResourcePool", "VirtualMachine.Provisioning.Customize")
	must(t, r.check())
	l.RevokeOn("Folder", "VirtualMachine.Inventory.CreateFromExisting")
	wantFailure(t, r.elsewhere().check(), machine.PermissionDenied, "CreateFromExisting on /North/vm/Servers/Windows")
}

func TestCheckKnowsWhatHotAddAndCDsTake(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1")
	l.Revoke("VirtualMachine.Config.CPUCount", "VirtualMachine.Config.Memory", "VirtualMachine.Interact.SetCDMedia")
	hardware := &r.spec.VSphere.Hardware
	hardware.CDs = []machine.VSphereCD{{Label: "CD/DVD drive 1", ISOPath: "[datastore1] iso/sql.iso"}}
	warnings, err := r.client.Check(t.Context(), r.spec)
	must(t, err)
	says(t, strings.Join(warnings, "\n"), "Interact.SetCDMedia")
	hardware.CPUHotAdd = new(true)
	hardware.MemoryHotAdd = new(true)
	wantFailure(t, r.check(), machine.PermissionDenied, "Config.CPUCount", "Config.Memory")
}
