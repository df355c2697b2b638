package proxmox

import (
	"strconv"
	"testing"
	"time"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

func TestSuccessorGetsAnotherID(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		ids := l.ids(spec)
		must(t, l.destroy(l.build(spec), spec))

		a := l.run(spec)
		b := l.run(spec)
		together(t, a.step, b.step)
		equal(t, "id", ids[1], l.only("web1").ID)
		equal(t, "the runs' VMs", a.vm.ID, b.vm.ID)

		// A deletion by hand is not in the account's history, but the start is.
		l.powerOn(a.vm)
		must(t, l.DeleteVM(ids[1]))
		hold := l.holdAt(pvesim.Stub, l.run(spec))
		clones := len(l.callsTo("/clone"))

		// A run that has neither the first one's progress nor its history finds the clone.
		l.ForgetTasks()
		forgetful := l.run(spec)
		wantWait(t, forgetful.step())
		hold.Release()
		equal(t, "id", strconv.Itoa(ids[2]), forgetful.finish().ID)
		equal(t, "clones", clones, len(l.callsTo("/clone")))
	})
}

func TestSuccessorOnAnotherNodeGetsAnotherID(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	spec := l.spec("web1")
	spec.Proxmox.Node = "pve2"
	first := l.build(spec)
	l.ForgetTasks() // the migration, on the template's node
	must(t, l.destroy(first, spec))
	equal(t, "id", strconv.Itoa(l.ids(spec)[1]), l.build(spec).ID)
}

func TestUsedIDIsTakenLastAndAfterAWait(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	spec := l.spec("web1")
	spec.Proxmox.IDRange = machine.IDRange{First: 200, Last: 201}
	for range 2 {
		must(t, l.destroy(l.build(spec), spec))
	}
	next := l.run(spec)
	equal(t, "expiry", machine.IDTaken, wantWait(t, next.step()).Expiry.Code)
	equal(t, "clones", 2, len(l.callsTo("/clone")))

	next.spec.Policy.BootSettle = 50 * time.Millisecond
	equal(t, "id", strconv.Itoa(l.ids(spec)[0]), next.finish().ID)
}
