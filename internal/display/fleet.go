package display

import (
	"slices"
	"strings"
	"time"

	"example.com/muster/machine"
)

const (
	// smallFleet is the most machines whose warnings and outcomes are all written one by one.
	smallFleet = 10
	// clockSlack allows for Temporal's clock, and for runs that were started
	// just before the view was.
	clockSlack = 5 * time.Second
)

// run is what is known of one machine.
type run struct {
	name, profile string
	// started is zero while the machine is queued, and if it ended unseen.
	started, ended time.Time
	phases         []machine.PhaseStart
	doing          string
	result         *machine.Result
	// joined means that it began before this command did.
	joined bool
	// written is how much of the run has been printed.
	written written
}

func (r *run) queued() bool { return r.result == nil && r.started.IsZero() }

func (r *run) phase() machine.Phase { return machine.Status{Phases: r.phases}.Phase() }

// entered is when the current phase began.
func (r *run) entered() time.Time {
	if len(r.phases) == 0 {
		return r.started
	}
	return r.phases[len(r.phases)-1].At
}

// ending says how and when a finished run ended.
func (r *run) ending() string {
	text := string(r.result.Status)
	if r.result.Failure != nil {
		text += " (" + string(r.result.Failure.Code) + ")"
	}
	if !r.started.IsZero() {
		text += " after " + Elapsed(r.ended.Sub(r.started))
	}
	return text
}

// fleet is the state that the updates have built up. It is not safe for concurrent use.
type fleet struct {
	began  time.Time
	runs   []*run
	byName map[string]*run
	active map[*run]struct{}
	// ended counts the finished runs, and failed and held some of those.
	ended, failed, held int
	estimator           estimator
}

func newFleet(names []string, began time.Time) *fleet {
	f := &fleet{began: began, byName: make(map[string]*run, len(names)), active: map[*run]struct{}{}, estimator: newEstimator(began)}
	for _, name := range names {
		f.find(name)
	}
	return f
}

func (f *fleet) find(name string) *run {
	key := strings.ToLower(name)
	if f.byName[key] == nil {
		f.byName[key] = &run{name: OneLine(name)}
		f.runs = append(f.runs, f.byName[key])
	}
	return f.byName[key]
}

func (f *fleet) large() bool { return len(f.runs) > smallFleet }

func (f *fleet) queued() int { return len(f.runs) - f.ended - len(f.active) }

// record takes in an update. It returns the run, and whether it has just ended.
func (f *fleet) record(u Update, now time.Time) (r *run, ended bool) {
	r = f.find(u.Name)
	// One command may see two runs of a machine, as when destroy cancels a build.
	if len(r.phases) > 0 && u.Started.After(r.entered()) && !u.Started.Equal(r.started) {
		f.count(r, -1)
		*r = run{name: r.name}
	}
	if r.result != nil {
		return r, false
	}
	unseen := r.queued()
	switch {
	case !u.Started.IsZero():
		r.started = u.Started
	case unseen && u.Result == nil:
		r.started = now
	}
	r.joined = !r.started.IsZero() && r.started.Before(f.began.Add(-clockSlack))
	if len(u.Phases) > 0 {
		r.phases = slices.Clone(u.Phases)
	}
	if u.Profile != "" {
		r.profile = u.Profile
	}
	r.doing = u.Doing
	r.result = u.Result
	if unseen {
		f.estimator.noteStart(r)
	}
	if r.result == nil {
		f.active[r] = struct{}{}
		return r, false
	}
	r.ended = now
	delete(f.active, r)
	f.count(r, 1)
	f.estimator.noteEnd(r)
	return r, true
}

func (f *fleet) count(r *run, by int) {
	if r.result == nil {
		return
	}
	f.ended += by
	switch {
	case heldBack(r.result.Failure):
		f.held += by
	case r.result.Status == machine.Failed:
		f.failed += by
	}
}

// heldBack reports whether a machine failed only because others did.
func heldBack(failure *machine.Failure) bool {
	return failure != nil && (failure.Code == machine.RequirementFailed || failure.Code == machine.NotStarted)
}
