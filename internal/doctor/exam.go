package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/netpath"
	"example.com/muster/machine"
)

const (
	// closingTime is kept back from an examination's limit for logging out.
	closingTime = 500 * time.Millisecond
	// mostAtOnce bounds the calls of one kind that a large folder makes to one server.
	mostAtOnce = 8
)

// exam is one examination. One goroutine lays out its checks, each of which starts
// as soon as those that it needs have ended.
type exam struct {
	*Doctor
	ctx     context.Context
	config  *cloudconfig.Config
	secrets *keyring
	// hypervisors holds one client for each endpoint, by its JSON.
	hypervisors map[string]*session
	// unread names the failed check that last kept a setting from being looked up.
	unread string
	// stalledBy names the failed check that the layout waited for until the deadline.
	stalledBy string
	astray    []strayReference

	// mu guards the rest, as a layout that hangs is left behind.
	mu       sync.Mutex
	findings []*finding
	closers  []func()
	closed   bool
	// reading is what the layout is busy with.
	reading string
	// awaited is the check of the last setting that the layout asked for.
	awaited *finding
}

// finding is a check that may still be under way.
type finding struct {
	name string
	// stopsWorker is set where a failure keeps a worker from taking work.
	stopsWorker atomic.Bool
	// check may be read once done is closed.
	check machine.Check
	done  chan struct{}
}

func newExam(ctx context.Context, d *Doctor) *exam {
	return &exam{Doctor: d, ctx: ctx, secrets: newKeyring(d.Secrets), hypervisors: map[string]*session{}}
}

// blame names the failure that f is or rests on, or is empty.
func (f *finding) blame() string {
	<-f.done
	if !f.check.OK {
		return f.name
	}
	return f.check.Cause
}

// after makes a check unless one of needs has failed. A nil need is met. look must
// heed the examination's deadline.
func (e *exam) after(name string, needs []*finding, look func() machine.Check) *finding {
	f := &finding{name: name, done: make(chan struct{})}
	e.locked(func() { e.findings = append(e.findings, f) })
	go func() {
		defer close(f.done)
		for _, need := range needs {
			if need == nil {
				continue
			}
			if cause := need.blame(); cause != "" {
				f.check = machine.SkippedBecauseOf(cause)
				return
			}
			if need.check.NotChecked {
				f.check = machine.Unchecked("nor was %q", need.name)
				return
			}
		}
		f.check = look()
	}()
	return f
}

// note records what is known already.
func (e *exam) note(name string, check machine.Check) *finding {
	return e.after(name, nil, func() machine.Check { return check })
}

// ask is after for a look that might overrun the deadline. It then gives late.
func (e *exam) ask(name string, needs []*finding, late machine.Check, look func() machine.Check) *finding {
	untried := e.untried(late.OK)
	return e.after(name, needs, func() machine.Check {
		if e.overdue() {
			return untried
		}
		answer := make(chan machine.Check, 1)
		go func() { answer <- look() }()
		select {
		case check := <-answer:
			// An adapter's words for being cut off say nothing about the site.
			if check.OK && check.Cause == "" || !e.overdue() {
				return check
			}
		case <-e.ctx.Done():
		}
		return late
	})
}

// overdue goes by the clock, as a dial can notice the deadline before its context does.
func (e *exam) overdue() bool {
	deadline, _ := e.ctx.Deadline()
	return !time.Now().Before(deadline)
}

func outOfTime() machine.Check {
	check := machine.Unchecked("the time ran out")
	check.Warning = true
	return check
}

// untried is what becomes of a check whose turn comes after the deadline.
func (e *exam) untried(dispensable bool) machine.Check {
	switch {
	case e.stalledBy != "":
		return machine.SkippedBecauseOf(e.stalledBy)
	case dispensable:
		return outOfTime()
	}
	return machine.SilentFault.Failed("the time ran out before it could be tried", "Run doctor again.")
}

// path checks the way to a server. unusable is why there can be no target.
func (e *exam) path(subject string, target netpath.Target, unusable error) *finding {
	untried := e.untried(false)
	return e.after(subject+" path", nil, func() machine.Check {
		if e.overdue() {
			return untried
		}
		if unusable != nil {
			return failed(unusable)
		}
		check := netpath.Prober{}.Probe(e.ctx, target)
		if !check.OK && e.overdue() {
			// It had too little time to show that anything is dropped.
			return machine.SilentFault.Failed(target.String()+" did not answer in the time that was left", "Run doctor again.")
		}
		return check
	})
}

// results waits for every check, and keeps one failure for each cause.
func (e *exam) results() []machine.Check {
	var checks []machine.Check
	for _, f := range e.laidOut() {
		<-f.done
		check := f.check.Named(f.name)
		check.Detail = e.secrets.scrub(check.Detail)
		check.StopsWorker = f.stopsWorker.Load() && !check.OK
		checks = append(checks, check)
	}
	return oneForEachCause(checks)
}

func (e *exam) locked(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
}

func (e *exam) laidOut() (findings []*finding) {
	e.locked(func() { findings = slices.Clone(e.findings) })
	return findings
}

func (e *exam) onClose(closer func()) {
	e.locked(func() {
		if e.closed {
			go closer()
		} else {
			e.closers = append(e.closers, closer)
		}
	})
}

// close logs out, and does not wait long for that.
func (e *exam) close() {
	var closing sync.WaitGroup
	if e.LogOut != nil {
		closing.Go(e.LogOut)
	}
	e.locked(func() {
		e.closed = true
		for _, closer := range e.closers {
			closing.Go(closer)
		}
	})
	deadline, _ := e.ctx.Deadline()
	select {
	case <-inBackground(closing.Wait):
	case <-time.After(closingTime + min(time.Until(deadline), 0)):
	}
}

func inBackground(work func()) (done <-chan struct{}) {
	ended := make(chan struct{})
	go func() {
		work()
		close(ended)
	}()
	return ended
}

// turns lets mostAtOnce callers work at a time.
type turns chan struct{}

func newTurns() turns { return make(turns, mostAtOnce) }

func (t turns) take() (giveBack func()) {
	t <- struct{}{}
	return func() { <-t }
}

// count is as in "2 profiles".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (e *exam) hasFinding(name string) bool {
	return slices.ContainsFunc(e.laidOut(), func(f *finding) bool { return f.name == name })
}
