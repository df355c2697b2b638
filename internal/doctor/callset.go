package doctor

import (
	"sync"
	"sync/atomic"

	"example.com/muster/machine"
)

// callSet is the calls that one check depends on. It records each outcome as it arrives, so
// that a refusal is not lost when another call outlasts the deadline.
type callSet[T any] struct {
	examination *examination
	calls       []func() T
	outcomes    []*atomic.Pointer[T]
}

// add registers call, and returns a function that makes it at most once.
func (t *callSet[T]) add(call func() T) func() T {
	recorded := new(atomic.Pointer[T])
	once := sync.OnceValue(func() T {
		outcome := call()
		// An error after the deadline comes from the cancellation, and says nothing about the site.
		if !t.examination.overdue() {
			recorded.Store(&outcome)
		}
		return outcome
	})
	t.calls = append(t.calls, once)
	t.outcomes = append(t.outcomes, recorded)
	return once
}

// evaluate makes all the calls at once, and passes the outcomes that arrive in time to
// verdict. Some of the outcomes are enough for a failure, but a pass needs all.
func (t *callSet[T]) evaluate(verdict func([]T) machine.Check) machine.Check {
	var calling sync.WaitGroup
	for _, call := range t.calls {
		calling.Go(func() { call() })
	}
	select {
	case <-inBackground(calling.Wait):
	case <-t.examination.ctx.Done():
	}
	var arrived []T
	for _, recorded := range t.outcomes {
		if outcome := recorded.Load(); outcome != nil {
			arrived = append(arrived, *outcome)
		}
	}
	if check := verdict(arrived); !check.OK || len(arrived) == len(t.calls) {
		return check
	}
	return outOfTime()
}
