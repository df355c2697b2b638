package control

import (
	"context"
	"errors"
	"slices"
	"testing"

	historypb "go.temporal.io/api/history/v1"

	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// testFleet is a fleet whose workflow the test plays, by writing its history.
type testFleet struct {
	Fleet
	f        *fixture
	workflow string
	page     *execution
}

const testMap = "/etc/salt/test.map"

func mapRequest(name string) machine.Request {
	request := requestFor(name)
	request.MapPath = testMap
	return request
}

// startFleet starts a fleet with a page for each name, so that all but the first come as signals.
func (f *fixture) startFleet(workflow string, names ...string) testFleet {
	f.t.Helper()
	var pages [][]workflows.Member
	for _, name := range names {
		pages = append(pages, []workflows.Member{{Request: mapRequest(name)}})
	}
	fleet, err := f.c.StartFleet(f.t.Context(), workflows.FleetInput{Workflow: workflow}, pages)
	must(f.t, err)
	return testFleet{Fleet: fleet, f: f, workflow: workflow, page: f.awaitOpen(fleet.ID, workflows.FleetName)}
}

func (p testFleet) record(events ...*historypb.HistoryEvent) {
	p.f.do(func() {
		for _, event := range events {
			p.page.append(event)
		}
	})
}

func (p testFleet) close(event *historypb.HistoryEvent) { p.f.do(func() { p.page.close(event) }) }

func (p testFleet) startMember(name, lane string) *execution {
	e := p.f.openOn(lane, p.workflow, mapRequest(name))
	p.record(childInitiated(e.id, lane), childStarted(e, p.workflow))
	return e
}

func (p testFleet) finishMember(e *execution, outcome machine.Outcome) {
	p.f.finish(e, outcome)
	p.record(childCompleted(e))
}

// startPage starts a further page of the fleet, as a child of this one.
func (p testFleet) startPage() testFleet {
	next := p
	p.f.do(func() { next.page = p.f.create(p.ID+"/2", workflows.FleetPageName, p.queue, nil) })
	p.record(childStarted(next.page, workflows.FleetPageName))
	return next
}

func (p testFleet) follow() *call {
	return p.f.background(func(ctx context.Context, watch Watcher) error { return p.f.c.FollowFleet(ctx, p.Fleet, watch) })
}

func (f *fixture) queuedNames() []string {
	f.t.Helper()
	queued, err := f.c.Queued(f.t.Context())
	must(f.t, err)
	return Names(queued)
}

func TestAFleetIsFollowedAcrossItsPages(t *testing.T) {
	f := newLocal(t)
	fleet := f.startFleet(workflows.ProvisionName, "a", "b", "c")
	call := fleet.follow()
	f.awaitWorkers(fleet.ID, 1)

	a := fleet.startMember("a", "lane-1")
	f.awaitWorkers(a.id, 1)
	f.enter(a, machine.Install)
	call.awaitSeen("a's phase", func(run Run) bool { return run.Name == "a" && run.Phase() == machine.Install })
	fleet.finishMember(a, machine.Ready)
	f.awaitWorkers(a.id, 0)
	f.await("the lane keeps one worker", func() bool { return f.pollers["lane-1"] == 1 })

	second := fleet.startPage()
	f.awaitWorkers(second.page.id, 1)
	second.finishMember(second.startMember("b", "lane-1"), machine.Failed)
	second.record(settled(workflows.Settled{Name: "c", Failure: machine.Fail(machine.RequirementFailed, "b failed")}))
	second.close(completed(nil))
	fleet.close(completed(nil))

	call.wantOutcomes(outcomes{"a": machine.Ready, "b": machine.Failed, "c": machine.Failed})
	wantFailure(t, call.results()["c"], machine.RequirementFailed)
}

func TestAFleetPausesWithItsFollowerAndResumesFromItsHistory(t *testing.T) {
	f := newLocal(t)
	fleet := f.startFleet(workflows.ProvisionName, "done", "running", "queued")
	first := fleet.follow()
	fleet.finishMember(fleet.startMember("done", "lane-1"), machine.Ready)
	member := fleet.startMember("running", "lane-1")
	f.awaitWorkers(member.id, 1)
	first.cancel()
	if first.wait() == nil {
		t.Error("an interrupted follower returned no error")
	}

	runs, err := f.c.All(t.Context(), true)
	must(t, err)
	equal(t, "open", Names(runs), []string{"running", "queued"})
	equal(t, "states", f.c.States(t.Context(), runs), []string{StatePaused, StatePaused})
	found, err := f.c.Fleets(t.Context())
	must(t, err)
	equal(t, "unfinished", found[0].Unfinished(), []string{"running", "queued"})

	fleet.Fleet = found[0]
	second := fleet.follow()
	f.awaitWorkers(member.id, 1)
	fleet.finishMember(member, machine.Ready)
	fleet.finishMember(fleet.startMember("queued", "lane-1"), machine.Ready)
	fleet.close(completed(nil))
	second.wantOutcomes(outcomes{"done": machine.Ready, "running": machine.Ready, "queued": machine.Ready})
}

func TestAFleetAdvancesOnlyTheRunsThatItJoins(t *testing.T) {
	f := newLocal(t)
	other := f.open(workflows.StopName, mapRequest("other"))
	same := f.open(workflows.ProvisionName, mapRequest("same"))
	f.onAdvance = func(id string) error {
		if id == other.id {
			return errors.New("a paused run of another kind was given a worker")
		}
		return nil
	}
	fleet := f.startFleet(workflows.ProvisionName, "other", "same")
	call := fleet.follow()
	for _, holder := range []*execution{other, same} {
		fleet.record(childInitiated(holder.id, "lane-1"), childRefused(holder.id))
	}
	f.awaitWorkers(same.id, 1)
	f.finish(same, machine.Ready)
	fleet.record(settled(
		workflows.Settled{Name: "same", RunID: same.runID},
		workflows.Settled{Name: "other", Failure: machine.Fail(machine.Busy, "it has an open run")},
	))
	fleet.close(completed(nil))
	call.wantOutcomes(outcomes{"same": machine.Ready, "other": machine.Failed})
}

func TestTheMembersOfAFleetThatEndsEarlyStillGetResults(t *testing.T) {
	f := newRemote(t)
	fleet := f.startFleet(workflows.ProvisionName, "cleaning", "forgotten", "queued")
	cleaning := fleet.startMember("cleaning", workflows.TaskQueue)
	forgotten := fleet.startMember("forgotten", workflows.TaskQueue)
	fleet.finishMember(forgotten, machine.Ready)
	f.do(func() {
		f.executions = slices.DeleteFunc(f.executions, func(e *execution) bool { return e == forgotten })
	})
	fleet.close(terminated("by hand"))

	call := fleet.follow()
	call.awaitSeen("the queued machine's result", func(run Run) bool { return run.Name == "queued" })
	f.finish(cleaning, machine.Failed)
	results := call.results()
	equal(t, "the run of the member that was cleaning up", results["cleaning"].RunID, cleaning.runID)
	wantFailure(t, results["forgotten"], machine.TemporalUnreachable)
	wantFailure(t, results["queued"], machine.NotStarted)
}

func TestAFleetThatRefusesItsInputIsAnError(t *testing.T) {
	f := newRemote(t)
	fleet := f.startFleet(workflows.ProvisionName, "a")
	fleet.close(failed(applicationFailure(machine.BadInput, "a name is given twice")))
	wantError(t, fleet.follow().wait(), "did not begin: a name is given twice")
}

func TestALaneWorkerThatCannotStartEndsTheFollower(t *testing.T) {
	f := newLocal(t)
	f.onAdvance = func(id string) error {
		if id == workflows.ID("a") {
			return errors.New("no room")
		}
		return nil
	}
	fleet := f.startFleet(workflows.ProvisionName, "a")
	fleet.startMember("a", "lane-1")
	wantError(t, fleet.follow().wait(), "no room")
}

func TestAPageThatTheFleetWouldRefuseIsIgnored(t *testing.T) {
	f := newRemote(t)
	fleet := f.startFleet(workflows.ProvisionName, "a")
	fleet.record(signaled(workflows.PageSignal, encode([]map[string]string{{"name": "b", "unknown": "field"}})))
	equal(t, "queued", f.queuedNames(), []string{"a"})
}

func TestWhatATakeoverDropsFromAFleet(t *testing.T) {
	const (
		build   = workflows.ProvisionName
		destroy = workflows.DestroyName
		stop    = workflows.StopName
	)
	both := []string{"a", "b"}
	for name, c := range map[string]struct {
		fleet      string
		hasWorker  bool
		takeover   Takeover
		wantQueued []string
	}{
		"a cancel drops the named build":            {build, false, Takeover{Names: []string{"A"}}, []string{"b"}},
		"a destroy drops the named build":           {build, false, Takeover{Workflow: destroy, Names: []string{"a"}}, []string{"b"}},
		"a stop drops no build":                     {build, false, Takeover{Workflow: stop, Names: both}, both},
		"a build drops the named destroy":           {destroy, false, Takeover{Workflow: build, Names: []string{"a"}}, []string{"b"}},
		"the same work joins a running fleet":       {build, true, Takeover{Workflow: build, Names: both}, both},
		"the same work replaces a paused fleet":     {build, false, Takeover{Workflow: build, Names: both}, []string{}},
		"a paused fleet is not replaced in part":    {build, false, Takeover{Workflow: build, Names: []string{"a"}}, both},
		"a whole map drops what it no longer has":   {build, false, Takeover{Workflow: build, Names: []string{"a"}, WholeMap: testMap}, []string{}},
		"another map leaves this one's fleet alone": {build, false, Takeover{Workflow: destroy, Names: []string{"c"}, WholeMap: "/other.map"}, both},
	} {
		t.Run(name, func(t *testing.T) {
			f := newLocal(t)
			fleet := f.startFleet(c.fleet, both...)
			if c.hasWorker {
				f.do(func() { f.pollers[fleet.queue] = 1 })
			}
			must(t, f.c.TakeOver(t.Context(), c.takeover))
			equal(t, "queued", f.queuedNames(), c.wantQueued)
		})
	}
}

func TestATakeoverSignalsEveryPageAndWaitsForAMemberThatIsStarting(t *testing.T) {
	f := newLocal(t)
	fleet := f.startFleet(workflows.ProvisionName, "a")
	second := fleet.startPage()
	second.record(childInitiated(workflows.ID("a"), "lane-1"))
	call := f.background(func(ctx context.Context, _ Watcher) error {
		if err := f.c.TakeOver(ctx, Takeover{Names: []string{"a"}}); err != nil {
			return err
		}
		_, err := f.c.Describe(ctx, "a") // the command must now find the run
		return err
	})
	f.await("the second page is signalled", func() bool {
		last := second.page.history[len(second.page.history)-1]
		return last.GetWorkflowExecutionSignaledEventAttributes().GetSignalName() == workflows.DropSignal
	})
	second.record(childStarted(f.openOn("lane-1", workflows.ProvisionName, mapRequest("a")), workflows.ProvisionName))
	must(t, call.wait())
}

func TestOnlyAPausedFleetWithNothingLeftIsClosed(t *testing.T) {
	f := newLocal(t)
	fleet := f.startFleet(workflows.ProvisionName, "running", "queued")
	member := fleet.startMember("running", "lane-1")
	wantOpen := func(when string, want int) {
		t.Helper()
		must(t, f.c.CloseIdleFleets(t.Context()))
		open, err := f.c.Fleets(t.Context())
		must(t, err)
		equal(t, "open fleets "+when, len(open), want)
	}
	must(t, f.c.TakeOver(t.Context(), Takeover{Names: []string{"queued"}}))
	wantOpen("while a member runs", 1)
	f.finish(member, machine.Ready)
	f.do(func() { f.pollers[fleet.queue] = 1 })
	wantOpen("while it has a worker", 1)
	f.do(func() { f.pollers[fleet.queue] = 0 })
	f.startFleet(workflows.ProvisionName, "still-queued")
	wantOpen("beside one with a queue", 1)
	equal(t, "queued", f.queuedNames(), []string{"still-queued"})
}
