package hypervisorcontract

import "example.com/muster/machine"

func unmanagedVM(l *lab) {
	l.must(l.AddUnmanaged("web1"))
	r := l.run("web1")
	l.checkUnchanged("a clone under an unmanaged VM's name", func() {
		equal(l, "found", map[string]bool{l.only("web1").ID: false}, l.find(r))
		l.checkRefused(machine.NameTaken, r.clone)
	})
	found, err := r.client.Find(r.ctx, r.spec, owner)
	l.must(err)
	r.vm = found[0]
	l.checkLeftAlone(r)
	equal(l, "running", true, l.only("web1").Running)
}

// checkLeftAlone checks that every changing method refuses r's VM.
func (l *lab) checkLeftAlone(r *run) {
	l.t.Helper()
	l.checkUnchanged("calls on a VM that is not ours", func() {
		for _, step := range r.changeSteps() {
			l.checkRefused(machine.NameTaken, step)
		}
	})
}

// manualCopy replaces a VM with a copy that has its marker.
func manualCopy(l *lab) {
	r := l.run("web1")
	l.do(r.clone)
	l.must(l.Copy(r.vm.ID, "spare"))
	again := l.inNewProcess(r)
	l.do(again.clone)
	equal(l, "VM beside its copy", r.vm.ID, again.vm.ID)

	l.must(l.Delete(r.vm.ID))
	l.must(l.Copy(l.only("spare").ID, "web1"))
	copied := l.only("web1").ID
	if own, found := l.find(r)[copied]; own || !found {
		l.t.Errorf("Find gives %v, want %s as not ours", l.find(r), copied)
	}
	l.checkUnchanged("calls for the original", func() {
		l.checkRefused(machine.NameTaken, l.inNewProcess(r).clone)
		l.checkRefused(machine.VMGone, r.powerOn)
		l.do(r.destroy)
	})
	found, err := r.client.Find(r.ctx, r.spec, owner)
	l.must(err)
	for _, r.vm = range found {
		l.checkLeftAlone(r)
	}
	equal(l, "VMs", 2, len(l.VMs()))
}

func replica(l *lab) {
	r := l.build("web1")
	copyID, err := l.Replicate(r.vm.ID, false)
	l.must(err)
	equal(l, "found", map[string]bool{r.vm.ID: true, copyID: false}, l.find(r))
	equal(l, "listed", r.vm.ID, l.list(owner)["web1"].ID)

	l.do(r.retire, r.destroy)
	equal(l, "found without the original", map[string]bool{copyID: false}, l.find(r))
	equal(l, "listed without the original", 0, len(l.list(owner)))
	left := l.runOn("web1")
	equal(l, "known as a replica", true, left.vm.IsReplica())
	l.checkLeftAlone(left)
	l.checkRefused(machine.NameTaken, left.clone)
	equal(l, "the VM that is left", copyID, l.only("web1").ID)
}

func restoredCopy(l *lab) {
	r := l.build("web1")
	copyID, err := l.Replicate(r.vm.ID, true)
	l.must(err)
	l.must(l.Delete(r.vm.ID))

	restored := l.runOn("web1")
	l.do(restored.adopt)
	equal(l, "found", map[string]bool{copyID: true}, l.find(restored))
	l.do(restored.retire, restored.destroy)
	equal(l, "VMs", 0, len(l.VMs()))
}

func relocated(l *lab) {
	l.must(l.AddLegacy("db1", ""))
	adopted := l.runOn("db1")
	l.do(adopted.adopt)
	for _, r := range []*run{l.build("web1"), adopted} {
		id, err := l.Relocate(r.vm.ID)
		l.must(err)
		equal(l, "found", map[string]bool{id: true}, l.find(r))
		r.vm = l.list(owner)[r.spec.Name]
		l.do(r.retire, r.destroy)
	}
	equal(l, "VMs", 0, len(l.VMs()))
}

func disowned(l *lab) {
	r := l.build("web1")
	l.must(l.SetMarker(r.vm.ID, ""))
	l.checkLeftAlone(r)
	l.checkBuilt(r)
	equal(l, "listed", 0, len(l.list(owner)))
}

func anotherOwner(l *lab) {
	theirs := l.run("web1")
	ours := l.inNewProcess(l.run("web1"))
	theirs.marker.Owner = "site-b"
	l.do(theirs.buildSteps()...)
	l.checkUnchanged("a clone under another owner's name", func() { l.checkRefused(machine.NameTaken, ours.clone) })

	// The caller needs their marker, to tell the user which owner it names.
	found, err := ours.client.Find(ours.ctx, ours.spec, owner)
	l.must(err)
	equal(l, "found", []machine.VM{l.read(theirs)}, found)
	ours.vm = theirs.vm
	ours.vm.Marker = &ours.marker
	l.checkLeftAlone(ours)
	l.checkBuilt(theirs)
}
