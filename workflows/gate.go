package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
)

const (
	// placeSignal carries true to a run that may go ahead, and false to one that
	// has lost its place or its turn, and must ask again.
	placeSignal = "place"

	// While runs wait, the holders are checked at intervals between these two.
	firstAudit   = 3 * time.Second
	slowestAudit = time.Minute
	auditTimeout = 30 * time.Second

	// A run asks again at intervals between these two, in case the gate was terminated.
	firstAsk   = 2 * time.Minute
	slowestAsk = time.Hour
)

// GateState is who holds a gate's places, and who waits for one, in order.
type GateState struct {
	Holders []activities.Execution        `json:"holders,omitempty"`
	Waiters []activities.CloneSlotRequest `json:"waiters,omitempty"`
}

type gate struct {
	GateState
	// calls counts the signals and the audit that are under way.
	calls   int
	changed bool
}

// Gate is a semaphore: its workflow ID names what is shared. Temporal lets only
// one workflow have an ID, so it holds across all workers and fleets. It ends
// when nobody holds or wants a place.
func Gate(ctx workflow.Context, state GateState) error {
	g := &gate{GateState: state}
	requests := workflow.GetSignalChannel(ctx, activities.CloneSlotSignal)
	workflow.Go(ctx, g.watch)
	for {
		g.changed = false
		for {
			var request activities.CloneSlotRequest
			if !requests.ReceiveAsync(&request) {
				break
			}
			g.take(ctx, request)
		}
		for len(g.Waiters) > 0 && len(g.Holders) < g.Waiters[0].Limit {
			next := g.Waiters[0].Run
			g.Holders = append(g.Holders, next)
			g.Waiters = g.Waiters[1:]
			g.answer(ctx, next, true)
		}
		switch {
		case g.calls > 0:
		case len(g.Holders)+len(g.Waiters) == 0:
			return nil
		case workflow.GetInfo(ctx).GetContinueAsNewSuggested():
			return workflow.NewContinueAsNewError(ctx, activities.CloneSemaphoreWorkflow, g.GateState)
		}
		if err := workflow.Await(ctx, func() bool { return g.changed || requests.Len() > 0 }); err != nil {
			return err
		}
	}
}

func (g *gate) take(ctx workflow.Context, request activities.CloneSlotRequest) {
	switch {
	case request.Leave:
		g.remove(request.Run)
	case slices.Contains(g.Holders, request.Run):
		g.answer(ctx, request.Run, true)
	case !slices.Contains(g.Waiters, request):
		g.Waiters = append(g.Waiters, request)
	}
}

func (g *gate) remove(run activities.Execution) (found bool) {
	before := len(g.Holders) + len(g.Waiters)
	g.Holders = slices.DeleteFunc(g.Holders, func(holder activities.Execution) bool { return holder == run })
	g.Waiters = slices.DeleteFunc(g.Waiters, func(waiter activities.CloneSlotRequest) bool { return waiter.Run == run })
	return len(g.Holders)+len(g.Waiters) < before
}

func (g *gate) answer(ctx workflow.Context, run activities.Execution, granted bool) {
	sent := workflow.SignalExternalWorkflow(ctx, run.WorkflowID, run.RunID, placeSignal, granted)
	g.calls++
	workflow.Go(ctx, func(ctx workflow.Context) {
		if sent.Get(ctx, nil) != nil {
			g.remove(run) // it has ended
		}
		g.calls = g.calls - 1
		g.changed = true
	})
}

// watch frees the places of runs that were terminated or are paused, whenever
// others are kept waiting.
func (g *gate) watch(ctx workflow.Context) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: "Look for runs that are gone or paused", StartToCloseTimeout: auditTimeout, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	var steps *activities.Activities
	for pause := firstAudit; ; pause = min(2*pause, slowestAudit) {
		if len(g.Waiters) == 0 {
			pause = firstAudit
		}
		if workflow.Await(ctx, func() bool { return len(g.Waiters) > 0 }) != nil || workflow.Sleep(ctx, pause) != nil {
			return
		}
		if len(g.Waiters) == 0 {
			continue
		}
		var absent []activities.Execution
		g.calls++
		// An audit that fails finds nobody, and the next one makes up for it.
		_ = workflow.ExecuteActivity(ctx, steps.FindInactiveRuns, g.Holders, g.Waiters).Get(ctx, &absent)
		for _, run := range absent {
			pause = firstAudit / 2
			if g.remove(run) {
				g.answer(ctx, run, false)
			}
		}
		g.calls = g.calls - 1
		g.changed = true
	}
}

// takePlace waits for one of the places for clones that share the machine's storage
// or host. The wait has no deadline of its own: each holder has one.
func (r *run) takePlace(ctx workflow.Context) error {
	r.atGate = true
	r.status.WaitingFor = "a place among the clones on " + r.job.Bottleneck
	r.publish(ctx, r.status.Phase())
	defer func() { r.status.WaitingFor = "" }()
	request := activities.CloneSlotRequest{Run: self(ctx), Limit: r.job.Spec.Policy.CloneLimit}
	for patience := firstAsk; ; patience = min(2*patience, slowestAsk) {
		if err := r.callBriefly(ctx, "Ask for a place among the clones", nil, r.steps.RequestCloneSlot, r.job, request); err != nil {
			return err
		}
		if granted := awaitAnswer(ctx, patience); granted || ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// leavePlace may be lost without harm: the gate's audit then frees the place.
func (r *run) leavePlace(ctx workflow.Context) {
	if r.atGate {
		r.atGate = false
		ctx, _ = workflow.NewDisconnectedContext(ctx)
		workflow.SignalExternalWorkflow(ctx, activities.CloneSemaphoreID(r.job.Bottleneck), "", activities.CloneSlotSignal, activities.CloneSlotRequest{Run: self(ctx), Leave: true})
	}
}

func self(ctx workflow.Context) activities.Execution {
	execution := workflow.GetInfo(ctx).WorkflowExecution
	return activities.Execution{WorkflowID: execution.ID, RunID: execution.RunID}
}

// awaitAnswer returns the gate's latest word: a paused run may find several.
func awaitAnswer(ctx workflow.Context, patience time.Duration) (granted bool) {
	answers := workflow.GetSignalChannel(ctx, placeSignal)
	if answers.Len() == 0 {
		// A cancellation shows in ctx.
		_, _ = workflow.AwaitWithOptions(ctx, workflow.AwaitOptions{
			Timeout: patience, TimerOptions: workflow.TimerOptions{Summary: "Ask again for a place among the clones"},
		}, func() bool { return answers.Len() > 0 })
	}
	for answers.Len() > 0 {
		answers.Receive(ctx, &granted)
	}
	return granted
}
