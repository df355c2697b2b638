package gateway

import (
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/internal/chat"
	"example.com/muster/machine"
)

const (
	// freshFor is how long a command may wait for a gateway or a worker. After that
	// nobody expects it to happen any more.
	freshFor = 30 * time.Minute
	// confirmWithin is how long a destroy waits to be confirmed.
	confirmWithin = 5 * time.Minute
	// slowAfter is when the sender is told that the command has not been forgotten.
	slowAfter = 10 * time.Second
	// longestWait is how long one step may take before the history's size is looked at.
	longestWait = 15 * time.Minute

	// A request continues as new past either of these.
	mostEvents = 600
	mostBytes  = 1 << 20

	answerSignal = "answer"
	unfollowed   = "The request was ended in Temporal, so this is no longer updated. Its machines' runs go on."
)

// Request is all the state of a ChatRequest, and its input.
type Request struct {
	Record
	// Since is when the command was sent, or confirmed.
	Since time.Time `json:"since,omitzero"`
	// Acted is set once the command has been carried out, and only following is left.
	Acted bool      `json:"acted,omitempty"`
	Ended time.Time `json:"ended,omitzero"`
	// Told has, by machine, the last thing that was said of its lease.
	Told   map[string]string `json:"told,omitempty"`
	Outbox outbox            `json:"outbox,omitzero"`
}

// answer confirms or dismisses a destroy.
type answer struct {
	By  machine.Person `json:"by"`
	Yes bool           `json:"yes"`
	At  time.Time      `json:"at"`
}

// conversation is one run of a ChatRequest.
type conversation struct {
	Request
	// steps is nil: it only names activities.
	steps *steps
	// showing is set while a message is on its way, and leaving stops the next one.
	showing, leaving bool
}

// Workflow sees one command through. It is deterministic, and a change to the
// sequence of its steps needs a new workflows.Format.
//
// Messages go out beside the work and never in its way, so that nothing which
// happens to the chat platform holds up a machine.
func Workflow(ctx workflow.Context, request Request) error {
	c := &conversation{Request: request}
	if c.Since.IsZero() {
		// The first message waits a moment, so that it can already hold a plan.
		c.Since = workflow.GetInfo(ctx).WorkflowStartTime
		c.Outbox.NotBefore = workflow.Now(ctx).Add(firstDelay)
	}
	steady, _ := workflow.NewDisconnectedContext(ctx)
	workflow.Go(steady, c.speak)
	for c.Stage != chat.Done || !c.settled(ctx) {
		// An answer that came meanwhile would be lost with the run.
		if info := workflow.GetInfo(ctx); c.Stage != chat.Confirming && (info.GetCurrentHistoryLength() > mostEvents || info.GetCurrentHistorySize() > mostBytes) {
			c.leaving = true
			_ = workflow.Await(steady, func() bool { return !c.showing }) // steady never ends
			return workflow.NewContinueAsNewError(ctx, WorkflowName, c.Request)
		}
		if c.Stage == chat.Done {
			_, _ = workflow.AwaitWithTimeout(steady, longestWait, func() bool { return !c.showing && !c.hasNews() })
		} else if err := c.advance(ctx); err != nil {
			c.abandon(steady, err)
		}
	}
	if c.Failure != nil {
		return temporal.NewNonRetryableApplicationError(c.Failure.Message, string(c.Failure.Code), nil)
	}
	return nil
}

func (c *conversation) advance(ctx workflow.Context) error {
	switch {
	case c.Stage == chat.Received:
		return c.prepare(ctx)
	case c.Stage == chat.Confirming:
		return c.awaitAnswer(ctx)
	case !c.Acted:
		return c.act(ctx)
	}
	return c.follow(ctx)
}

func (c *conversation) prepare(ctx workflow.Context) error {
	left := c.Since.Add(freshFor).Sub(workflow.Now(ctx))
	if left <= 0 {
		return tooLate()
	}
	prepared := workflow.ExecuteActivity(patiently(ctx, "Check the command", min(left, longestWait)), c.steps.Prepare, c.Report, c.Since)
	if ready, _ := workflow.AwaitWithTimeout(ctx, slowAfter, prepared.IsReady); !ready && ctx.Err() == nil {
		c.Outbox.Notices = append(c.Outbox.Notices, notice{Slow: true})
	}
	var report chat.Report
	err := prepared.Get(ctx, &report)
	c.Outbox.Notices = nil
	if err != nil {
		return err
	}
	if report.Stage == chat.Confirming {
		report.ConfirmBy = workflow.Now(ctx).Add(confirmWithin)
	}
	c.update(ctx, report)
	return nil
}

func tooLate() *machine.Failure {
	return machine.Fail(machine.NotStarted, "the command could not be carried out within %.0f minutes, and has lapsed", freshFor.Minutes()).
		WithRemedy("Send it again, if it is still wanted.")
}

func (c *conversation) awaitAnswer(ctx workflow.Context) error {
	answers := workflow.GetSignalChannel(ctx, answerSignal)
	report := c.Report
	report.Stage = chat.Done
	report.Note = "It was not confirmed in time, so nothing was destroyed."
	report.ConfirmBy = time.Time{}
	for {
		left := max(c.ConfirmBy.Sub(workflow.Now(ctx)), time.Millisecond)
		answered, err := workflow.AwaitWithTimeout(ctx, left, func() bool { return answers.Len() > 0 })
		if err != nil {
			return err
		}
		var a answer
		if answers.ReceiveAsync(&a) && a.By == c.From && !a.At.After(c.ConfirmBy) {
			report.Note = "Dismissed, so nothing was destroyed."
			if a.Yes {
				report.Stage = chat.Working
				report.Note = ""
				c.Since = a.At
			}
		} else if answered {
			continue
		}
		if report.Stage == chat.Done {
			report.Machines = nil
		}
		c.update(ctx, report)
		return nil
	}
}

func (c *conversation) act(ctx workflow.Context) error {
	var report chat.Report
	if err := workflow.ExecuteActivity(patiently(ctx, "Carry out the command", 0), c.steps.Act, c.Report, c.Since).Get(ctx, &report); err != nil {
		return err
	}
	c.Acted = true
	c.update(ctx, report)
	return nil
}

// follow waits for news of the machines. Runs are watched by an activity, and
// leases, which last for days, by timers.
func (c *conversation) follow(ctx workflow.Context) error {
	patience := longestWait
	if c.Stage == chat.Leased {
		if err := workflow.Sleep(ctx, restFor(c.Machines, workflow.Now(ctx))); err != nil {
			return err
		}
		patience = 0
	}
	var news []chat.Machine
	if err := workflow.ExecuteActivity(patiently(ctx, "Watch the machines", 0), c.steps.Watch, c.Report, patience).Get(ctx, &news); err != nil {
		return err
	}
	if news != nil {
		report := c.Report
		report.Machines = news
		report.Stage = stageOf(news)
		c.update(ctx, report)
	}
	c.noteLeases(workflow.Now(ctx))
	return nil
}

func stageOf(machines []chat.Machine) chat.Stage {
	switch {
	case slices.ContainsFunc(machines, chat.Machine.Open):
		return chat.Working
	case slices.ContainsFunc(machines, chat.Machine.Leased):
		return chat.Leased
	}
	return chat.Done
}

// abandon ends the request for a reason that trying again will not change.
func (c *conversation) abandon(ctx workflow.Context, err error) {
	report := c.Report
	report.Stage = chat.Done
	if temporal.IsCanceledError(err) {
		report.Note = unfollowed
	} else {
		report.Failure = failureOf(err)
	}
	c.update(ctx, report)
}

func failureOf(err error) *machine.Failure {
	if failure, ok := errors.AsType[*machine.Failure](err); ok {
		return failure
	}
	failure := machine.Fail(machine.TimedOut, "no gateway or worker finished the command in time").WithRemedy("Look at the status, and send it again if need be.")
	if last, ok := errors.AsType[*temporal.ApplicationError](err); ok && last.Details(failure) != nil {
		failure.Message += ": " + last.Message()
	}
	return failure
}

// update takes in news, and has it shown.
func (c *conversation) update(ctx workflow.Context, report chat.Report) {
	c.Outbox.Urgent = c.Outbox.Urgent || asksAnew(c.Report, report) || c.Posted == chat.Posted{} && report.Stage != chat.Working
	c.Report = report
	c.Outbox.Stale = true
	if c.Stage == chat.Done {
		c.Ended = workflow.Now(ctx)
	}
	if c.From.Origin == machine.APIOrigin {
		// A bot is shown the record itself.
		c.recordPlans(workflow.Now(ctx))
		c.Outbox.Stale = false
	}
	c.publish(ctx)
}

// asksAnew reports whether a plan has come up for approval that was not before.
func asksAnew(before, after chat.Report) bool {
	waits := func(m chat.Machine) bool { return m.Status == chat.AwaitingApproval }
	return !slices.ContainsFunc(before.Machines, waits) && slices.ContainsFunc(after.Machines, waits)
}

// publish only informs, so its failure is logged and stops nothing.
func (c *conversation) publish(ctx workflow.Context) {
	if err := workflow.UpsertMemo(ctx, map[string]any{recordKey: c.Record}); err != nil {
		workflow.GetLogger(ctx).Warn("The request could not be published.", "error", err)
	}
}

// patiently has an activity retried until it ends for good, or limit passes, if there is one.
func patiently(ctx workflow.Context, summary string, limit time.Duration) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: summary, ScheduleToCloseTimeout: limit, StartToCloseTimeout: 2 * freshFor, HeartbeatTimeout: heartbeatTimeout,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: 500 * time.Millisecond, MaximumInterval: 10 * time.Second},
	})
}
