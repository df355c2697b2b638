package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// Earlier is how far a member had got when an upgrade restarted its fleet.
type Earlier struct {
	// RunID is the member's run. Without one, Failure says why it had none.
	RunID   string           `json:"run_id,omitempty"`
	Failure *machine.Failure `json:"failure,omitempty"`
	// Queue is the run's task queue. It is set only if the run is still open.
	Queue     string `json:"queue,omitempty"`
	Succeeded bool   `json:"succeeded,omitempty"`
}

// takeUpEarlier settles the members that had ended before the upgrade, and follows
// those that were at work. It starts no run.
func (p *page) takeUpEarlier(ctx workflow.Context) {
	for _, member := range p.waiting {
		switch earlier := member.Earlier; {
		case earlier == nil:
		case earlier.Queue != "":
			p.followEarlier(ctx, member)
		default:
			p.settleEarlier(member, *earlier)
		}
	}
	p.waiting = slices.DeleteFunc(slices.Clone(p.waiting), func(member Member) bool { return member.Earlier != nil })
}

// followEarlier keeps a lane for the member's run, if the page has one yet. Only the
// first page has any at its start, so the window can be wider until these runs end.
func (p *page) followEarlier(ctx workflow.Context, member Member) {
	kept := slices.Clone(p.lanes[:min(1, len(p.lanes))])
	p.lanes = p.lanes[len(kept):]
	p.running++
	workflow.Go(ctx, func(ctx workflow.Context) {
		end := Earlier{RunID: member.Earlier.RunID}
		result, err := awaitRun(ctx, activities.Execution{WorkflowID: ID(member.Name), RunID: end.RunID})
		if err != nil {
			end.Failure = activities.FailureOf(err)
		}
		end.Succeeded = err == nil && result.Failure == nil
		p.settleEarlier(member, end)
		p.lanes = append(p.lanes, kept...)
		p.running--
		p.changed = true
	})
}

func (p *page) settleEarlier(member Member, end Earlier) {
	switch {
	case end.Succeeded:
		p.result.Succeeded++
	case end.Failure != nil && (end.Failure.Code == machine.NotStarted || end.Failure.Code == machine.RequirementFailed):
		p.result.NotStarted++
	default:
		p.result.Failed++
		p.failures++
		p.outbox.Failures++
	}
	p.settled = append(p.settled, Settled{Name: member.Name, RunID: end.RunID, Failure: end.Failure})
	p.end(member, end.Succeeded)
}
