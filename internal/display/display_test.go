package display

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/machine"
)

func TestAGuestsLogCannotDriveTheTerminal(t *testing.T) {
	var out strings.Builder
	Failure(&out, "web", machine.Fail(machine.InstallFailed, "log:\r\n\x1b[2Jready\u202e é").WithRemedy("Read it."))
	if diff := cmp.Diff("\nweb: install-failed\n  log:\n  \ufffd[2Jready\ufffd é\n  Next: Read it.\n", out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestYAMLKeepsTextAsText(t *testing.T) {
	var out strings.Builder
	if err := YAML.Write(&out, map[string]any{"a": "no", "b": "0123", "c": 5, "d": []string{}, "e": "44:44:41"}, nil); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff("a: \"no\"\nb: \"0123\"\nc: 5\nd: []\ne: \"44:44:41\"\n", out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestLinesTellEachThingOnce(t *testing.T) {
	var out strings.Builder
	start := time.Date(2026, 1, 2, 10, 0, 0, 0, time.Local)
	now := start
	progress := newLines(&out, []string{"web"}, func() time.Time { return now })
	u := Update{Started: start, Status: machine.Status{
		Name: "web", Warnings: []string{"mind this"},
		Phases: []machine.PhaseStart{{Phase: machine.Preflight, At: start}, {Phase: machine.Clone, At: start}},
	}}
	for second := range 7 {
		now = start.Add(time.Duration(second) * time.Second)
		u.Doing = fmt.Sprintf("waiting for the clone (%d%%)", second)
		progress.Update(u)
	}
	u.Doing = ""
	u.Result = &machine.Result{Status: machine.Ready}
	progress.Update(u)
	progress.Update(u)
	want := `10:00:00 web: preflight
10:00:00 web: clone
10:00:00 web: warning: mind this
10:00:00 web: clone: waiting for the clone (0%)
10:00:05 web: clone: waiting for the clone (5%)
10:00:06 web: ready after 6s
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestTheLogOfALargeFleetIsSummedUp(t *testing.T) {
	var out strings.Builder
	now := morning()
	progress := newLines(&out, numbered(20), func() time.Time { return now })
	for _, name := range append(numbered(7), "m3") {
		progress.Update(Update{Started: now, Status: machine.Status{Name: name, Warnings: []string{name + " has no agent"}}})
	}
	now = now.Add(5 * time.Minute)
	progress.Update(Update{Started: morning(), Status: machine.Status{Name: "m0", Result: &machine.Result{Status: machine.Ready}}})
	progress.Update(Update{Status: machine.Status{Name: "m19", Result: new(failed(machine.NotStarted))}})
	progress.tick()
	progress.Close()
	want := `10:00:00 m0: warning: m0 has no agent
10:05:00 m0: ready after 5m0s
10:05:00 m19: failed (not-started)
10:05:00 2 of 20 ended in 5m0s, about 10m left; 1 held back, 6 at work, 12 queued
10:05:00 7 machines had the warning "m0 has no agent": m0, m1, m2, m3, m4 and 2 more
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
