package hypervisorcontract

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/machine"
)

// lostReplies builds and removes a machine once for each changing request that this
// takes, and loses that request's reply.
func lostReplies(l *lab) {
	for nth := 1; ; nth++ {
		fired := l.injector.failNth(Change, nth)
		r := l.run(fmt.Sprint("web", nth))
		l.do(r.buildSteps()...)
		l.checkBuilt(r)
		equal(l, "key in the marker", "key", l.read(r).Marker.Key)
		l.do(r.retire, r.destroy)
		equal(l, "VMs", 0, len(l.VMs()))
		if !fired() {
			l.checkCovered(nth)
			return
		}
	}
}

// checkCovered guards against a harness that classifies changes as lookups. Building and
// removing a machine takes at least a clone, settings, a start, a marker, a stop and a
// deletion.
func (l *lab) checkCovered(rounds int) {
	l.t.Helper()
	if rounds <= 6 {
		l.t.Errorf("only %d changing requests were seen", rounds-1)
	}
}

// failedLookups fails each lookup of each method in turn. The method may succeed without
// the answer, or return an error to retry. It must not give a wrong result or fail
// permanently.
func failedLookups(l *lab) {
	r := l.build("web1")
	l.must(l.AddUnmanaged("db1"))
	foundOne := func(vms []machine.VM, err error) (bool, error) { return len(vms) == 1, err }
	for name, call := range map[string]func(*run) (right bool, err error){
		"Find":                    func(r *run) (bool, error) { return foundOne(r.client.Find(r.ctx, r.spec, owner)) },
		"Find of an unmanaged VM": func(r *run) (bool, error) { return foundOne(r.client.Find(r.ctx, l.Spec("db1"), owner)) },
		"List":                    func(r *run) (bool, error) { return foundOne(r.client.List(r.ctx, l.provider())) },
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
		l.checkUnchanged(name, func() {
			for nth := 1; ; nth++ {
				fresh := l.inNewProcess(r)
				fired := l.injector.failNth(Lookup, nth)
				if right, err := call(fresh); err == nil && !right || machine.CodeOf(err) != "" {
					l.t.Errorf("with lookup %d failing, %s gave a wrong or final answer (%v)", nth, name, err)
				}
				if !fired() {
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

// supersededAttempts supersedes an attempt at each of its checks in turn. Every change
// must have its own check, and another worker must be able to finish from there.
func supersededAttempts(l *lab) {
	for checks := 0; ; checks++ {
		name := fmt.Sprint("web", checks)
		paused := l.run(name).superseded(checks)
		before := l.injector.count(Change)
		building := poll(paused.buildSteps()...)
		err := building
		if err == nil {
			err = poll(paused.retire, paused.destroy)
		}
		if changes := l.injector.count(Change) - before; changes > checks {
			l.t.Fatalf("%d changing requests were sent after %d checks", changes, checks)
		}
		if err == nil {
			l.checkCovered(checks + 1)
			expiredAttempt(l)
			return
		}
		if !errors.Is(err, errSuperseded) {
			l.t.Fatalf("after %d checks got %v, want the check's own error", checks, err)
		}
		successor := l.inNewProcess(paused)
		successor.ctx = l.t.Context()
		if building != nil {
			l.do(successor.buildSteps()...)
			l.checkBuilt(successor)
		}
		l.do(successor.retire, successor.destroy)
		equal(l, "VMs", 0, len(l.VMs()))
	}
}

// expiringMonitor simulates an attempt that passes its Check, and is then paused until
// after its deadline.
type expiringMonitor struct{ checked atomic.Bool }

func (*expiringMonitor) Report(string) {}

func (a *expiringMonitor) Check(context.Context) error {
	a.checked.Store(true)
	return nil
}

func (a *expiringMonitor) LiveUntil() time.Time {
	if a.checked.Load() {
		return time.Now().Add(-time.Second)
	}
	return time.Time{}
}

// expiredAttempt checks that a change is not sent if the attempt's deadline passes
// between the check and the request.
func expiredAttempt(l *lab) {
	r := l.run("web")
	l.do(r.buildSteps()...)
	before := l.injector.count(Change)
	monitor := &expiringMonitor{}
	r.ctx = attempt.With(r.ctx, monitor)
	if err := r.retire(); err == nil || machine.CodeOf(err) != "" {
		l.t.Errorf("got %v, want an error to retry", err)
	}
	equal(l, "reached the check", true, monitor.checked.Load())
	equal(l, "changing requests", before, l.injector.count(Change))
}
