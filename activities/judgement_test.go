package activities

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

func TestWhichKeysStandInTheWay(t *testing.T) {
	const accepted, pending, rejected, denied = saltmaster.Accepted, saltmaster.Pending, saltmaster.Rejected, saltmaster.Denied
	for situation, test := range map[string]struct {
		keys    saltmaster.Keys
		replace []string
		code    machine.Code
		stale   []string
	}{
		"no key":                     {},
		"ours accepted":              {keys: saltmaster.Keys{accepted: "ours"}},
		"ours beside an old denial":  {keys: saltmaster.Keys{accepted: "ours", denied: "old"}},
		"only an old denial":         {keys: saltmaster.Keys{denied: "old"}},
		"only our own denial":        {keys: saltmaster.Keys{denied: "ours"}, stale: []string{"ours"}},
		"ours pending, once denied":  {keys: saltmaster.Keys{pending: "ours", denied: "ours"}},
		"another accepted":           {keys: saltmaster.Keys{accepted: "old"}, code: machine.KeyConflict},
		"another rejected":           {keys: saltmaster.Keys{accepted: "ours", rejected: "old"}, code: machine.KeyConflict},
		"ours rejected":              {keys: saltmaster.Keys{rejected: "ours"}, replace: []string{"ours"}, code: machine.KeyRejected},
		"stuck, and to be replaced":  {keys: saltmaster.Keys{accepted: "old", denied: "ours"}, replace: []string{"old"}, stale: []string{"old", "ours"}},
		"not the one to be replaced": {keys: saltmaster.Keys{pending: "new"}, replace: []string{"old"}, code: machine.KeyConflict},
	} {
		if code := machine.CodeOf(checkKeys("salt", "web", test.keys, "ours", test.replace)); code != test.code {
			t.Errorf("%s: got %q, want %q", situation, code, test.code)
		}
		if diff := cmp.Diff(test.stale, staleKeys(test.keys, "ours", test.replace)); diff != "" {
			t.Errorf("%s: stale keys: %s", situation, diff)
		}
	}
}

func TestIDFilterNeverForgetsAnEntry(t *testing.T) {
	var entries []string
	for i := range 5000 {
		entries = append(entries, entryName("salt", saltmaster.Pending, fmt.Sprint("old", i)))
	}
	filter := newIDFilter(entries)
	mistaken := 0
	for i := range entries {
		if !filter.mayHave(entryName("salt", saltmaster.Accepted, fmt.Sprint("old", i))) {
			t.Fatalf("old%d counts as new once it is accepted", i)
		}
		if filter.mayHave(entryName("salt", saltmaster.Accepted, fmt.Sprint("new", i))) {
			mistaken++
		}
	}
	if mistaken > 5 {
		t.Errorf("%d of 5000 new ids count as old", mistaken)
	}
	if newIDFilter(nil).mayHave("a") || !IDFilter(nil).mayHave("a") {
		t.Error("an empty master has no entry, and an unknown one may have any")
	}
}

func TestMinionWatchCountsExits(t *testing.T) {
	running := func(boot string, id int) guest.Service {
		return guest.Service{State: guest.ServiceRunning, BootID: boot, ProcessID: id}
	}
	paused := guest.Service{State: guest.ServicePaused, BootID: "a"}
	for situation, test := range map[string]struct {
		samples []guest.Service
		exits   int
	}{
		"steady":                      {[]guest.Service{running("a", 0), running("a", 7), running("a", 7)}, 0},
		"a reboot":                    {[]guest.Service{running("a", 7), running("b", 9)}, 0},
		"one long pause":              {[]guest.Service{running("a", 7), paused, paused, running("a", 9)}, 1},
		"new processes, never paused": {[]guest.Service{running("a", 7), running("a", 8), running("a", 0), running("a", 9)}, 2},
	} {
		var watch MinionWatch
		for _, sample := range test.samples {
			watch.see(sample)
		}
		if watch.Exits != test.exits {
			t.Errorf("%s: %d exits, want %d", situation, watch.Exits, test.exits)
		}
	}
}

func TestLogonPacing(t *testing.T) {
	paced := &target{step: &step{policy: machine.DefaultPolicy()}, Job: Job{Spec: machine.Spec{Guest: machine.Guest{Windows: &machine.Windows{}}}}}
	for _, test := range []struct {
		count int
		ago   time.Duration
		waits bool
	}{{0, 0, false}, {1, 70 * time.Second, true}, {7, 80 * time.Second, false}, {8, 9 * time.Minute, true}, {8, 11 * time.Minute, false}} {
		wait := paced.pace("", machine.Refusals{Count: test.count, Last: time.Now().Add(-test.ago)})
		if (wait != nil) != test.waits {
			t.Errorf("%d refusals, the last %s ago: got %v", test.count, test.ago, wait)
		}
	}
}

func TestADomainAccountIsTriedByOneMachineAtATime(t *testing.T) {
	var gates accountGates
	if gates.of("Administrator") != nil || gates.of(`.\Administrator`) != nil || gates.of(`LAB\svc`) != gates.of(`lab\SVC`) {
		t.Fatal("only a domain account has a gate, and it has one")
	}
	gate := gates.of(`LAB\svc`)
	login := machine.Login{Username: `LAB\svc`}
	a := &target{step: &step{policy: machine.DefaultPolicy()}}
	b := &target{step: &step{policy: machine.DefaultPolicy()}}
	if gate.enter(a, login) != nil || gate.enter(b, login) == nil {
		t.Fatal("exactly one machine may try first")
	}
	gate.leave(a, transport.ErrLogonRefused)
	if gate.enter(b, login) == nil {
		t.Fatal("one machine's refusal must pace the other")
	}
	gate.leave(a, nil)
	if gate.enter(a, login) != nil || gate.enter(b, login) != nil {
		t.Fatal("an account that has worked holds nobody up")
	}
}

func TestReadyAndGivenUpExcludeEachOther(t *testing.T) {
	machineAt := func() *target {
		return &target{step: &step{}, Job: Job{VM: machine.VM{Marker: &machine.Marker{Phase: machine.Accept}}}}
	}
	givenUp := machineAt()
	if err := givenUp.giveUp(t.Context()); err != nil || machine.CodeOf(givenUp.markReady(t.Context())) != machine.Busy || givenUp.marker().Ready() {
		t.Errorf("a machine that was given up became %+v (%v)", givenUp.marker(), err)
	}
	ready := machineAt()
	if err := errors.Join(ready.markReady(t.Context()), ready.giveUp(t.Context())); err != nil || !ready.marker().Ready() || ready.marker().Withdrawn {
		t.Errorf("a machine that was ready became %+v (%v)", ready.marker(), err)
	}
}
