package proxmox

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

func TestIDSequenceNeverChanges(t *testing.T) {
	spec := machine.Spec{Name: "Web1", Proxmox: &machine.Proxmox{IDRange: machine.IDRange{First: 1000, Last: 999999}}}
	ids, err := candidates(spec, owner)
	must(t, err)
	equal(t, "ids", []int{86654, 257026, 682580}, ids[:3])
}

func TestCloneIsMarkedAndMadeOnce(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		spec.Proxmox.Storage = "ceph"
		spec.Proxmox.Format = "qcow2"
		spec.Proxmox.Snapshot = "base"
		vm := l.build(spec)
		truth := l.only("web1")
		equal(t, "id", l.ids(spec)[0], truth.ID)
		equal(t, "pool", l.pool, truth.Pool)
		equal(t, "storage", "ceph", parseDrive(truth.Config["scsi0"]).storage())
		equal(t, "recorded UUID", truth.Config["smbios1"], "uuid="+vm.Marker.UUID)
		equal(t, "notes", "Built in March", withoutMarkers(truth.Config["description"]))
		if !vm.OwnedBy(owner, "web1") || !vm.CloudInit || vm.Running || truth.Locked {
			t.Errorf("got %+v from %+v", vm, truth)
		}
		calls := len(l.Calls())
		// A repeat must give the clone, never the template.
		equal(t, "repeat", vm, l.build(spec))
		equal(t, "changing calls", calls, len(l.Calls()))
	})
}

func TestLinkedCloneIsAskedForExplicitly(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		spec.Proxmox.Full = new(false)
		l.build(spec)
		equal(t, "full", "0", l.callsTo("/clone")[0].Params["full"])
	})
}

func TestParallelClonesNeitherShareNorStealAnID(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		var runs []*run
		var steps []func() error
		for i := range 6 {
			r := l.run(l.spec(fmt.Sprint("web", i)))
			r.spec.Proxmox.IDRange = machine.IDRange{First: 200, Last: 205}
			runs = append(runs, r)
			steps = append(steps, r.step)
		}
		together(t, steps...)
		for _, r := range runs {
			equal(t, r.spec.Name, strconv.Itoa(l.only(r.spec.Name).ID), r.vm.ID)
		}
		late := l.run(l.spec("late"))
		late.spec.Proxmox.IDRange = runs[0].spec.Proxmox.IDRange
		wantFailure(t, poll(late.step), machine.IDTaken, "vmid_range")
	})
}

func TestLoserOfAnIDRaceTakesTheNextID(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		loser := l.run(l.spec("web1"))
		winner := l.run(l.spec("web2"))
		ids := l.ids(loser.spec)
		winner.spec.Proxmox.VMID = ids[0]
		late := l.holdAt(pvesim.Accepted, loser)
		first := l.holdAt(pvesim.Stub, winner)
		late.Release()
		must(t, poll(func() error {
			err := loser.step()
			if loser.progress.Task != "" {
				return err
			}
			return nil
		}))
		wantWait(t, loser.step())
		equal(t, "clones while the id is locked", 2, len(l.callsTo("/clone")))
		first.Release()
		equal(t, "ids", []string{strconv.Itoa(ids[0]), strconv.Itoa(ids[1])}, []string{winner.finish().ID, loser.finish().ID})
		equal(t, "failures counted", 0, loser.progress.FailedTasks)
	})
}

func TestSecondRunJoinsACloneAtAnyStage(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		for _, stage := range []pvesim.Stage{pvesim.Stub, pvesim.Named, pvesim.Unlocked, pvesim.Moved} {
			spec := l.spec("web-" + string(stage))
			spec.Proxmox.Pool = "desktops"
			before := len(l.callsTo("/clone"))
			first := l.run(spec)
			second := l.run(spec)
			hold := l.holdAt(stage, first)
			wantWait(t, second.step())
			_, err := l.client.Find(t.Context(), spec, owner)
			wantWait(t, err)
			hold.Release()
			equal(t, "VM", second.finish(), first.finish())
			equal(t, "pool", "desktops", l.only(spec.Name).Pool)
			equal(t, "clones", before+1, len(l.callsTo("/clone")))
		}
	})
}

func TestRunsStartedTogetherEndWithOneVM(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		a := l.run(l.spec("web1"))
		b := l.run(l.spec("web1"))
		c := l.run(l.spec("web1"))
		together(t, a.step, b.step, c.step)
		id := strconv.Itoa(l.only("web1").ID)
		equal(t, "ids", []string{id, id, id}, []string{a.vm.ID, b.vm.ID, c.vm.ID})
	})
}

func TestEarlierIDFreedMidCloneIsNotTaken(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		ids := l.ids(spec)
		l.add(pvesim.VM{ID: ids[0], Name: "other"})
		hold := l.holdAt(pvesim.Stub, l.run(spec))
		must(t, l.DeleteVM(ids[0]))
		forgetful := l.run(spec)
		wantWait(t, forgetful.step())
		hold.Release()
		equal(t, "id", strconv.Itoa(ids[1]), forgetful.finish().ID)
		equal(t, "clones", 1, len(l.callsTo("/clone")))
	})
}

// Before its stub is written a clone leaves no trace, so two can come about.
func TestSurplusCloneIsRemoved(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		must(t, l.SetConfig(templateID, "protection", "1"))
		for _, secondFinishesFirst := range []bool{true, false} {
			spec := l.spec(fmt.Sprint("web-", secondFinishesFirst))
			ids := l.ids(spec)
			l.add(pvesim.VM{ID: ids[0], Name: "other"})
			first := l.run(spec)
			second := l.run(spec)
			hold := l.holdAt(pvesim.Accepted, first)
			must(t, l.DeleteVM(ids[0]))
			if secondFinishesFirst {
				second.finish()
			} else {
				l.holdAt(pvesim.Named, second).Release()
			}
			hold.Release()
			together(t, first.step, second.step)
			must(t, poll(func() error {
				if n := len(l.named(spec.Name)); n > 1 {
					return fmt.Errorf("%d VMs", n)
				}
				return nil
			}))
			equal(t, "VM", first.vm, second.vm)
			equal(t, "id", strconv.Itoa(l.only(spec.Name).ID), first.vm.ID)
		}
	})
}

func TestCloneSurvivesFaults(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		for i, fault := range []pvesim.Fault{
			{Kind: pvesim.DropReply, PathSuffix: "/clone"},
			{Kind: pvesim.ForwardTimeout, PathSuffix: "/clone"},
			{Kind: pvesim.NodeUnreachable, PathSuffix: "/clone"},
			{Kind: pvesim.NodeUnreachable, PathSuffix: "/status", Times: 3},
			{Kind: pvesim.DropReply, Method: http.MethodPut},
			{Kind: pvesim.StorageLockTimeout, Times: 2 * maxFailedTasks},
			{Kind: pvesim.TaskFails, Stage: pvesim.Unlocked},
			{Kind: pvesim.TaskKilled, Stage: pvesim.Accepted},
		} {
			l.Inject(fault)
			spec := l.spec(fmt.Sprint("web", i))
			vm := l.build(spec)
			equal(t, string(fault.Kind), strconv.Itoa(l.ids(spec)[0]), vm.ID)
			equal(t, "VMs", i+2, len(l.VMs()))
		}
	})
}

func TestWarningsAreSuccess(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		l.Inject(pvesim.Fault{Kind: pvesim.TaskWarns})
		r := l.run(l.spec("web1"))
		r.finish()
		equal(t, "clones and failures", []int{1, 0}, []int{len(l.callsTo("/clone")), r.progress.FailedTasks})
	})
}

func TestRepeatedFailureQuotesTheLog(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		l.Inject(pvesim.Fault{Kind: pvesim.TaskFails, Times: 100})
		wantFailure(t, poll(l.run(l.spec("web1")).step), machine.CloneFailed, "No space left on device")
		equal(t, "clones", maxFailedTasks, len(l.callsTo("/clone")))
	})
}

func TestKilledCloneIsReportedAndNotSkipped(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		l.Inject(pvesim.Fault{Kind: pvesim.TaskKilled})
		spec := l.spec("web1")
		spec.Policy.StaleLock = 20 * time.Millisecond
		wantFailure(t, poll(l.run(spec).step), machine.VMLocked, fmt.Sprint("qm unlock ", l.ids(spec)[0]))
		equal(t, "clones", 1, len(l.callsTo("/clone")))
		if l.pool == "" {
			wantFailure(t, poll(func() error {
				_, err := l.client.Find(t.Context(), spec, owner)
				return err
			}), machine.VMLocked)
		}
	})
}

func TestSlowCloneShowsProgressAndIsNoStaleLock(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		spec.Policy.StaleLock = 0
		first := l.run(spec)
		second := l.run(spec)
		hold := l.holdAt(pvesim.Named, first)
		if wait := wantWait(t, first.step()); !strings.HasSuffix(wait.For, "(90%)") {
			t.Errorf("waiting for %q", wait.For)
		}
		for range 3 {
			wantWait(t, second.step())
		}
		hold.Release()
		first.finish()
	})
}

func TestCloneKilledBeforeItsPoolIsAddedToIt(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		l.Inject(pvesim.Fault{Kind: pvesim.TaskKilled, Stage: pvesim.Moved})
		spec := l.spec("web1")
		spec.Proxmox.Pool = "servers"
		l.build(spec)
		equal(t, "pool", "servers", l.only("web1").Pool)
	})
}

func TestCloneKilledBeforeItsNestedPoolIsAddedToIt(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8, Pools: []string{"servers/web"}})
	l.Inject(pvesim.Fault{Kind: pvesim.TaskKilled, Stage: pvesim.Moved})
	spec := l.spec("web1")
	spec.Proxmox.Pool = "servers/web"
	l.build(spec)
	equal(t, "pool", "servers/web", l.only("web1").Pool)
}

func TestInvisibleCloneIsNotRepeated(t *testing.T) {
	t.Parallel()
	grants := pvesim.PoolScoped(8, "desktops", templateID)
	grants["/vms"] = []string{"VM.Allocate"}
	l := newLab(t, pvesim.Config{Version: 8, Users: []pvesim.User{{Name: "blind@pve", Password: password, Grants: grants}}})
	l.endpoint.Login.Username = "blind@pve"
	wantFailure(t, poll(l.run(l.spec("web1")).step), machine.PermissionDenied, "VM.Audit")
	equal(t, "clones", 1, len(l.callsTo("/clone")))
}

func TestCloneToAnotherNode(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		l.add(pvesim.VM{ID: 911, Name: "shared", Template: true, Config: map[string]string{"scsi0": "ceph:base-911-disk-0,size=8G"}})
		for i, test := range []struct {
			template             int
			storage, wantStorage string
			migrates             bool
		}{{911, "", "ceph", false}, {911, "local", "local", true}, {templateID, "", "local", true}, {templateID, "fast", "fast", true}} {
			spec := l.spec(fmt.Sprint("web", i))
			spec.Proxmox.TemplateID = test.template
			spec.Proxmox.Node = "pve2"
			spec.Proxmox.Storage = test.storage
			before := len(l.callsTo("/migrate"))
			// Every poll is by a run that remembers nothing.
			must(t, poll(func() error { return (&run{client: l.client, spec: spec, t: t}).step() }))
			truth := l.only(spec.Name)
			equal(t, "place", []string{"pve2", test.wantStorage}, []string{truth.Node, parseDrive(truth.Config["scsi0"]).storage()})
			equal(t, "migrated", test.migrates, len(l.callsTo("/migrate")) > before)
		}
		l.Inject(pvesim.Fault{Kind: pvesim.TaskFails, Task: "qmigrate", Times: 100})
		stuck := l.run(l.spec("stuck"))
		stuck.spec.Proxmox.Node = "pve2"
		wantFailure(t, poll(stuck.step), machine.CloneFailed, "qmigrate")
		l.only("stuck")
	})
}

func TestUnmanagedVMsAreLeftAlone(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		l.add(pvesim.VM{ID: 300, Name: "WEB1", Node: "pve2", Pool: l.pool})
		l.add(pvesim.VM{ID: 301, Name: "other"})
		wantFailure(t, l.run(l.spec("web1")).step(), machine.NameTaken, "300")
		fixed := l.run(l.spec("web2"))
		fixed.spec.Proxmox.VMID = 301
		wantFailure(t, fixed.step(), machine.IDTaken, "vmid")
		equal(t, "changing calls", 0, len(l.Calls()))
	})
}

func TestFind(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		for id := 100; id < 150; id++ {
			l.add(pvesim.VM{ID: id, Name: fmt.Sprint("other", id)})
		}
		spec := l.spec("web1")
		find := func() (owned map[string]bool) {
			found, err := l.client.Find(t.Context(), spec, owner)
			must(t, err)
			owned = map[string]bool{}
			for _, vm := range found {
				owned[vm.ID] = vm.OwnedBy(owner, "web1")
			}
			return owned
		}
		equal(t, "at first", map[string]bool{}, find())
		equal(t, "configurations read", 0, l.ConfigReads())

		vm := l.build(spec)
		id := l.ids(spec)[0]
		equal(t, "while nameless", map[string]bool{vm.ID: true}, find())
		must(t, l.CopyVM(id, 400, "Web1"))
		must(t, l.SetConfig(id, "name", "renamed"))
		l.RefreshStats()
		equal(t, "renamed and copied", map[string]bool{vm.ID: true, "400": false}, find())

		l.SetOffline("pve1", true)
		if found, err := l.client.Find(t.Context(), spec, owner); err == nil || machine.CodeOf(err) != "" {
			t.Errorf("with the node down got %v, %v; want an error to retry", found, err)
		}
	})
}
