package proxmox

import (
	"fmt"
	"testing"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

// buildAndLoseTrack builds web1, renames its VM, and returns a spec with other ids.
func (l *lab) buildAndLoseTrack() (machine.VM, machine.Spec) {
	spec := l.spec("web1")
	vm := l.build(spec)
	must(l.t, l.SetConfig(l.only("web1").ID, "name", "renamed"))
	l.RefreshStats()
	vm.Name = "renamed"
	spec.Proxmox.IDRange = machine.IDRange{First: 2000000, Last: 3000000}
	return vm, spec
}

func TestRenamedVMOutsideItsIDsIsNotClonedAgain(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		vm, spec := l.buildAndLoseTrack()
		equal(t, "after a change of vmid_range", vm, l.build(spec))
		spec.Proxmox.VMID = 777
		equal(t, "after a change of vmid", vm, l.build(spec))
		equal(t, "clones", 1, len(l.callsTo("/clone")))
	})
}

func TestAnotherSitesRenamedVMDoesNotBlockAClone(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	vm, spec := l.buildAndLoseTrack()
	_, err := l.client.Mark(t.Context(), vm, func(m *machine.Marker) { m.Owner = "site-b" })
	must(t, err)
	l.build(spec)
	equal(t, "clones", 2, len(l.callsTo("/clone")))
}

func TestFindByMarkerReadsEachVMOnce(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	vm, _ := l.buildAndLoseTrack()
	must(t, l.CopyVM(l.only("renamed").ID, 400, "copy"))
	for id := 100; id < 150; id++ {
		l.add(pvesim.VM{ID: id, Name: fmt.Sprint("other", id)})
	}
	l.add(pvesim.VM{ID: 401, Name: "unreachable", Node: "pve2"})
	l.SetOffline("pve2", true)

	client := l.connect()
	before := l.ConfigReads()
	var lookups []func() error
	for i := range 20 {
		lookups = append(lookups, func() error {
			found, err := client.FindByMarker(t.Context(), fmt.Sprint("new", i))
			equal(t, "VMs of a new machine", 0, len(found))
			return err
		})
	}
	together(t, lookups...)
	equal(t, "configurations read", 52, l.ConfigReads()-before)

	found, err := client.FindByMarker(t.Context(), "WEB1")
	must(t, err)
	equal(t, "found", []machine.VM{vm}, found)
	equal(t, "configurations read", 53, l.ConfigReads()-before)
}

func TestVMThatWasAdoptedAndRenamedIsReadAgain(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	l.add(pvesim.VM{ID: 400, Name: "web1", Unprotected: true})
	unmarked, err := l.client.Find(t.Context(), l.spec("web1"), owner)
	must(t, err)

	_, err = l.connect().Adopt(t.Context(), unmarked[0], machine.Marker{Owner: owner, Name: "web1"})
	must(t, err)
	must(t, l.SetConfig(400, "name", "renamed"))
	l.RefreshStats()
	sameProcess := &run{client: l.client, spec: l.spec("web1"), t: t}
	equal(t, "id", "400", sameProcess.finish().ID)
}

func TestAnUnreachableNodeStopsNoSearchByMarker(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	vm, _ := l.buildAndLoseTrack()
	l.add(pvesim.VM{ID: 401, Name: "other", Node: "pve2"})
	l.RefreshStats()
	l.Inject(pvesim.Fault{Kind: pvesim.NodeUnreachable, PathSuffix: "/401/config", Times: pvesim.Always})
	ctx, warnings := collectWarnings(t)
	found, err := l.connect().FindByMarker(ctx, "web1")
	must(t, err)
	equal(t, "VMs", []machine.VM{vm}, found)
	wantWarning(t, *warnings, "node pve2 cannot be reached")
}
