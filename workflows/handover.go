package workflows

import (
	"go.temporal.io/sdk/workflow"
)

const (
	handoverSignal = "handover"
	// mostEndings keeps one handover within a payload.
	mostEndings = 1000
)

// handover is what a page tells its neighbour. All of it goes to the next page,
// except Halt, which goes to the one before.
type handover struct {
	Lanes []int `json:"lanes,omitempty"`
	// Ended are awaited members of this page or an earlier one.
	Ended []ending `json:"ended,omitempty"`
	// Failures counts those since the last handover.
	Failures int  `json:"failures,omitempty"`
	Last     bool `json:"last,omitempty"`
	Halt     bool `json:"halt,omitempty"`
}

type ending struct {
	Name      string `json:"name"`
	Succeeded bool   `json:"succeeded,omitempty"`
}

// receive takes in every signal that has come. It runs before anything is
// started, so a drop that was sent to a paused fleet is never too late.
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
		p.failures = p.failures + h.Failures
		p.outbox.Ended = append(p.outbox.Ended, h.Ended...)
		p.outbox.Failures = p.outbox.Failures + h.Failures
		p.earlierDone = p.earlierDone || h.Last
		halt = halt || h.Halt
	}
	if !p.halted && (halt || p.MaxFailures > 0 && p.failures >= p.MaxFailures) {
		p.halted = true
		if !p.earlierDone {
			// The page before may have just ended, so the answer is of no interest.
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

// handOver passes on the lanes that this page has no waiting member for. All else
// travels with those, so two pages exchange no more signals than there are lanes.
func (p *page) handOver(ctx workflow.Context, done bool) {
	keep := min(len(p.lanes), len(p.waiting))
	if p.MorePages == 0 || p.cancelled || keep == len(p.lanes) && !done {
		return
	}
	h := p.outbox
	h.Lanes = p.lanes[keep:]
	h.Last = done
	p.lanes = p.lanes[:keep:keep]
	p.outbox = handover{}
	for ; len(h.Ended) > mostEndings; h.Ended = h.Ended[mostEndings:] {
		p.tellNext(ctx, handover{Ended: h.Ended[:mostEndings]})
	}
	p.tellNext(ctx, h)
}

// tellNext fails only if that page was ended by hand, and Fleet then ends the rest.
func (p *page) tellNext(ctx workflow.Context, h handover) {
	if err := workflow.SignalExternalWorkflow(ctx, PageID(p.Fleet, p.Number+1), "", handoverSignal, h).Get(ctx, nil); err != nil {
		workflow.GetLogger(ctx).Warn("The next page could not be reached.", "error", err)
	}
}
