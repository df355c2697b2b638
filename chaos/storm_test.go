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
	// A frozen worker is thawed once its retry has made up to so many calls, or has
	// run for so long.
	mostRetryCalls = 30
	longestRetry   = 10 * time.Second
)

// storm is a team of two workers that meets the faults dealt to its machines.
type storm struct {
	*team
	// aftermath is what a fault has set going: a restart, a freeze, a command.
	aftermath atomic.Int32
	frozen    atomic.Pointer[freeze]

	// earliest is the machine to be cancelled in preflight.
	earliest struct {
		name string
		once sync.Once
		done atomic.Bool
	}

	mu       sync.Mutex
	hands    map[string]*hand
	cancelIn map[string]machine.Phase
	// downUntil has the end of each system's latest outage.
	downUntil map[system]time.Time
	// late has the machines for which a thawed worker's call was delivered.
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
			st.blow()
		})
	}
}

func (st *storm) blow() {
	dice := dice(st.t.Name())
	c := newCast(dice, st.site)
	lasting := slices.Concat(c.steady, c.kept, []string{c.working})
	lastingMap := st.mapOf(lasting...)
	doomedMap := st.mapOf(c.doomed...)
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
	st.begin(upDeck().deal(dice, slices.Concat(lasting, c.doomed), func(name string) int { return len(recorded(st.t, st.routeOf(name)).up) }))
	up := st.command(lasting[0], "up", "-m", lastingMap, "-y", allAtOnce)
	st.exits(1, st.command(c.doomed[0], "up", "-m", doomedMap, "-y", allAtOnce, "--on-failure", "destroy"))
	st.exits(1, up)
	late := slices.DeleteFunc(st.end(), func(name string) bool { return !slices.Contains(c.doomed, name) })
	if len(late) > 0 {
		st.exits(0, st.command(late[0], slices.Concat([]string{"destroy", "-m", doomedMap, "-y"}, late)...))
	}
	st.require(verdict{built: c.steady, working: []string{c.working}, unfinished: c.kept})

	st.exits(0, st.command(lasting[0], "up", "-m", lastingMap, "-y", allAtOnce))
	st.require(verdict{built: lasting})

	st.begin(destroyDeck().deal(dice, lasting, func(name string) int { return len(recorded(st.t, st.routeOf(name)).destroy) }))
	st.exits(0, st.command(lasting[0], "destroy", "-m", lastingMap, "-y", allAtOnce))
	st.end()
	st.require(verdict{})

	if got, want := st.hits.of(runCancelled), len(machine.ProvisionPhases())+1; got != want {
		st.t.Errorf("runs were cancelled in %d phases of %d; not in %v", got, want, st.cancelIn)
	}
	for _, suit := range upDeck() {
		if st.hits.of(suit.kind) == 0 {
			st.t.Errorf("never hit: %s", suit.kind)
		}
	}
}

func (st *storm) begin(hands map[string]*hand) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.hands = hands
	st.late = nil
	st.meddle(st.decide)
}

// end waits for calm, and returns the machines that have had a late call.
func (st *storm) end() []string {
	st.meddle(leaveAlone)
	st.until("the storm has died down", func() bool { return st.aftermath.Load() == 0 })
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.late
}

// later runs the rest of a fault, which end waits for.
func (st *storm) later(work func() error) {
	st.aftermath.Add(1)
	go func() {
		defer st.aftermath.Add(-1)
		if err := work(); err != nil {
			st.t.Error(err)
		}
	}()
}

func (st *storm) decide(c call) fate {
	// What the frozen worker had sent just before it stopped is no retry.
	if f := st.frozen.Load(); f != nil && f.machine == c.machine && time.Since(f.since) > 5*time.Second {
		f.retryCalls.Add(1)
	}
	st.mu.Lock()
	down := time.Now().Before(st.downUntil[c.system])
	st.mu.Unlock()
	if down {
		return fate{lost: true}
	}
	st.cancelInPreflight(c)
	st.cancelIfDue(c)
	for _, card := range st.draw(c) {
		if f, struck := st.strike(card, c); struck {
			st.discard(card, c.machine)
			return f
		}
	}
	return fate{}
}

// draw counts a changing call, and returns the machine's cards that are due.
func (st *storm) draw(c call) []card {
	st.mu.Lock()
	defer st.mu.Unlock()
	h := st.hands[c.machine]
	if h == nil || !c.changes {
		return nil
	}
	h.calls++
	return slices.DeleteFunc(slices.Clone(h.cards), func(card card) bool { return card.from >= h.calls })
}

func (st *storm) discard(played card, name string) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.hands[name].cards = slices.DeleteFunc(st.hands[name].cards, func(held card) bool { return held == played })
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
// shared between machines, so none need name this one.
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
	if !within(patience, p.hasEnded) || p.status() != 0 {
		return fmt.Errorf("%s did not succeed:\n%s", p, p.output())
	}
	return nil
}

// strike plays a card, unless it does not apply to this call.
func (st *storm) strike(card card, c call) (f fate, struck bool) {
	hit := func() { st.hit(card.kind, c) }
	switch card.kind {
	case replyDropped:
		return fate{unanswered: hit}, true
	case workerKilledBefore, workerKilledAfter:
		return st.killWorker(card.kind, c)
	case workerFrozen:
		return st.freezeWorker(card, c)
	case requestLost:
		f.lost = true
		struck = true
	case hypervisorOutage, masterOutage:
		struck = st.beginOutage(card, c.system)
		f.lost = struck
	case loginExpired:
		struck = st.expireLogins(c.system)
	case guestRebooted:
		guest := st.guest(c.machine)
		struck = guest != nil && guest.Restart()
	case requestedTwice:
		struck = st.requestAgain(c.machine)
	case temporalRestarted:
		st.later(func() error {
			defer hit()
			return st.restartTemporal()
		})
		return f, true
	}
	if struck {
		hit()
	}
	return f, struck
}

func (st *storm) killWorker(kind fault, c call) (fate, bool) {
	worker := st.caller(c)
	if f := st.frozen.Load(); worker == nil || f != nil && f.worker == worker {
		return fate{}, false
	}
	kill := func() {
		// Two machines' faults may meet on one worker, which dies only once.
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
		return fate{unanswered: kill}, true
	}
	kill()
	return fate{lost: true}, true
}

// freezeWorker stops the worker as if it had been about to send c, and delivers c
// when it thaws. The other worker gets the retry only after the heartbeat timeout.
func (st *storm) freezeWorker(card card, c call) (fate, bool) {
	f := &freeze{worker: st.caller(c), machine: c.machine, since: time.Now()}
	if f.worker == nil || !st.frozen.CompareAndSwap(nil, f) {
		return fate{}, false
	}
	st.aftermath.Add(1)
	st.discard(card, c.machine)
	f.worker.signal(syscall.SIGSTOP)
	st.note("a worker is frozen: %s", c)
	// A run that was cancelled meanwhile may end without another call.
	within(2*time.Minute, func() bool { return f.retryCalls.Load() > 0 || f.worker.hasEnded() })
	within(longestRetry, func() bool { return float64(f.retryCalls.Load()) > card.size*mostRetryCalls })
	if f.retryCalls.Load() > 0 && !f.worker.hasEnded() {
		st.hit(workerFrozen, c)
	}
	st.mu.Lock()
	st.late = append(st.late, c.machine)
	st.mu.Unlock()
	f.worker.signal(syscall.SIGCONT)
	st.frozen.Store(nil)
	return fate{done: func() { st.aftermath.Add(-1) }}, true
}

func (st *storm) beginOutage(card card, of system) bool {
	if of.isGuest() || (of == saltAPI) != (card.kind == masterOutage) {
		return false
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.downUntil[of] = time.Now().Add(time.Second + time.Duration(card.size*float64(longestOutage-time.Second)))
	return true
}

func (st *storm) expireLogins(of system) bool {
	expire := map[system]func(){proxmox: st.Cluster.ExpireTickets, vcenter: st.VCenter.ExpireSessions, saltAPI: st.Master.ExpireTokens}[of]
	if expire != nil {
		expire()
	}
	return expire != nil
}

// requestAgain holds the machine's run until a second command has met it.
func (st *storm) requestAgain(name string) bool {
	args, steady := st.commandFor[name]
	if !steady {
		return false
	}
	twin := st.command(name, args...)
	st.later(func() error { return succeeds(twin) })
	return true
}
