package gateway

import (
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/internal/chat"
	"example.com/muster/machine"
)

const (
	// editInterval is the least time between two edits. Only a plan that waits for
	// approval comes sooner.
	editInterval = 3 * time.Second
	firstDelay   = 2 * time.Second
	slowestRetry = time.Minute
	// A request that has ended stops trying to send its last message after one of these.
	publicSendTimeout  = 24 * time.Hour
	privateSendTimeout = 15 * time.Minute
)

// outbox is what is still to be sent. An update that comes while the platform is slow or
// down replaces the older one, so the outbox never grows.
type outbox struct {
	// Stale is set while the report is newer than its message.
	Stale     bool      `json:"stale,omitempty"`
	Urgent    bool      `json:"urgent,omitempty"`
	NotBefore time.Time `json:"not_before,omitzero"`
	// Failures counts the attempts that have failed in a row.
	Failures int      `json:"misses,omitempty"`
	Notices  []notice `json:"notices,omitempty"`
}

// notice is a message of its own, since an edit alerts nobody.
type notice struct {
	Slow  bool          `json:"slow,omitempty"`
	Lease machine.Lease `json:"lease,omitzero"`
}

// reportDue holds a report back until there is something in it worth reading.
func (c *requestRun) reportDue() bool {
	begun := c.Stage == chat.Confirming || c.Acted || c.Posted != chat.Posted{}
	return c.Outbox.Stale && (c.Stage == chat.Done || c.Command.Public() && begun)
}

func (c *requestRun) hasUnsent() bool { return c.reportDue() || len(c.Outbox.Notices) > 0 }

// mayClose reports whether a request that has ended may close.
func (c *requestRun) mayClose(ctx workflow.Context) bool {
	timeout := privateSendTimeout
	if c.Command.Public() && c.Failure == nil {
		timeout = publicSendTimeout
	}
	return !c.sending && !c.hasUnsent() || workflow.Now(ctx).Sub(c.Ended) >= timeout
}

// sendMessages sends what the outbox has, for as long as the run lasts.
func (c *requestRun) sendMessages(ctx workflow.Context) {
	o := &c.Outbox
	for workflow.Await(ctx, func() bool { return c.hasUnsent() && !c.continuingAsNew }) == nil {
		mayHurry := func() bool { return o.Urgent && o.Failures == 0 }
		if wait := o.NotBefore.Sub(workflow.Now(ctx)); wait > 0 && !mayHurry() {
			_, _ = workflow.AwaitWithTimeout(ctx, wait, mayHurry) // either way it is time
			continue
		}
		c.sending = true
		var sent sendResult
		// After a failure the report and the notices alternate, so that one which can never be
		// sent does not hold up the other.
		isReportsTurn := (o.Failures%2 == 0) == (c.Posted == chat.Posted{})
		if c.reportDue() && (len(o.Notices) == 0 || isReportsTurn) {
			sent = c.showReport(ctx)
		} else {
			sent = c.showNotice(ctx)
		}
		c.sending = false
		wait := editInterval
		o.Failures++
		if sent.OK {
			o.Failures = 0
		} else {
			wait = max(min(time.Second<<min(o.Failures, 6), slowestRetry), sent.RetryAfter)
		}
		o.NotBefore = workflow.Now(ctx).Add(wait)
	}
}

func (c *requestRun) showReport(ctx workflow.Context) sendResult {
	o := &c.Outbox
	o.Stale = false
	o.Urgent = false
	// Plans are put on record first: an approver may answer, or the gateway die,
	// before this workflow learns that the message has arrived.
	asking := slices.ContainsFunc(c.Machines, func(m chat.Machine) bool { return m.Status == chat.AwaitingApproval })
	var added []string
	if asking {
		added = c.recordPlans(workflow.Now(ctx))
		c.publish(ctx)
	}
	sent, resultKnown := c.send(ctx, "Show the request", c.steps.ShowReport, c.Report, c.Posted)
	moved := sent.OK && sent.Posted != c.Posted
	if moved {
		c.Posted = sent.Posted
	}
	o.Stale = o.Stale || !sent.OK
	if resultKnown && !sent.OK {
		for _, digest := range added {
			delete(c.Shown, digest)
		}
	}
	if moved || asking && !sent.OK {
		c.publish(ctx)
	}
	return sent
}

// recordPlans notes in Shown the plans that the message has, and returns the digests of
// the new ones.
func (c *requestRun) recordPlans(now time.Time) (added []string) {
	if c.Shown == nil {
		c.Shown = map[string]time.Time{}
	}
	for _, digest := range chat.Render(c.Report, links{}).Plans {
		if c.Shown[digest].IsZero() {
			c.Shown[digest] = now
			added = append(added, digest)
		}
	}
	return added
}

func (c *requestRun) showNotice(ctx workflow.Context) sendResult {
	o := &c.Outbox
	next := o.Notices[0]
	o.Notices = o.Notices[1:]
	brief := chat.Report{ID: c.ID, Source: c.Source, Command: c.Command}
	sent, _ := c.send(ctx, "Post a notice", c.steps.ShowNotice, brief, next)
	if !sent.OK && !next.Slow && !slices.ContainsFunc(o.Notices, next.sameLease) {
		o.Notices = append(o.Notices, next)
	}
	return sent
}

func (n notice) sameLease(other notice) bool { return n.Lease.Name == other.Lease.Name }

// send makes one attempt, since the next should carry what is true by then. resultKnown
// is false if the message may or may not have been delivered.
func (c *requestRun) send(ctx workflow.Context, summary string, activity any, args ...any) (sent sendResult, resultKnown bool) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: summary, StartToCloseTimeout: 2 * showTimeout, HeartbeatTimeout: heartbeatTimeout, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	err := workflow.ExecuteActivity(ctx, activity, args...).Get(ctx, &sent)
	return sent, err == nil
}
