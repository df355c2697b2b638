package hypervisorcontract

import (
	"context"
	"sync/atomic"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/machine"
)

// thawed is an attempt that passes its Check, and is then frozen past its deadline.
type thawed struct{ checked atomic.Bool }

func (*thawed) Report(string) {}

func (a *thawed) Check(context.Context) error {
	a.checked.Store(true)
	return nil
}

func (a *thawed) LiveUntil() time.Time {
	if a.checked.Load() {
		return time.Now().Add(-time.Second)
	}
	return time.Time{}
}

// lapsedAttempt requires that a change which passed its check stays unsent.
func lapsedAttempt(l *lab) {
	r := l.run("web")
	l.do(r.building()...)
	before := l.wire.count(Change)
	monitor := &thawed{}
	r.ctx = attempt.With(r.ctx, monitor)
	if err := r.retire(); err == nil || machine.CodeOf(err) != "" {
		l.t.Errorf("got %v, want an error to retry", err)
	}
	equal(l, "reached the check", true, monitor.checked.Load())
	equal(l, "changing requests", before, l.wire.count(Change))
}
