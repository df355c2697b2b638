package workflows

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// SettledKey names the memo in which a page tells, as []Settled, of each member
// that has ended without a child of its own. History keeps every value.
const SettledKey = "settled"

// Settled is a member's end: the run that it joined, or else its failure.
type Settled struct {
	Name    string           `json:"name"`
	RunID   string           `json:"run_id,omitempty"`
	Failure *machine.Failure `json:"failure,omitempty"`
}

// page is the state of one page of a fleet.
type page struct {
	PageInput
	waiting []Member
	running int
	// lanes are the free places in the window. A lane runs one machine at a time.
	lanes []int
	// succeeded has an entry for each member that has ended, and each awaited
	// member of an earlier page.
	succeeded map[string]bool
	dropped   map[string]bool
	// failures counts those of this page and the earlier ones.
	failures int
	result   FleetResult

	halted, cancelled bool
	// earlierDone is set once no earlier page has anything more to hand over.
	earlierDone bool
	outbox      handover
	settled     []Settled
	changed     bool
}

// FleetPage runs the machines of one page. It is started only by Fleet.
func FleetPage(ctx workflow.Context, in PageInput) (FleetResult, error) {
	p := &page{PageInput: in, waiting: in.Machines, succeeded: map[string]bool{}, dropped: map[string]bool{}, earlierDone: in.Number == 0}
	for _, name := range in.Dropped {
		p.dropped[Key(name)] = true
	}
	if in.Number == 0 {
		for lane := range in.Parallel {
			p.lanes = append(p.lanes, lane)
		}
	}
	p.takeUpEarlier(ctx)
	drops := workflow.GetSignalChannel(ctx, DropSignal)
	handovers := workflow.GetSignalChannel(ctx, handoverSignal)
	// After a cancellation the children must still be seen to their ends.
	steady, _ := workflow.NewDisconnectedContext(ctx)
	for {
		p.changed = false
		p.cancelled = ctx.Err() != nil
		p.receive(steady)
		p.schedule(ctx)
		p.publish(steady)
		done := len(p.waiting) == 0 && p.running == 0 && (p.earlierDone || p.cancelled)
		p.handOver(steady, done)
		if done {
			return p.result, ctx.Err()
		}
		err := workflow.Await(steady, func() bool {
			return p.changed || drops.Len()+handovers.Len() > 0 || !p.cancelled && ctx.Err() != nil
		})
		if err != nil {
			return p.result, err
		}
	}
}

// schedule starts each waiting member that can start, and ends each that never
// will. One pass does, since a member comes after those that it requires.
func (p *page) schedule(ctx workflow.Context) {
	var still []Member
	for _, member := range p.waiting {
		member.Requires = slices.DeleteFunc(member.Requires, func(name string) bool { return p.succeeded[Key(name)] })
		if failure := p.obstacle(ctx, member); failure != nil {
			p.result.NotStarted++
			p.settled = append(p.settled, Settled{Name: member.Name, Failure: failure})
			p.end(member, false)
		} else if len(member.Requires) == 0 && len(p.lanes) > 0 {
			p.start(ctx, member)
		} else {
			still = append(still, member)
		}
	}
	p.waiting = still
}

// obstacle says why a member will never start, if it will not.
func (p *page) obstacle(ctx workflow.Context, member Member) *machine.Failure {
	if p.dropped[Key(member.Name)] {
		return Dropped()
	}
	if ctx.Err() != nil {
		return machine.Fail(machine.NotStarted, "its fleet was cancelled first").WithRemedy("Run the same command again.")
	}
	for _, name := range member.Requires {
		if _, ended := p.succeeded[Key(name)]; ended {
			return machine.Fail(machine.RequirementFailed, "it requires %s, which did not succeed", name).
				WithRemedy("Put that right, then run the same command again.")
		}
	}
	if p.halted {
		return machine.Fail(machine.NotStarted, "the number of failed machines had reached --max-failures (%d)", p.MaxFailures).
			WithRemedy("Put those right, then run the same command again.")
	}
	return nil
}

// Dropped is the failure of a member that a DropSignal named before it started.
func Dropped() *machine.Failure {
	return machine.Fail(machine.NotStarted, "a later command cancelled it, or took it over, before its turn came").
		WithRemedy("If it is still wanted, run the same command again.")
}

func (p *page) start(ctx workflow.Context, member Member) {
	lane := p.lanes[0]
	p.lanes = p.lanes[1:]
	p.running = p.running + 1
	workflow.Go(ctx, func(ctx workflow.Context) {
		succeeded := p.see(ctx, member, laneQueue(ctx, lane))
		if succeeded {
			p.result.Succeeded++
		} else {
			p.result.Failed++
			p.failures++
			p.outbox.Failures++
		}
		p.lanes = append(p.lanes, lane)
		p.running = p.running - 1
		p.changed = true
		p.end(member, succeeded)
	})
}

// see takes a member to its end, and reports whether that was a success.
func (p *page) see(ctx workflow.Context, member Member, queue string) bool {
	for {
		err := workflow.ExecuteChildWorkflow(asParent(ctx, ID(member.Name), queue), p.Workflow, member.Request).Get(ctx, nil)
		if !isHeld(err) {
			return err == nil
		}
		var joined activities.ConflictResult
		err = nil
		if p.obstacle(ctx, member) == nil {
			joined, err = meetHolder(ctx, p.Workflow, member.Request)
		}
		if err != nil && ctx.Err() == nil {
			joined.Failure = activities.FailureOf(err)
		}
		if joined == (activities.ConflictResult{}) {
			// The ID is free, but much may have happened while the fleet was paused.
			joined.Failure = p.obstacle(ctx, member)
			if joined.Failure == nil {
				continue
			}
		}
		p.settled = append(p.settled, Settled{Name: member.Name, RunID: joined.RunID, Failure: joined.Failure})
		return joined.Succeeded
	}
}

func (p *page) end(member Member, succeeded bool) {
	p.succeeded[Key(member.Name)] = succeeded
	if member.Awaited {
		p.outbox.Ended = append(p.outbox.Ended, ending{member.Name, succeeded})
	}
}

// publish only informs, so its failure is logged and stops nothing.
func (p *page) publish(ctx workflow.Context) {
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("Page %d of %d: %d waiting, %d at work, %d succeeded, %d failed, %d not started",
		p.Number+1, p.Number+1+p.MorePages, len(p.waiting), p.running, p.result.Succeeded, p.result.Failed, p.result.NotStarted))
	if len(p.settled) == 0 {
		return
	}
	if err := workflow.UpsertMemo(ctx, map[string]any{SettledKey: p.settled}); err != nil {
		workflow.GetLogger(ctx).Warn("The settled machines could not be published.", "error", err)
	}
	p.settled = nil
}

// laneQueue is where a lane's children run. In a state folder each lane has a
// queue of its own: a command can still advance one machine and no other, and
// the number of queues follows the window rather than the fleet.
func laneQueue(ctx workflow.Context, lane int) string {
	queue := workflow.GetInfo(ctx).TaskQueueName
	if !strings.HasPrefix(queue, OwnQueue(FleetPrefix)) {
		return queue
	}
	return queue + "/" + strconv.Itoa(lane)
}
