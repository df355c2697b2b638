package vcsim_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/vmware/govmomi/event"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/task"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/vcsim"
)

type (
	cloneSpec  = types.VirtualMachineCloneSpec
	configSpec = types.VirtualMachineConfigSpec
)

const instanceUUID = "5b1f0c0e-7a57-4d0e-9c55-0f6f0d7a1c11"

func (l *lab) eventKinds(filter types.EventFilterSpec) (kinds []string) {
	for _, e := range ok(event.NewManager(l.client).QueryEvents(l.ctx, filter)) {
		kinds = append([]string{kindOf(e)}, kinds...)
	}
	return kinds
}

func TestRunningCloneIsInvisibleButHoldsItsName(t *testing.T) {
	l := start(t, vcsim.Config{}, vcsim.VM{ExtraConfig: map[string]string{"inherited": "yes", "dropped": "soon"}})
	hold := l.HoldClone()
	first := ok(l.submit("sql01", cloneSpec{Config: &configSpec{
		InstanceUuid: instanceUUID, Annotation: "notes",
		ExtraConfig: []types.BaseOptionValue{&types.OptionValue{Key: "token", Value: "1"}, &types.OptionValue{Key: "dropped", Value: ""}},
	}}))
	<-hold.Reached()
	index := object.NewSearchIndex(l.client)
	if ok(index.FindByUuid(l.ctx, nil, instanceUUID, true, new(true))) != nil || ok(index.FindChild(l.ctx, l.folder, "sql01")) != nil {
		t.Error("a running clone can be found")
	}
	l.refused(l.wait(l.submit("SQL01", cloneSpec{})), &types.DuplicateName{})
	if recent := l.read(l.template).RecentTask; len(recent) != 2 || recent[0] != first.Reference() {
		t.Errorf("the template's recent tasks = %v", recent)
	}
	chain := types.EventFilterSpec{EventChainId: ok(l.taskInfo(first)).EventChainId}
	if e := ok(event.NewManager(l.client).QueryEvents(l.ctx, chain))[0]; e.(*types.VmBeingDeployedEvent).Vm.Name != "sql01" {
		t.Errorf("the event does not name the destination: %+v", e)
	}

	hold.Release()
	l.must(first.Wait(l.ctx))
	made := l.state("sql01")
	source := l.state(template)
	if found := ok(index.FindAllByUuid(l.ctx, nil, instanceUUID, true, new(true))); len(found) != 1 || found[0].Reference().Value != made.ID {
		t.Errorf("found %v, want %s", found, made.ID)
	}
	if diff := cmp.Diff(map[string]string{"inherited": "yes", "token": "1"}, made.ExtraConfig); diff != "" {
		t.Error(diff)
	}
	if made.Annotation != "notes" || made.Folder != vcsim.Folder || made.UUID == source.UUID || made.MACs[0] == source.MACs[0] {
		t.Errorf("clone = %+v", made)
	}
	if diff := cmp.Diff([]string{"TaskEvent", "VmBeingDeployedEvent", "VmDeployedEvent"}, l.eventKinds(chain)); diff != "" {
		t.Error(diff)
	}
	l.clone("sql02", cloneSpec{Config: &configSpec{InstanceUuid: instanceUUID}})
	if l.state("sql02").InstanceUUID == instanceUUID {
		t.Error("two VMs share an instance UUID")
	}
}

func TestExcessClonesQueue(t *testing.T) {
	l := start(t, vcsim.Config{CloneSlots: 1}, vcsim.VM{})
	hold := l.HoldClone()
	first := ok(l.submit("a", cloneSpec{}))
	second := ok(l.submit("b", cloneSpec{}))
	third := ok(l.submit("c", cloneSpec{}))
	firstState := ok(l.taskInfo(first)).State
	secondState := ok(l.taskInfo(second)).State
	if firstState != "running" || secondState != "queued" {
		t.Errorf("states = %s, %s", firstState, secondState)
	}
	l.must(third.Cancel(l.ctx))
	l.refused(third.Wait(l.ctx), &types.RequestCanceled{})
	hold.Release()
	l.must(second.Wait(l.ctx))
	if c := l.Counters(); c.PeakClones != 1 || c.PeakQueued != 2 || len(l.VMs()) != 3 {
		t.Errorf("counters = %+v, with %d VMs", c, len(l.VMs()))
	}
}

func TestExpiredTaskIsOnlyInTheHistory(t *testing.T) {
	l := start(t, vcsim.Config{}, vcsim.VM{})
	l.FailTask("CloneVM_Task", "the datastore is full")
	failed := ok(l.submit("a", cloneSpec{}))
	l.refused(failed.Wait(l.ctx), &types.SystemError{})
	l.ExpireTasks()
	_, err := l.taskInfo(failed)
	l.refused(err, &types.ManagedObjectNotFound{})
	history := ok(task.NewManager(l.client).CreateCollectorForTasks(l.ctx, types.TaskFilterSpec{}))
	for _, old := range [][]types.TaskInfo{ok(history.LatestPage(l.ctx)), ok(history.ReadNextTasks(l.ctx, 10))} {
		if len(old) != 1 || old[0].Error.LocalizedMessage != "the datastore is full" {
			t.Errorf("history = %+v", old)
		}
	}
	l.ExpireSessions()
	open := l.Counters().OpenCollectors
	vms := len(l.VMs())
	if open != 0 || vms != 1 {
		t.Errorf("%d collectors and %d VMs are left", open, vms)
	}
}

func TestPlacementIsChecked(t *testing.T) {
	l := start(t, vcsim.Config{}, vcsim.VM{})
	l.refused(l.wait(l.template.Clone(l.ctx, l.folder, "a", cloneSpec{})), &types.InvalidArgument{})
	pod := ok(l.finder.DatastoreCluster(l.ctx, vcsim.DatastoreCluster)).Reference()
	for _, location := range []types.VirtualMachineRelocateSpec{
		{Datastore: &pod},
		{Datastore: new(ok(l.finder.Datastore(l.ctx, "/South/datastore/south1")).Reference())},
		{Host: new(ok(l.finder.HostSystem(l.ctx, "/South/host/Edge/esx11.example.com")).Reference())},
		{DiskMoveType: "createNewChildDiskBacking"},
	} {
		l.refused(l.wait(l.submit("a", cloneSpec{Location: location})), &types.InvalidArgument{})
	}

	drs := object.NewStorageResourceManager(l.client)
	offer := ok(drs.RecommendDatastores(l.ctx, types.StoragePlacementSpec{
		Type: "clone", Vm: new(l.template.Reference()), Folder: new(l.folder.Reference()), CloneName: "a",
		CloneSpec:        &cloneSpec{Location: types.VirtualMachineRelocateSpec{Pool: &l.pool}},
		PodSelectionSpec: types.StorageDrsPodSelectionSpec{StoragePod: &pod},
	}))
	l.must(l.wait(drs.ApplyStorageDrsRecommendation(l.ctx, []string{offer.Recommendations[0].Key})))
	if made := l.state("a"); made.Datastore != "gold2" || made.ResourcePool != vcsim.ResourcePool {
		t.Errorf("placed on %s in %s", made.Datastore, made.ResourcePool)
	}
}

func (l *lab) resize(vm *object.VirtualMachine, gib int64) error {
	disk := ok(vm.Device(l.ctx)).SelectByType((*types.VirtualDisk)(nil))[0].(*types.VirtualDisk)
	disk.CapacityInKB = gib << 20
	change := &types.VirtualDeviceConfigSpec{Operation: "edit", Device: disk}
	return l.wait(vm.Reconfigure(l.ctx, configSpec{NumCPUs: int32(gib), DeviceChange: []types.BaseVirtualDeviceConfigSpec{change}}))
}

func TestHardwareChanges(t *testing.T) {
	l := start(t, vcsim.Config{}, vcsim.VM{Snapshot: true})
	linked := l.clone("linked", cloneSpec{
		Snapshot: l.read(l.template).Snapshot.CurrentSnapshot, Location: types.VirtualMachineRelocateSpec{DiskMoveType: "createNewChildDiskBacking"},
	})
	l.refused(l.resize(linked, 50), &types.InvalidDeviceSpec{})
	vm := l.clone("full", cloneSpec{})
	stale := l.read(vm).Config.ChangeVersion
	l.must(l.resize(vm, 50))
	l.refused(l.resize(vm, 45), &types.InvalidDeviceSpec{})
	l.refused(l.wait(vm.Reconfigure(l.ctx, configSpec{ChangeVersion: stale, Annotation: "late"})), &types.ConcurrentAccess{})
	l.must(l.wait(vm.UpgradeVM(l.ctx, "vmx-19")))
	l.refused(l.wait(vm.UpgradeVM(l.ctx, "vmx-19")), &types.AlreadyUpgraded{})

	devices := ok(vm.Device(l.ctx))
	disk := devices.CreateDisk(ok(devices.FindDiskController("scsi")), types.ManagedObjectReference{}, "")
	disk.CapacityInKB = 1 << 20
	l.must(vm.AddDevice(l.ctx, disk))
	backing := ok(ok(l.finder.Network(l.ctx, vcsim.PortGroup)).EthernetCardBackingInfo(l.ctx))
	l.must(vm.AddDevice(l.ctx, ok(devices.CreateEthernetCard("vmxnet3", backing))))
	made := l.state("full")
	var labels []string
	for _, device := range made.Devices {
		labels = append(labels, device.GetVirtualDevice().DeviceInfo.GetDescription().Label)
	}
	want := []string{"IDE 0", "IDE 1", "SCSI controller 0", "CD/DVD drive 1", "Hard disk 1", "Network adapter 1", "Hard disk 2", "Network adapter 2"}
	if diff := cmp.Diff(want, labels) + cmp.Diff([]string{vcsim.Network, vcsim.PortGroup}, made.Networks); diff != "" {
		t.Error(diff)
	}
	if made.CPUs != 50 || made.HardwareVersion != 19 {
		t.Errorf("%d CPUs at version %d: a refused spec must change nothing", made.CPUs, made.HardwareVersion)
	}
	if size := l.state(template).Devices.FindByKey(2000).(*types.VirtualDisk).CapacityInKB; size != 40<<20 {
		t.Errorf("the template's disk became %d KiB", size)
	}
}
