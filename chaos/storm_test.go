//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/muster/internal/control"
	"example.com/muster/machine"
)

const (
	storms        = 4
	longestOutage = 4 * time.Second
	// A frozen worker is resumed once the retry of its activity has made up to this many
	// calls, or has run for this long.
	maxRetryCalls = 30
	longestRetry  = 10 * time.Second
)

// storm is a team of two workers that suffers the faults planned for its machines.
type storm struct {
	*team
	// background counts the running follow-ups of faults: restarts, freezes and commands.
	background atomic.Int32
	frozen     atomic.Pointer[freeze]

	// earliest is the machine to be cancelled in preflight.
	earliest struct {
		name string
		once sync.Once
		done atomic.Bool
	}

	mu       sync.Mutex
	plans    map[string]*machinePlan
	cancelIn map[string]machine.Phase
	// downUntil has the end of each system's latest outage.
	downUntil map[system]time.Time
	// late has the machines for which a resumed worker's call was delivered.
	late []string
	// commandFor has the command that is building each steady machine.
	commandFor map[string][]string
}

// freeze is a stopped worker with one call on its way.
type freeze struct {
	worker  *process
	machine string
	since   time.Time
	// retryCalls counts the calls that the other worker has made for the machine.
	retryCalls atomic.Int32
}

func TestStorm(t *testing.T) {
	t.Parallel()
	for number := range shareOf(storms) {
		t.Run(fmt.Sprint(number+1), func(t *testing.T) {
			t.Parallel()
			st := &storm{team: newTeam(t), downUntil: map[system]time.Time{}, commandFor: map[string][]string{}}
			for range 2 {
				_, err := st.startWorker()
				must(t, err)
			}
			st.runStorm()
		})
	}
}

func (st *storm) runStorm() {
	rng := newRand(st.t.Name())
	c := newStormMachines(rng, st.site)
	lasting := slices.Concat(c.steady, c.kept, []string{c.working})
	lastingMap := st.mapOf(lasting...)
	discardedMap := st.mapOf(c.discarded...)
	for _, name := range c.steady {
		st.commandFor[name] = []string{"up", "-m", lastingMap, name, "-y"}
	}
	st.cancelIn = c.cancelIn
	for name, phase := range c.cancelIn {
		if phase == machine.Preflight {
			st.earliest.name = name
			delete(st.cancelIn, name)
		}
	}
	st.begin(upFaults().distribute(rng, slices.Concat(lasting, c.discarded), func(name string) int { return len(recorded(st.t, st.routeOf(name)).up) }))
	up := st.command(lasting[0], "up", "-m", lastingMap, "-y", allAtOnce)
	st.exits(1, st.command(c.discarded[0], "up", "-m", discardedMap, "-y", allAtOnce, "--on-failure", "destroy"))
	st.exits(1, up)
	late := slices.DeleteFunc(st.end(), func(name string) bool { return !slices.Contains(c.discarded, name) })
	if len(late) > 0 {
		st.exits(0, st.command(late[0], slices.Concat([]string{"destroy", "-m", discardedMap, "-y"}, late)...))
	}
	st.require(wantedState{built: c.steady, working: []string{c.working}, unfinished: c.kept})

	st.exits(0, st.command(lasting[0], "up", "-m", lastingMap, "-y", allAtOnce))
	st.require(wantedState{built: lasting})

	st.begin(destroyFaults().distribute(rng, lasting, func(name string) int { return len(recorded(st.t, st.routeOf(name)).destroy) }))
	st.exits(0, st.command(lasting[0], "destroy", "-m", lastingMap, "-y", allAtOnce))
	st.end()
	st.require(wantedState{})

	got := st.hits.of(runCancelled)
	want := len(machine.ProvisionPhases()) + 1
	if got != want {
		st.t.Errorf("runs were cancelled in %d phases of %d; not in %v", got, want, st.cancelIn)
	}
	for _, entry := range upFaults() {
		if st.hits.of(entry.kind) == 0 {
			st.t.Errorf("never hit: %s", entry.kind)
		}
	}
}

func (st *storm) begin(plans map[string]*machinePlan) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.plans = plans
	st.late = nil
	st.intercept(st.decide)
}

// end waits for every fault to finish, and returns the machines that have had a late
// call.
func (st *storm) end() []string {
	st.intercept(leaveAlone)
	st.until("the storm has died down", func() bool { return st.background.Load() == 0 })
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.late
}

// later runs the rest of a fault in the background. end waits for it.
func (st *storm) later(work func() error) {
	st.background.Add(1)
	go func() {
		defer st.background.Add(-1)
		if err := work(); err != nil {
			st.t.Error(err)
		}
	}()
}

func (st *storm) decide(c call) callAction {
	// A call that the frozen worker sent just before it stopped is not a retry.
	if f := st.frozen.Load(); f != nil && f.machine == c.machine && time.Since(f.since) > 5*time.Second {
		f.retryCalls.Add(1)
	}
	st.mu.Lock()
	down := time.Now().Before(st.downUntil[c.system])
	st.mu.Unlock()
	if down {
		return callAction{lost: true}
	}
	st.cancelInPreflight(c)
	st.cancelIfDue(c)
	for _, planned := range st.dueFaults(c) {
		if f, fired := st.inject(planned, c); fired {
			st.discard(planned, c.machine)
			return f
		}
	}
	return callAction{}
}

// dueFaults counts a changing call, and returns the machine's faults that are due.
func (st *storm) dueFaults(c call) []plannedFault {
	st.mu.Lock()
	defer st.mu.Unlock()
	h := st.plans[c.machine]
	if h == nil || !c.changes {
		return nil
	}
	h.calls++
	return slices.DeleteFunc(slices.Clone(h.faults), func(planned plannedFault) bool { return planned.from >= h.calls })
}

func (st *storm) discard(fired plannedFault, name string) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.plans[name].faults = slices.DeleteFunc(st.plans[name].faults, func(held plannedFault) bool { return held == fired })
}

// cancelIfDue holds a machine's first call in its phase until the run is cancelled.
func (st *storm) cancelIfDue(c call) {
	st.mu.Lock()
	phase, due := st.cancelIn[c.machine]
	st.mu.Unlock()
	if !due || st.run(c.machine).Phase() != phase {
		return
	}
	st.mu.Lock()
	_, due = st.cancelIn[c.machine]
	delete(st.cancelIn, c.machine)
	st.mu.Unlock()
	if !due {
		return
	}
	st.cancelAt(c.machine, phase, c)
}

// cancelInPreflight holds every call once that run has begun. Preflight's reads are
// shared between machines, so there may be none that names this one.
func (st *storm) cancelInPreflight(c call) {
	first := &st.earliest
	if first.done.Load() {
		return
	}
	if _, err := (&control.Controller{Temporal: st.client}).Describe(context.Background(), first.name); errors.Is(err, control.ErrNoRun) {
		return
	}
	first.once.Do(func() {
		st.cancelAt(first.name, st.run(first.name).Phase(), c)
		first.done.Store(true)
	})
}

func (st *storm) cancelAt(name string, phase machine.Phase, c call) {
	command, requested := st.cancel(name)
	if requested {
		st.hit(runCancelled, fmt.Sprintf("%s in %s, holding %s", name, phase, c))
	}
	st.later(func() error { return succeeds(command) })
}

func succeeds(p *process) error {
	if !within(waitTimeout, p.hasEnded) || p.status() != 0 {
		return fmt.Errorf("%s did not succeed:\n%s", p, p.output())
	}
	return nil
}

// inject fires a planned fault, unless it does not apply to this call.
func (st *storm) inject(planned plannedFault, c call) (f callAction, fired bool) {
	hit := func() { st.hit(planned.kind, c) }
	switch planned.kind {
	case replyDropped:
		return callAction{unanswered: hit}, true
	case workerKilledBefore, workerKilledAfter:
		return st.killWorker(planned.kind, c)
	case workerFrozen:
		return st.freezeWorker(planned, c)
	case requestLost:
		f.lost = true
		fired = true
	case hypervisorOutage, masterOutage:
		fired = st.beginOutage(planned, c.system)
		f.lost = fired
	case loginExpired:
		fired = st.expireLogins(c.system)
	case guestRebooted:
		guest := st.guest(c.machine)
		fired = guest != nil && guest.Restart()
	case requestedTwice:
		fired = st.requestAgain(c.machine)
	case temporalRestarted:
		st.later(func() error {
			defer hit()
			return st.restartTemporal()
		})
		return f, true
	}
	if fired {
		hit()
	}
	return f, fired
}

func (st *storm) killWorker(kind fault, c call) (callAction, bool) {
	worker := st.caller(c)
	if f := st.frozen.Load(); worker == nil || f != nil && f.worker == worker {
		return callAction{}, false
	}
	kill := func() {
		// Two machines' faults may hit the same worker, which dies only once.
		worker.killed.Do(func() {
			worker.kill()
			st.hit(kind, c)
			st.later(func() error {
				_, err := st.startWorker()
				return err
			})
		})
	}
	if kind == workerKilledAfter {
		return callAction{unanswered: kill}, true
	}
	kill()
	return callAction{lost: true}, true
}

// freezeWorker stops the worker as if it had been about to send c, and delivers c when it
// resumes. The other worker gets the retry only after the heartbeat timeout.
func (st *storm) freezeWorker(planned plannedFault, c call) (callAction, bool) {
	f := &freeze{worker: st.caller(c), machine: c.machine, since: time.Now()}
	if f.worker == nil || !st.frozen.CompareAndSwap(nil, f) {
		return callAction{}, false
	}
	st.background.Add(1)
	st.discard(planned, c.machine)
	f.worker.signal(syscall.SIGSTOP)
	st.note("a worker is frozen: %s", c)
	// A run that was cancelled meanwhile may end without another call.
	within(2*time.Minute, func() bool { return f.retryCalls.Load() > 0 || f.worker.hasEnded() })
	within(longestRetry, func() bool { return float64(f.retryCalls.Load()) > planned.size*maxRetryCalls })
	if f.retryCalls.Load() > 0 && !f.worker.hasEnded() {
		st.hit(workerFrozen, c)
	}
	st.mu.Lock()
	st.late = append(st.late, c.machine)
	st.mu.Unlock()
	f.worker.signal(syscall.SIGCONT)
	st.frozen.Store(nil)
	return callAction{done: func() { st.background.Add(-1) }}, true
}

func (st *storm) beginOutage(planned plannedFault, of system) bool {
	if of.isGuest() || (of == saltAPI) != (planned.kind == masterOutage) {
		return false
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.downUntil[of] = time.Now().Add(time.Second + time.Duration(planned.size*float64(longestOutage-time.Second)))
	return true
}

func (st *storm) expireLogins(of system) bool {
	expire := map[system]func(){proxmox: st.Cluster.ExpireTickets, vcenter: st.VCenter.ExpireSessions, saltAPI: st.Master.ExpireTokens}[of]
	if expire != nil {
		expire()
	}
	return expire != nil
}

// requestAgain holds the machine's run until a second command has joined it.
func (st *storm) requestAgain(name string) bool {
	args, steady := st.commandFor[name]
	if !steady {
		return false
	}
	twin := st.command(name, args...)
	st.later(func() error { return succeeds(twin) })
	return true
}
