package doctor

import (
	"sync"
	"sync/atomic"

	"example.com/muster/machine"
)

// tally is the calls that one check rests on. It records each outcome as it
// arrives, so that a refusal is not lost with a call that outlasts the deadline.
type tally[T any] struct {
	exam     *exam
	calls    []func() T
	outcomes []*atomic.Pointer[T]
}

// add returns call, made at most once.
func (t *tally[T]) add(call func() T) func() T {
	recorded := new(atomic.Pointer[T])
	once := sync.OnceValue(func() T {
		outcome := call()
		// An adapter's words for being cut off say nothing about the site.
		if !t.exam.overdue() {
			recorded.Store(&outcome)
		}
		return outcome
	})
	t.calls = append(t.calls, once)
	t.outcomes = append(t.outcomes, recorded)
	return once
}

// judge makes all calls at once, and gives verdict those that end in time. Some
// of them are enough for a failure, but not for a pass.
func (t *tally[T]) judge(verdict func([]T) machine.Check) machine.Check {
	var calling sync.WaitGroup
	for _, call := range t.calls {
		calling.Go(func() { call() })
	}
	select {
	case <-inBackground(calling.Wait):
	case <-t.exam.ctx.Done():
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
