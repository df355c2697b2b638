package display

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"example.com/muster/machine"
)

func morning() time.Time { return time.Date(2026, 1, 2, 10, 0, 0, 0, time.Local) }

func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("m%d", i)
	}
	return names
}

// simulation is a fleet that goes through a sliding window.
type simulation struct {
	machines, parallel int
	// unchanged, quick and failing pick machines that need nothing, take a quarter
	// of the time, and fail halfway.
	unchanged, quick, failing func(i int, dice *rand.Rand) bool
	// joined machines have been paused overnight, a few phases in.
	joined int
	// sparse leaves out every update between a machine's start and its end.
	sparse bool
}

type timedUpdate struct {
	at time.Time
	Update
}

func (s simulation) updates(dice *rand.Rand) []timedUpdate {
	usual := []float64{3, 90, 240, 60, 10, 120, 10, 15}
	var updates []timedUpdate
	free := slices.Repeat([]time.Time{morning()}, s.parallel)
	for i, name := range numbered(s.machines) {
		is := func(pick func(int, *rand.Rand) bool) bool { return pick != nil && pick(i, dice) }
		slices.SortFunc(free, time.Time.Compare)
		at := free[0]
		phases := machine.ProvisionPhases()
		pace := 1.0
		u := Update{Started: at, Status: machine.Status{Name: name, Profile: "windows"}}
		result := machine.Result{Status: machine.Ready}
		switch {
		case i < s.joined:
			u.Started = at.Add(-12 * time.Hour)
			u.Phases = []machine.PhaseStart{{Phase: machine.Reboot, At: u.Started}}
			phases = phases[4:]
		case is(s.unchanged):
			phases = phases[:1]
			result.Status = machine.Unchanged
		case is(s.quick):
			u.Profile = "linux"
			pace = 0.25
		case is(s.failing):
			phases = phases[:3]
			result = machine.FailedResult(name, machine.Customize, machine.Fail(machine.NoAddress, "none"))
		}
		updates = append(updates, timedUpdate{at, u})
		for _, phase := range phases {
			if !s.sparse {
				u.Phases = append(slices.Clip(u.Phases), machine.PhaseStart{Phase: phase, At: at})
				updates = append(updates, timedUpdate{at, u})
			}
			took := usual[slices.Index(machine.ProvisionPhases(), phase)] * pace * math.Exp(0.25*dice.NormFloat64())
			at = at.Add(time.Duration(took * float64(time.Second)))
		}
		u.Result = &result
		free[0] = at
		updates = append(updates, timedUpdate{at, u})
	}
	slices.SortStableFunc(updates, func(a, b timedUpdate) int { return a.at.Compare(b.at) })
	return updates
}

// errors asks for the estimate at 50 even steps. It returns how far off each
// answer was, as a share of the whole run.
func (s simulation) errors(t *testing.T, seed uint64) (errs []float64) {
	updates := s.updates(rand.New(rand.NewPCG(seed, 0)))
	f := newFleet(numbered(s.machines), morning())
	end := updates[len(updates)-1].at
	built := false
	whole := end.Sub(morning())
	for step := range time.Duration(50) {
		now := morning().Add(whole / 50 * step)
		for ; !updates[0].at.After(now); updates = updates[1:] {
			f.record(updates[0].Update, updates[0].at)
			built = built || (updates[0].Result != nil && updates[0].Result.Status == machine.Ready)
		}
		if left, known := f.estimator.left(f.active, f.queued(), now); known {
			if !built {
				t.Fatalf("an estimate of %s came before any machine was built", left)
			}
			errs = append(errs, math.Abs(float64(left-end.Sub(now)))/float64(whole))
		}
	}
	return errs
}

func TestTheEstimateOnSimulatedFleets(t *testing.T) {
	chance := func(p float64) func(int, *rand.Rand) bool {
		return func(_ int, dice *rand.Rand) bool { return dice.Float64() < p }
	}
	between := func(from, to int) func(int, *rand.Rand) bool {
		return func(i int, _ *rand.Rand) bool { return i >= from && i < to }
	}
	for _, c := range []struct {
		name string
		simulation
		mean, worst float64
	}{
		{"500 alike", simulation{machines: 500, parallel: 20}, 0.03, 0.2},
		{"12 alike", simulation{machines: 12, parallel: 4}, 0.08, 0.3},
		{"starts and ends only", simulation{machines: 500, parallel: 20, sparse: true}, 0.03, 0.2},
		{"a tenth fail", simulation{machines: 500, parallel: 20, failing: chance(0.1)}, 0.03, 0.2},
		{"the first were paused overnight", simulation{machines: 200, parallel: 20, joined: 20}, 0.04, 0.25},
		{"the first 400 unchanged", simulation{machines: 500, parallel: 10, unchanged: between(0, 400)}, 0.04, 0.25},
		{"400 unchanged after the first", simulation{machines: 500, parallel: 10, unchanged: between(1, 401)}, 0.04, 0.25},
		{"four in five unchanged", simulation{machines: 500, parallel: 10, unchanged: chance(0.8)}, 0.1, 0.5},
		{"two profiles", simulation{machines: 500, parallel: 20, quick: chance(0.5)}, 0.08, 0.7},
	} {
		t.Run(c.name, func(t *testing.T) {
			const seeds = 10
			var errs []float64
			for seed := range uint64(seeds) {
				errs = append(errs, c.errors(t, seed)...)
			}
			if len(errs) < seeds*50/2 {
				t.Fatalf("only %d estimates", len(errs))
			}
			mean := 0.0
			for _, e := range errs {
				mean += e / float64(len(errs))
			}
			t.Logf("an estimate %d%% of the time, off by %.1f%% of the run on average and %.1f%% at worst", len(errs)*2/seeds, 100*mean, 100*slices.Max(errs))
			if mean > c.mean || slices.Max(errs) > c.worst {
				t.Errorf("want at most %.0f%% and %.0f%%", 100*c.mean, 100*c.worst)
			}
		})
	}
}

func TestTheEstimateIsWithdrawnWhenTheLastMachineIsStuck(t *testing.T) {
	f := newFleet(numbered(2), morning())
	f.record(Update{Started: morning().Add(time.Minute), Status: machine.Status{Name: "m1"}}, morning().Add(time.Minute))
	f.record(Update{Started: morning(), Status: machine.Status{Name: "m0", Result: &machine.Result{Status: machine.Ready}}}, morning().Add(5*time.Minute))
	for after, want := range map[time.Duration]string{5 * time.Minute: "1 of 2 ended in 5m0s, about 60s left", time.Hour: "1 of 2 ended in 1h0m0s"} {
		if got := f.headline(morning().Add(after)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
