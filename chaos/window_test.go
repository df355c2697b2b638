//go:build chaos

package chaos

import (
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/muster/internal/lab"
)

// watchAfterResume is how long a resumed worker is watched. A shorter time would only
// make the test weaker.
const watchAfterResume = 5 * time.Second

// TestTheThawedWorkersWindow is the worst that a freeze can do. One worker takes a
// machine to each point of a command, and is stopped with all those calls on their
// way. Another does what is asked meanwhile, and only then do the calls arrive.
// They have been written already, so the attempt's deadline cannot hold them back.
func TestTheThawedWorkersWindow(t *testing.T) {
	t.Parallel()
	for _, r := range []route{proxmoxDHCP, vcenterWinRM} {
		for name, c := range map[string]struct {
			frozenIn  string
			meanwhile []string
			repair    string
		}{
			"finished":  {"up", nil, "up"},
			"destroyed": {"up", []string{"destroy"}, "destroy"},
			// The calls that were meant for the old machine meet a new one.
			"rebuilt": {"destroy", []string{"destroy", "up"}, "destroy"},
		} {
			t.Run(string(r)+"/"+name, func(t *testing.T) {
				t.Parallel()
				points := recorded(t, r).up
				if c.frozenIn == "destroy" {
					points = recorded(t, r).destroy
				}
				w := newWindow(t, r, sample(newRand(t.Name()), points))
				frozen, err := w.startWorker()
				must(t, err)
				if c.frozenIn == "destroy" {
					w.carryOut("up")
				}
				first := w.freezeAtThePoints(frozen, c.frozenIn)

				_, err = w.startWorker()
				must(t, err)
				if len(c.meanwhile) == 0 {
					w.exits(0, first)
				}
				before := wantedState{built: w.names}
				for _, command := range c.meanwhile {
					before = w.carryOut(command)
				}
				w.await(first)
				w.require(before)

				w.resumeWorker(frozen)
				if name == "rebuilt" {
					w.requireRunning()
				}
				t.Logf("the late calls left: %q", w.findProblems(before))
				if name == "rebuilt" {
					// A late call may have deleted a new minion's key, which up accepts again.
					w.carryOut("up")
				}
				w.carryOut(c.repair)
			})
		}
	}
}

// window holds one call for each machine.
type window struct {
	*team
	names     []string
	mapFile   string
	stopAt    map[string]point
	opened    chan struct{}
	open      func()
	delivered sync.WaitGroup

	mu   sync.Mutex
	held map[string]call
}

func newWindow(t *testing.T, r route, points []point) *window {
	w := &window{team: newTeam(t), stopAt: map[string]point{}, held: map[string]call{}, opened: make(chan struct{})}
	w.open = sync.OnceFunc(func() { close(w.opened) })
	t.Cleanup(w.open)
	for _, p := range points {
		name := w.newMachine(r)
		w.names = append(w.names, name)
		w.stopAt[name] = p
	}
	w.mapFile = w.mapOf(w.names...)
	// A machine that is held in its clone keeps its clone slot.
	w.write("cloud.conf.d/clones.conf", "muster:\n  clone_limit: 100\n")
	return w
}

// carryOut runs up or destroy on all the machines, and requires its result.
func (w *window) carryOut(command string) (want wantedState) {
	w.t.Helper()
	w.exits(0, w.command(w.names[0], command, "-m", w.mapFile, "-y", allAtOnce))
	if command == "up" {
		want.built = w.names
	}
	w.require(want)
	return want
}

func (w *window) freezeAtThePoints(worker *process, command string) *process {
	w.t.Helper()
	w.intercept(w.hold)
	starter := w.command(w.names[0], command, "-m", w.mapFile, "-y", allAtOnce)
	w.until("every machine is at its point", func() bool { return w.holding() == len(w.names) || starter.hasEnded() })
	worker.signal(syscall.SIGSTOP)
	if w.holding() < len(w.names) {
		w.t.Fatalf("only %d machines of %d came to their points", w.holding(), len(w.names))
	}
	w.intercept(leaveAlone)
	return starter
}

// resumeWorker delivers the held calls, and requires that the worker makes no other
// change.
func (w *window) resumeWorker(worker *process) {
	w.intercept(func(c call) callAction {
		if c.changes && w.caller(c) == worker {
			w.t.Errorf("the thawed worker went on: %s", c)
		}
		return callAction{}
	})
	worker.signal(syscall.SIGCONT)
	w.open()
	w.delivered.Wait()
	for _, c := range w.held {
		w.hit(callDelayed, c)
	}
	time.Sleep(watchAfterResume)
	worker.kill()
	w.intercept(leaveAlone)
}

// requireRunning requires that the VMs still run. A late stop or delete names a VM only
// by its id, and a rebuilt VM has a different one.
func (w *window) requireRunning() {
	w.t.Helper()
	vms := w.State().VMs
	for _, name := range w.names {
		if !slices.ContainsFunc(vms, func(vm lab.VMState) bool { return vm.Name == name && vm.Running }) {
			w.t.Errorf("a late call stopped or deleted the new VM of %s: %s", name, w.held[name])
		}
	}
}

func (w *window) hold(c call) callAction {
	w.mu.Lock()
	_, holding := w.held[c.machine]
	due := !holding && c.point == w.stopAt[c.machine]
	if due {
		w.held[c.machine] = c
		w.delivered.Add(1)
	}
	w.mu.Unlock()
	if !due {
		// A worker that times out and sends the call again gets no further.
		return callAction{lost: holding && c.changes}
	}
	<-w.opened
	return callAction{done: w.delivered.Done}
}

func (w *window) holding() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.held)
}
