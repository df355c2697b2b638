package workflows

import (
	"go.temporal.io/sdk/workflow"
)

const (
	handoverSignal = "handover"
	// maxHandoverOutcomes keeps one handover within Temporal's payload limit.
	maxHandoverOutcomes = 1000
)

// handover is the signal between neighbouring pages of a fleet. Halt is sent to the
// previous page, and the other fields to the next.
type handover struct {
	// Lanes are those that the sender no longer needs.
	Lanes []int `json:"lanes,omitempty"`
	// Ended are the outcomes of members that a later page requires.
	Ended []memberOutcome `json:"ended,omitempty"`
	// Failures counts those since the last handover.
	Failures int `json:"failures,omitempty"`
	// Last is set once the sender and all earlier pages are done.
	Last bool `json:"last,omitempty"`
	// Halt is set once MaxFailures has been reached.
	Halt bool `json:"halt,omitempty"`
}

type memberOutcome struct {
	Name      string `json:"name"`
	Succeeded bool   `json:"succeeded,omitempty"`
}

// receive handles every pending signal. It is called before any member is started, so a
// drop that was sent to a paused fleet always takes effect.
func (p *page) receive(ctx workflow.Context) {
	receiveDrops(ctx, p.dropped)
	handovers := workflow.GetSignalChannel(ctx, handoverSignal)
	halt := false
	for {
		var h handover
		if !handovers.ReceiveAsync(&h) {
			break
		}
		for _, ended := range h.Ended {
			p.succeeded[Key(ended.Name)] = ended.Succeeded
		}
		p.lanes = append(p.lanes, h.Lanes...)
		p.failures += h.Failures
		p.outbox.Ended = append(p.outbox.Ended, h.Ended...)
		p.outbox.Failures += h.Failures
		p.earlierDone = p.earlierDone || h.Last
		halt = halt || h.Halt
	}
	tooManyFailures := p.MaxFailures > 0 && p.failures >= p.MaxFailures
	if !p.halted && (halt || tooManyFailures) {
		p.halted = true
		if !p.earlierDone {
			// The previous page may have just ended, so a failure is ignored.
			workflow.SignalExternalWorkflow(ctx, PageID(p.Fleet, p.Number-1), "", handoverSignal, handover{Halt: true})
		}
	}
}

func receiveDrops(ctx workflow.Context, dropped map[string]bool) {
	for {
		var names []string
		if !workflow.GetSignalChannel(ctx, DropSignal).ReceiveAsync(&names) {
			return
		}
		for _, name := range names {
			dropped[Key(name)] = true
		}
	}
}

// handOver gives the next page the lanes that this page has no waiting member for.
// Outcomes and failures are only sent along with lanes, so two pages exchange no more
// signals than there are lanes.
func (p *page) handOver(ctx workflow.Context, done bool) {
	keep := min(len(p.lanes), len(p.waiting))
	nothingToSend := keep == len(p.lanes) && !done
	if p.MorePages == 0 || p.cancelled || nothingToSend {
		return
	}
	h := p.outbox
	h.Lanes = p.lanes[keep:]
	h.Last = done
	p.lanes = p.lanes[:keep:keep]
	p.outbox = handover{}
	for ; len(h.Ended) > maxHandoverOutcomes; h.Ended = h.Ended[maxHandoverOutcomes:] {
		p.signalNextPage(ctx, handover{Ended: h.Ended[:maxHandoverOutcomes]})
	}
	p.signalNextPage(ctx, h)
}

// signalNextPage sends h to the next page. That fails only if the page was terminated by
// hand, in which case Fleet cancels the others.
func (p *page) signalNextPage(ctx workflow.Context, h handover) {
	if err := workflow.SignalExternalWorkflow(ctx, PageID(p.Fleet, p.Number+1), "", handoverSignal, h).Get(ctx, nil); err != nil {
		workflow.GetLogger(ctx).Warn("The next page could not be reached.", "error", err)
	}
}
