package display

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/machine"
)

// terminal is a live view with a clock and a size that a test sets.
type terminal struct {
	*live
	clock         time.Time
	width, height int
}

func newTerminal(machines, width, height int) *terminal {
	t := &terminal{clock: morning(), width: width, height: height}
	t.live = newLive(nil, numbered(machines), func() (int, int) { return t.width, t.height }, func() time.Time { return t.clock }, false)
	return t
}

// next returns the lines of the next frame, without cursor movements.
func (t *terminal) next() []string {
	moves := regexp.MustCompile(` \x1b\[J\r|\r|\x1b\[(K|J|\d+A|\?7[lh])`)
	return strings.Split(strings.TrimSuffix(moves.ReplaceAllString(t.frame(false), ""), "\n"), "\n")
}

func (t *terminal) work(name string, phase machine.Phase, doing string) {
	t.Update(Update{Started: t.clock, Doing: doing, Status: machine.Status{Name: name, Phases: []machine.PhaseStart{{Phase: phase, At: t.clock}}}})
}

func (t *terminal) end(name string, started time.Time, result machine.Result) {
	t.Update(Update{Started: started, Status: machine.Status{Name: name, Result: &result}})
}

func failed(code machine.Code) machine.Result {
	return machine.FailedResult("", machine.Install, machine.Fail(code, "no"))
}

func TestFiveHundredMachinesFitOneScreen(t *testing.T) {
	term := newTerminal(500, 80, 24)
	term.work("m5", machine.Install, "waiting for the installer")
	term.clock = term.clock.Add(time.Minute)
	term.end("m0", morning(), machine.Result{Status: machine.Unchanged})
	term.end("m1", morning(), failed(machine.InstallFailed))
	term.end("m2", morning(), failed(machine.InstallFailed))
	term.end("m3", time.Time{}, failed(machine.RequirementFailed))
	term.end("m4", time.Time{}, machine.Result{Status: machine.Ready})
	term.Update(Update{Status: machine.Status{Name: "M6"}})
	dots := strings.Repeat(".", 79)
	want := []string{
		"5 of 500 ended in 1m0s",
		"=XX-#61" + dots[7:], dots, dots, dots, dots, dots, dots[:26],
		"[X] 2 failed  [-] 1 held back  [#] 1 ready  [=] 1 unchanged  [.] 493 queued",
		"[1] 1 preflight  [6] 1 install",
		"Failed: install-failed (m1 and 1 more)",
		"m5     1m0s in install      waiting for the installer",
		"m6       0s in preflight",
	}
	if diff := cmp.Diff(want, term.next()); diff != "" {
		t.Error(diff)
	}
	if frame := term.frame(false); frame != "" {
		t.Errorf("nothing changed, yet it drew %q", frame)
	}
}

func TestAFewMachinesGetARowEach(t *testing.T) {
	term := newTerminal(3, 80, 24)
	term.clock = term.clock.Add(2 * time.Minute)
	term.end("m0", morning(), machine.Result{Status: machine.Ready})
	term.end("m0", morning(), machine.Result{Status: machine.Ready})
	term.work("m1", machine.Reboot, "waiting for a restart")
	want := []string{
		"m0  ready after 2m0s",
		"m1  [####....] reboot            0s  waiting for a restart",
		"1 of 3 ended in 2m0s, about 4m left; 1 at work, 1 queued",
	}
	if diff := cmp.Diff(want, term.next()); diff != "" {
		t.Error(diff)
	}
}

func TestEveryFrameFitsAsTheTerminalIsResized(t *testing.T) {
	for _, machines := range []int{1, 7, 500, 20000} {
		term := newTerminal(machines, 80, 24)
		for _, name := range numbered(min(machines, 30)) {
			term.work(name, machine.Clone, "\x1b[2J\a\n\t"+strings.Repeat("待", 200))
		}
		for _, size := range [][2]int{{200, 50}, {2, 2}, {80, 24}, {3, 40}, {40, 3}, {20, 8}, {21, 9}} {
			term.width = size[0]
			term.height = size[1]
			rows := term.next()
			if len(rows) >= term.height || rows[0] == "" {
				t.Errorf("%d machines at %v: %q", machines, size, rows)
			}
			for _, row := range rows {
				if len([]rune(row))+strings.Count(row, "待") >= term.width || strings.ContainsAny(row, "\x1b\a\t") {
					t.Errorf("%d machines at %v: %q", machines, size, row)
				}
			}
		}
	}
}

func TestACellForSeveralMachinesShowsAFailure(t *testing.T) {
	term := newTerminal(20000, 80, 24)
	for _, name := range numbered(19999) {
		term.end(name, time.Time{}, machine.Result{Status: machine.Ready})
	}
	term.end("m19999", time.Time{}, failed(machine.NoAddress))
	rows := term.next()
	if want := strings.Repeat("#", 909) + "X[X] 1 failed"; !strings.HasSuffix(rows[0], "a cell is 22 machines") || !strings.HasPrefix(strings.Join(rows[1:], ""), want) {
		t.Errorf("got\n%s", strings.Join(rows, "\n"))
	}
}

func TestASecondRunOfAMachineReplacesTheFirst(t *testing.T) {
	term := newTerminal(2, 80, 24)
	term.work("m0", machine.CleanUp, "")
	term.end("m0", morning(), failed(machine.Cancelled))
	term.clock = term.clock.Add(time.Second)
	term.work("m0", machine.Destroy, "")
	if rows := term.next(); rows[len(rows)-1] != "0 of 2 ended in 1s; 1 at work, 1 queued" {
		t.Errorf("got %q", rows)
	}
}
