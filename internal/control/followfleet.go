package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	historypb "go.temporal.io/api/history/v1"

	"example.com/muster/activities"
	"example.com/muster/internal/sleep"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// looksPerInterval bounds the load of showing a wide window: its members are looked
// at in turn. Their starts and ends are known at once all the same.
const looksPerInterval = 10

// fleetFollower is the state of one FollowFleet. Only its loop touches it.
type fleetFollower struct {
	*Controller
	fleet  Fleet
	watch  Watcher
	roster roster
	// turns are the members at work, the one looked at longest ago first.
	turns  []*seat
	atWork map[*seat]*effort
	told   map[*seat]bool
	lanes  map[string]bool
	crew   *crew
	// runID and closing are the fleet's run, and its latest event.
	runID   string
	closing *historypb.HistoryEvent
}

// effort is what this process does for one member at work.
type effort struct {
	// advancing is the queue of the run that it works on, and stop ends that.
	advancing string
	stop      func()
}

// pageNews is one event of a page, or the end of its history.
type pageNews struct {
	page  string
	event *historypb.HistoryEvent
	err   error
}

// FollowFleet advances a fleet and its members, and tells watch about them, until
// it has told of each one's result. After an error the fleet is still open.
func (c *Controller) FollowFleet(ctx context.Context, fleet Fleet, watch Watcher) error {
	ctx, cancel := context.WithCancelCause(ctx)
	f := &fleetFollower{
		Controller: c, fleet: fleet, watch: watch, crew: newCrew(ctx, cancel),
		atWork: map[*seat]*effort{}, told: map[*seat]bool{}, lanes: map[string]bool{},
	}
	defer f.crew.dismiss()

	news := make(chan pageNews, 256)
	open := 0
	followed := 0
	follow := func(page string) {
		open++
		f.crew.hire(func() (func(), error) { return c.advance(page, fleet.queue) })
		f.crew.Go(func() { c.followPage(ctx, page, news) })
	}
	follow(fleet.ID)
	ticks := time.NewTicker(followInterval)
	defer ticks.Stop()
	for open > 0 {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticks.C:
			f.lookAround(ctx)
		case item := <-news:
			if item.err != nil {
				return item.err
			}
			if item.event == nil {
				open--
				continue
			}
			if item.page == fleet.ID {
				f.closing = item.event
				f.runID = cmp.Or(f.runID, item.event.GetWorkflowExecutionStartedEventAttributes().GetOriginalExecutionRunId())
			}
			for _, s := range f.roster.apply(item.event) {
				f.react(ctx, s)
			}
			for ; followed < len(f.roster.pages); followed++ {
				follow(f.roster.pages[followed])
			}
		}
	}
	restarted, err := f.wasRestarted(ctx)
	if err != nil {
		return err
	}
	if restarted {
		return c.FollowFleet(ctx, fleet, watch)
	}
	return f.seeOut(ctx)
}

// followPage sends each event once, however often the history must be reopened.
func (c *Controller) followPage(ctx context.Context, page string, news chan<- pageNews) {
	send := func(item pageNews) {
		select {
		case news <- item:
		case <-ctx.Done():
		}
	}
	var last int64
	for lastSeen := time.Now(); ; {
		err := c.readHistory(ctx, page, true, func(event *historypb.HistoryEvent) {
			if event.GetEventId() > last {
				last = event.GetEventId()
				send(pageNews{page: page, event: event})
			}
		})
		if err == nil || activities.IsNotFound(err) {
			send(pageNews{page: page})
			return
		}
		// A quiet fleet has no events, so only an answer shows that Temporal is there.
		if _, down := c.Temporal.DescribeWorkflowExecution(ctx, page, ""); down == nil {
			lastSeen = time.Now()
		}
		if time.Since(lastSeen) > outagePatience || !sleep.For(ctx, time.Second) {
			send(pageNews{page: page, err: err})
			return
		}
	}
}

func (f *fleetFollower) react(ctx context.Context, s *seat) {
	if f.told[s] || s.lane == "" && !s.ended {
		return
	}
	if f.atWork[s] == nil {
		f.atWork[s] = &effort{stop: func() {}}
		f.turns = append(f.turns, s)
	}
	if s.ended {
		f.look(ctx, s)
		return
	}
	if f.Local != nil && !f.lanes[s.lane] {
		// A lane keeps its worker, which so is ready for the next member.
		lane := s.lane
		f.lanes[lane] = true
		f.crew.hire(func() (func(), error) { return f.Local.Acquire(lane) })
	}
	if s.joining {
		f.look(ctx, s)
	} else if s.runID != "" {
		f.work(s, s.lane)
		f.watch(Run{Status: machine.Status{Name: s.request.Name, Profile: s.request.Profile}, Open: true, Started: s.started})
	}
}

// work moves this process's effort for a member to the run on queue.
func (f *fleetFollower) work(s *seat, queue string) {
	if e, id := f.atWork[s], workflows.ID(s.request.Name); e.advancing != queue {
		e.stop()
		e.advancing = queue
		e.stop = f.crew.hire(func() (func(), error) { return f.advance(id, queue) })
	}
}

func (f *fleetFollower) lookAround(ctx context.Context) {
	for looks, left := 0, len(f.turns); left > 0 && looks < looksPerInterval; left-- {
		s := f.turns[0]
		f.turns = f.turns[1:]
		if !f.told[s] {
			looks++
			f.look(ctx, s)
			f.turns = append(f.turns, s)
		}
	}
}

// look tells how a member stands. One that fails is made up for at its next turn.
func (f *fleetFollower) look(ctx context.Context, s *seat) {
	if s.failure != nil {
		f.tell(s, unstarted(s.request, s.failure))
		return
	}
	if s.runID == "" && !s.joining {
		return
	}
	run, err := f.describe(ctx, s.request.Name, s.runID)
	switch {
	case errors.Is(err, ErrNoRun) && s.runID != "":
		f.tell(s, unstarted(s.request, machine.Fail(machine.TemporalUnreachable, "Temporal no longer remembers how its run ended").
			WithRemedy("Run the same command again.")))
	case err != nil:
	case s.runID != "" && run.Result != nil:
		f.tell(s, run)
	case s.runID != "":
		f.watch(run)
	case run.Open && f.mayAdvance(ctx, s, run):
		f.work(s, run.queue)
		f.watch(run)
	}
}

// mayAdvance keeps a paused run paused, unless the member joins or has cancelled it.
func (f *fleetFollower) mayAdvance(ctx context.Context, s *seat, holder Run) bool {
	claim := workflows.ClaimFor(f.roster.workflow, s.request)
	if f.atWork[s].advancing == holder.queue || claim.Displaces && holder.cancelling {
		return true
	}
	difference, err := claim.Difference(ctx, f.Temporal, holder.Workflow, holder.RunID)
	return err == nil && difference == ""
}

func (f *fleetFollower) tell(s *seat, run Run) {
	f.told[s] = true
	if e := f.atWork[s]; e != nil {
		e.stop()
		delete(f.atWork, s)
	}
	f.watch(run)
}

// seeOut follows what a closed fleet has left: children that are cleaning up, and
// members that it never came to.
func (f *fleetFollower) seeOut(ctx context.Context) error {
	if message := f.closing.GetWorkflowExecutionFailedEventAttributes().GetFailure(); message.GetApplicationFailureInfo().GetType() == string(machine.BadInput) {
		return fmt.Errorf("the fleet %s did not begin: %s", f.fleet.ID, message.GetMessage())
	}
	var following sync.WaitGroup
	failures := make([]error, len(f.roster.order))
	for i, s := range f.roster.order {
		switch {
		case f.told[s]:
		case s.runID == "":
			f.tell(s, unstarted(s.request, machine.Fail(machine.NotStarted, "its fleet was ended first").WithRemedy("Run the same command again.")))
		default:
			following.Go(func() { failures[i] = f.Follow(ctx, s.request.Name, s.runID, f.watch) })
		}
	}
	following.Wait()
	return cmp.Or(failures...)
}
