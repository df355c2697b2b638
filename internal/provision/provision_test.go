package provision

import (
	"errors"
	"testing"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/session"
	"example.com/muster/internal/step"
	"example.com/muster/internal/target"
	"example.com/muster/machine"
)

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
		var watch step.MinionWatch
		for _, sample := range test.samples {
			recordSample(&watch, sample)
		}
		if watch.Exits != test.exits {
			t.Errorf("%s: %d exits, want %d", situation, watch.Exits, test.exits)
		}
	}
}

func TestReadyAndWithdrawnExcludeEachOther(t *testing.T) {
	machineAt := func() *Build {
		return &Build{Session: &session.Session{Target: &target.Target{Step: &step.Step{}, Job: target.Job{VM: machine.VM{Marker: &machine.Marker{Phase: machine.Accept}}}}}}
	}
	givenUp := machineAt()
	if err := givenUp.markWithdrawn(t.Context()); err != nil || machine.CodeOf(givenUp.markReady(t.Context())) != machine.Busy || givenUp.Marker().Ready() {
		t.Errorf("a machine that was given up became %+v (%v)", givenUp.Marker(), err)
	}
	ready := machineAt()
	if err := errors.Join(ready.markReady(t.Context()), ready.markWithdrawn(t.Context())); err != nil || !ready.Marker().Ready() || ready.Marker().Withdrawn {
		t.Errorf("a machine that was ready became %+v (%v)", ready.Marker(), err)
	}
}
