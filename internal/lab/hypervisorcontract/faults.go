package hypervisorcontract

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"example.com/muster/internal/attempt"
	"example.com/muster/machine"
)

// lostReplies takes a machine through its life once for each changing request
// in it, and loses that one's reply.
func lostReplies(l *lab) {
	for nth := 1; ; nth++ {
		struck := l.wire.strike(Change, nth)
		r := l.run(fmt.Sprint("web", nth))
		l.do(r.building()...)
		l.checkBuilt(r)
		equal(l, "key in the marker", "key", l.read(r).Marker.Key)
		l.do(r.retire, r.destroy)
		equal(l, "VMs", 0, len(l.VMs()))
		if !struck() {
			l.checkCovered(nth)
			return
		}
	}
}

// checkCovered guards against a harness that takes changes for lookups: a life
// has at least a clone, settings, a start, a marker, a stop and a deletion.
func (l *lab) checkCovered(rounds int) {
	l.t.Helper()
	if rounds <= 6 {
		l.t.Errorf("only %d changing requests were seen", rounds-1)
	}
}

// failedLookups fails each lookup of each method in turn. The method may get by
// without the answer or ask to be called again, but not conclude anything.
func failedLookups(l *lab) {
	r := l.build("web1")
	l.must(l.AddStranger("db1"))
	foundOne := func(vms []machine.VM, err error) (bool, error) { return len(vms) == 1, err }
	for name, call := range map[string]func(*run) (right bool, err error){
		"Find":               func(r *run) (bool, error) { return foundOne(r.client.Find(r.ctx, r.spec, owner)) },
		"Find of a stranger": func(r *run) (bool, error) { return foundOne(r.client.Find(r.ctx, l.Spec("db1"), owner)) },
		"List":               func(r *run) (bool, error) { return foundOne(r.client.List(r.ctx, l.provider())) },
		"Nodes": func(r *run) (bool, error) {
			nodes, err := r.client.Nodes(r.ctx, l.provider(), false)
			return len(nodes) == 3, err
		},
		"Clone": func(again *run) (bool, error) {
			err := again.clone()
			return again.vm.ID == r.vm.ID, err
		},
		"Read": func(r *run) (bool, error) {
			vm, err := r.client.Read(r.ctx, r.vm)
			return vm.Running && vm.OwnedBy(owner, "web1"), err
		},
		// These two are stopped short of their first change, so nil is always wrong.
		"Retire":  func(r *run) (bool, error) { return false, r.superseded(0).retire() },
		"Destroy": func(r *run) (bool, error) { return false, r.superseded(0).destroy() },
	} {
		l.unchanged(name, func() {
			for nth := 1; ; nth++ {
				fresh := l.elsewhere(r)
				struck := l.wire.strike(Lookup, nth)
				if right, err := call(fresh); err == nil && !right || machine.CodeOf(err) != "" {
					l.t.Errorf("with lookup %d failing, %s gave a wrong or final answer (%v)", nth, name, err)
				}
				if !struck() {
					equal(l, name+" makes lookups", true, nth > 1)
					return
				}
			}
		})
	}
	l.checkBuilt(r)
}

var errSuperseded = errors.New("the attempt was superseded")

// monitor passes a number of checks, and fails all later ones.
type monitor struct{ left atomic.Int64 }

func (m *monitor) Report(string) {}

func (m *monitor) Check(context.Context) error {
	if m.left.Add(-1) < 0 {
		return errSuperseded
	}
	return nil
}

func (r *run) superseded(afterChecks int) *run {
	m := &monitor{}
	m.left.Store(int64(afterChecks))
	r.ctx = attempt.With(r.ctx, m)
	return r
}

// supersededAttempts stops a life at each check in turn. Every change needs a
// check of its own, and another worker must be able to finish from there.
func supersededAttempts(l *lab) {
	for checks := 0; ; checks++ {
		name := fmt.Sprint("web", checks)
		frozen := l.run(name).superseded(checks)
		before := l.wire.count(Change)
		building := poll(frozen.building()...)
		err := building
		if err == nil {
			err = poll(frozen.retire, frozen.destroy)
		}
		if changes := l.wire.count(Change) - before; changes > checks {
			l.t.Fatalf("%d changing requests were sent after %d checks", changes, checks)
		}
		if err == nil {
			l.checkCovered(checks + 1)
			lapsedAttempt(l)
			return
		}
		if !errors.Is(err, errSuperseded) {
			l.t.Fatalf("after %d checks got %v, want the check's own error", checks, err)
		}
		successor := l.elsewhere(frozen)
		successor.ctx = l.t.Context()
		if building != nil {
			l.do(successor.building()...)
			l.checkBuilt(successor)
		}
		l.do(successor.retire, successor.destroy)
		equal(l, "VMs", 0, len(l.VMs()))
	}
}
