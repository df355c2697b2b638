package display

import (
	"math"
	"slices"
	"sort"
	"time"

	"example.com/muster/machine"
)

const (
	// maxSamples is how many recent machines an estimate is based on.
	maxSamples = 128
	// implausible is the probability below which an unbroken series of machines that needed
	// work is taken to mean that all the rest will.
	implausible = 0.001
)

// stage names a part of the runs of a profile. Without a phase it is the whole
// run, and without a profile it is that of any machine.
type stage struct {
	profile string
	phase   machine.Phase
}

// sample is how long one machine spent in a stage, and then until its end.
type sample struct{ inside, after time.Duration }

// estimator predicts the end of a fleet from what this command has seen of it.
type estimator struct {
	began   time.Time
	samples map[stage][]sample
	// order has the runs as they started.
	order []*run
	// first is the earliest start, and busy the time taken by the finished runs.
	first time.Time
	busy  time.Duration
	// longestNoOp is the longest run of a machine that needed no work.
	longestNoOp time.Duration
}

func newEstimator(began time.Time) estimator {
	return estimator{began: began, samples: map[stage][]sample{}}
}

func (e *estimator) noteStart(r *run) {
	e.order = append(e.order, r)
	if start := e.notBefore(r.started); !r.started.IsZero() && (e.first.IsZero() || start.Before(e.first)) {
		e.first = start
	}
}

func (e *estimator) noteEnd(r *run) {
	if r.started.IsZero() || heldBack(r.result.Failure) {
		return
	}
	took := r.ended.Sub(e.notBefore(r.started))
	e.busy += took
	if leftAlone(r.result) {
		e.longestNoOp = max(e.longestNoOp, took)
		return
	}
	if r.result.Status == machine.Failed {
		return
	}
	if !r.joined {
		e.learn(stage{profile: r.profile}, sample{inside: took})
	}
	end := r.ended
	for _, start := range slices.Backward(r.phases) {
		// A phase that was entered before this command began may include a pause.
		if r.joined && start.At.Before(e.began) {
			break
		}
		e.learn(stage{r.profile, start.Phase}, sample{end.Sub(start.At), r.ended.Sub(end)})
		end = start.At
	}
}

func (e *estimator) learn(of stage, s sample) {
	for _, key := range slices.Compact([]stage{of, {phase: of.phase}}) {
		kept := e.samples[key]
		e.samples[key] = append(kept[max(len(kept)-maxSamples+1, 0):], s)
	}
}

func (e *estimator) notBefore(t time.Time) time.Time {
	if t.Before(e.began) {
		return e.began
	}
	return t
}

func leftAlone(result *machine.Result) bool {
	return result != nil && (result.Status == machine.Unchanged || result.Status == machine.Unmanaged)
}

// left estimates the time until the last machine ends. It knows nothing until a
// machine has been built, nor when the end hangs on one that is like none before.
func (e *estimator) left(active map[*run]struct{}, queued int, now time.Time) (left time.Duration, known bool) {
	if len(active)+queued == 0 || (queued > 0 && len(e.samples[stage{}]) == 0) {
		return 0, false
	}
	remaining := make(map[*run]time.Duration, len(active))
	free := make([]time.Duration, 0, len(active))
	busy := e.busy
	for r := range active {
		timeLeft, usual := e.timeLeft(r, now)
		if !usual && queued == 0 {
			return 0, false
		}
		remaining[r] = timeLeft
		free = append(free, timeLeft)
		left = max(left, timeLeft)
		busy += now.Sub(e.notBefore(r.started))
	}
	if queued == 0 {
		return left, true
	}
	each, share := e.demand(remaining, now)
	if each <= 0 || !now.After(e.first) {
		return 0, false
	}
	// Fewer than usual are at work between one machine's end and the next one's start.
	usual := max(int(math.Round(float64(busy)/float64(now.Sub(e.first)))), 1)
	free = append(free, make([]time.Duration, max(usual-len(free), 0))...)
	return max(left, lastEnd(free, int(math.Ceil(share*float64(queued))), each)), true
}

// timeLeft estimates the time until a run ends, from the machines that spent at least as long
// in its present phase. usual is false if it has been there far longer than any of them.
func (e *estimator) timeLeft(r *run, now time.Time) (timeLeft time.Duration, usual bool) {
	phase := r.phase()
	since := r.entered()
	if len(r.phases) == 0 || len(e.samples[stage{phase: phase}]) == 0 {
		if phase == machine.CleanUp {
			return 0, len(e.samples) > 0
		}
		phase = ""
		since = r.started
	}
	samples := e.samples[stage{r.profile, phase}]
	if len(samples) == 0 {
		samples = e.samples[stage{phase: phase}]
	}
	if len(samples) == 0 {
		return 0, false
	}
	spent := now.Sub(e.notBefore(since))
	var more, after, longest time.Duration
	slower := 0
	for _, s := range samples {
		after += s.after
		longest = max(longest, s.inside)
		if s.inside > spent {
			more += s.inside - spent
			slower++
		}
	}
	inPhase := more / time.Duration(max(slower, 1))
	afterPhase := after / time.Duration(len(samples))
	return inPhase + afterPhase, spent <= 2*longest+clockSlack
}

// demand estimates what share of the queued machines will need work, and how long each will
// take, from the machines that started last. It counts those that are still running too, since
// the quick ones end first and would skew the estimate.
func (e *estimator) demand(remaining map[*run]time.Duration, now time.Time) (each time.Duration, share float64) {
	var total time.Duration
	var worked, skipped, between, streak int
	for _, r := range slices.Backward(e.order) {
		if worked == maxSamples {
			break
		}
		switch {
		case leftAlone(r.result):
			skipped++
			continue
		case r.joined, r.started.IsZero():
			continue
		case r.result != nil && heldBack(r.result.Failure):
			continue
		case r.result != nil:
			total += r.ended.Sub(r.started)
		case now.Sub(r.started) <= e.longestNoOp:
			continue
		default:
			total += now.Sub(r.started) + remaining[r]
		}
		// Those left alone before any work began say nothing about the rest of a map.
		worked++
		between = skipped
		if skipped == 0 {
			streak++
		}
	}
	if worked == 0 {
		return 0, 0
	}
	share = float64(worked) / float64(worked+between)
	if math.Pow(share, float64(streak)) < implausible {
		share = 1
	}
	return total / time.Duration(worked), share
}

// lastEnd returns when the last of n equal jobs ends, in slots that come free at the given
// times.
func lastEnd(free []time.Duration, n int, each time.Duration) time.Duration {
	const step = 100 * time.Millisecond
	limit := slices.Max(free) + time.Duration(n/len(free)+1)*each
	return step * time.Duration(sort.Search(int(limit/step)+1, func(steps int) bool {
		done := 0
		for _, at := range free {
			done += int(max(time.Duration(steps)*step-at, 0) / each)
		}
		return done >= n
	}))
}
