package vsphere_test

import (
	"net/netip"
	"testing"

	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/vcsim"
	"example.com/muster/machine"
)

func diskSizes(vm vcsim.State) (sizes []int64) {
	for _, disk := range vm.Devices.SelectByType(&types.VirtualDisk{}) {
		sizes = append(sizes, disk.(*types.VirtualDisk).CapacityInKB)
	}
	return sizes
}

func TestPlacement(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	l.add(vcsim.VM{Name: "W* 50%/a [x]", Folder: "Templates", Template: true, Snapshot: true})
	l.add(vcsim.VM{Name: "Wide", Folder: "Templates", Template: true})
	must(t, l.AddFolder("", "Archive/Servers/Windows"))
	type where struct {
		Source, Datacenter, Folder, Pool, Datastore string
		Linked                                      bool
	}
	for name, test := range map[string]struct {
		wanted machine.VSphere
		want   where
	}{
		"defaults":   {machine.VSphere{Template: "Wide"}, where{"Wide", "North", "Templates", "Resources", "datastore1", false}},
		"datacenter": {machine.VSphere{Template: "Wide", Datacenter: "North", Datastore: "datastore2"}, where{"Wide", "North", "", "Resources", "datastore2", false}},
		"pool":       {machine.VSphere{Template: "Wide", Cluster: "General", ResourcePool: "Production", Folder: "Servers/Windows"}, where{"Wide", "North", "Servers/Windows", "Production", "datastore1", false}},
		"pod":        {machine.VSphere{Template: "Wide", Datastore: "Gold", Folder: "Linux"}, where{"Wide", "North", "Servers/Linux", "Resources", "gold2", false}},
		"paths":      {machine.VSphere{Template: "/North/vm/Templates/Wide", Folder: "/North/vm/Archive/Servers"}, where{"Wide", "North", "Archive/Servers", "Resources", "datastore1", false}},
		"linked":     {machine.VSphere{Template: "W* 50%/a [x]", Linked: true}, where{"W* 50%25%2fa [x]", "North", "Templates", "Resources", "datastore1", true}},
		"south": {
			machine.VSphere{Template: "Wide", TemplateDatacenter: "North", Datacenter: "South", Cluster: "Edge", Folder: "Templates", Datastore: "south1"},
			where{"Wide", "South", "Templates", "Resources", "south1", false},
		},
	} {
		r := l.run(name)
		r.spec.VSphere = &test.wanted
		l.do(r.check, r.clone)
		vm := r.truth()
		equal(t, name, test.want, where{vm.Source, vm.Datacenter, vm.Folder, vm.ResourcePool, vm.Datastore, vm.Linked})
	}
	r := l.run("hosted")
	r.spec.VSphere.Cluster = ""
	r.spec.VSphere.Host = vcsim.OtherHost
	l.do(r.check, r.clone)
	equal(t, "host", vcsim.OtherHost, r.truth().Host)
}

func TestHardware(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1")
	wanted := r.spec.VSphere
	wanted.Annotation = "Größe <&>\nline two"
	wanted.ExtraConfig = map[string]string{"guestinfo.role": "sql"}
	wanted.Hardware = machine.VSphereHardware{
		CPUs: 8, CoresPerSocket: 4, MemoryMiB: 16384, Version: 19, CPUHotAdd: new(true), MemoryHotAdd: new(true), NestedHV: new(true), VPMC: new(false),
		SCSI: []machine.VSphereSCSI{{Label: "SCSI controller 3", Type: "paravirtual", BusSharing: "physical"}},
		IDE:  []string{"IDE 0"},
		// vCenter calls the first new disk "Hard disk 2", and the next "Hard disk 3".
		Disks: []machine.VSphereDisk{
			{Label: "Hard disk 1", SizeKiB: 60 * gib},
			{Label: "Hard disk 3", SizeKiB: 200 * gib, Thin: true},
			{Label: "Hard disk 5", SizeKiB: 10 * gib, Controller: "SCSI controller 3", Datastore: "Gold", Mode: "independent_persistent"},
		},
		CDs: []machine.VSphereCD{{Label: "CD/DVD drive 1", ISOPath: "[datastore1] iso/sql.iso"}, {Label: "Spare drive", Mode: "atapi", Controller: "IDE 1"}},
		NICs: []machine.VSphereNIC{
			{Label: firstNIC, Network: vcsim.PortGroup, Adapter: "e1000e"},
			{Label: "Network adapter 4", Network: vcsim.Network, Switch: "standard", MAC: "00:50:56:00:00:04"},
		},
	}
	l.do(r.check, r.clone)
	// Each poll is by a new process, and loses the reply to its one change.
	l.do(func() error {
		l.DropReply("ReconfigVM_Task")
		return r.elsewhere().configure()
	})
	l.unchanged("a repeat", func() { l.do(r.configure) })

	vm := r.truth()
	equal(t, "numbers", []int{8, 4, 16384, 19}, []int{vm.CPUs, vm.CoresPerSocket, vm.MemoryMiB, vm.HardwareVersion})
	equal(t, "switches", []bool{true, false, true, true, false}, []bool{vm.CPUHotAdd, vm.CPUHotRemove, vm.MemoryHotAdd, vm.NestedHV, vm.VPMC})
	equal(t, "texts", []string{wanted.Annotation, "sql"}, []string{vm.Annotation, vm.ExtraConfig["guestinfo.role"]})
	equal(t, "disks", []int64{60 * gib, 200 * gib, 10 * gib}, diskSizes(vm))
	last := vm.Devices.SelectByType(&types.VirtualDisk{})[2].(*types.VirtualDisk)
	backing := last.Backing.(*types.VirtualDiskFlatVer2BackingInfo)
	says(t, backing.FileName+backing.DiskMode, "[gold2]", "independent_persistent")
	equal(t, "sharing", types.VirtualSCSISharingPhysicalSharing, vm.Devices.FindByKey(last.ControllerKey).(*types.ParaVirtualSCSIController).SharedBus)
	drives := vm.Devices.SelectByType(&types.VirtualCdrom{})
	equal(t, "drives", 2, len(drives))
	equal(t, "ISO", "[datastore1] iso/sql.iso", drives[0].GetVirtualDevice().Backing.(*types.VirtualCdromIsoBackingInfo).FileName)
	equal(t, "networks", []string{vcsim.PortGroup, vcsim.Network}, vm.Networks)
	equal(t, "second MAC", "00:50:56:00:00:04", vm.MACs[1])
	equal(t, "e1000e adapters", 1, len(vm.Devices.SelectByType(&types.VirtualE1000e{})))
	equal(t, "customizations", 1, vm.Customizations)
}

// https://github.com/saltstack/salt/issues/32946
func TestDisconnectedNIC(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	l.add(vcsim.VM{Name: "unplugged", Template: true, NICs: []vcsim.NIC{{Disconnected: true}}})
	named := l.run("web1")
	unnamed := l.run("web2")
	skipped := l.run("web3")
	named.spec.VSphere.Template = "unplugged"
	unnamed.spec.VSphere = &machine.VSphere{Template: "unplugged"}
	skipped.spec.VSphere = unnamed.spec.VSphere
	equal(t, "connected", []bool{true}, named.build().truth().Connected)
	equal(t, "connected", []bool{true}, unnamed.build().truth().Connected)

	l.do(skipped.clone, skipped.powerOn)
	_, err := skipped.address()
	wantWait(t, err, `"Network adapter 1" is not connected`)
}

func TestChosenNICComesFirst(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1")
	hardware := &r.spec.VSphere.Hardware
	hardware.NICs[0].Label = "Network adapter 2"
	r.build()
	vm, err := r.connect().Read(t.Context(), r.vm)
	must(t, err)
	macs := r.truth().MACs
	equal(t, "MACs", []string{macs[1], macs[0]}, vm.Identity.MACs)
	address, err := r.address()
	must(t, err)
	equal(t, "address", static, address)
}

func TestAddressByDHCP(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1")
	r.spec.VSphere = &machine.VSphere{Template: template}
	l.do(r.clone, r.configure)
	_, err := r.address()
	wantWait(t, err, "powered off")

	l.do(r.powerOn, r.customized)
	leased := r.truth().Report.Interfaces[0].Addresses[1].Addr()
	address, err := r.address()
	must(t, err)
	equal(t, "address", leased.String(), address)

	r.spec.Guest.IgnoreNetworks = []netip.Prefix{netip.PrefixFrom(leased, 16)}
	_, err = r.address()
	wantWait(t, err, "no usable address", leased.String())
	r.spec.Guest.PreferIPv6 = true
	_, err = r.address()
	wantWait(t, err, "no usable address", "fe80::")
}
