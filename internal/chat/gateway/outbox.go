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
	// A request that has ended gives its last message up after one of these.
	publicPatience  = 24 * time.Hour
	privatePatience = 15 * time.Minute
)

// outbox is what is still to be said. News that comes while the platform is slow
// or down replaces the older, so it never grows.
type outbox struct {
	// Stale is set while the report is newer than its message.
	Stale     bool      `json:"stale,omitempty"`
	Urgent    bool      `json:"urgent,omitempty"`
	NotBefore time.Time `json:"not_before,omitzero"`
	// Misses counts the attempts that have failed in a row.
	Misses  int      `json:"misses,omitempty"`
	Notices []notice `json:"notices,omitempty"`
}

// notice is a message of its own, since an edit alerts nobody.
type notice struct {
	Slow  bool          `json:"slow,omitempty"`
	Lease machine.Lease `json:"lease,omitzero"`
}

// reportDue holds a report back until there is something in it worth reading.
func (c *conversation) reportDue() bool {
	begun := c.Stage == chat.Confirming || c.Acted || c.Posted != chat.Posted{}
	return c.Outbox.Stale && (c.Stage == chat.Done || c.Command.Public() && begun)
}

func (c *conversation) hasNews() bool { return c.reportDue() || len(c.Outbox.Notices) > 0 }

// settled reports whether a request that has ended may close.
func (c *conversation) settled(ctx workflow.Context) bool {
	patience := privatePatience
	if c.Command.Public() && c.Failure == nil {
		patience = publicPatience
	}
	return !c.showing && !c.hasNews() || workflow.Now(ctx).Sub(c.Ended) >= patience
}

// speak sends what the outbox has, for as long as the run lasts.
func (c *conversation) speak(ctx workflow.Context) {
	o := &c.Outbox
	for workflow.Await(ctx, func() bool { return c.hasNews() && !c.leaving }) == nil {
		mayHurry := func() bool { return o.Urgent && o.Misses == 0 }
		if wait := o.NotBefore.Sub(workflow.Now(ctx)); wait > 0 && !mayHurry() {
			_, _ = workflow.AwaitWithTimeout(ctx, wait, mayHurry) // either way it is time
			continue
		}
		c.showing = true
		var sent shown
		// The two take turns after a miss, lest one that never works hold up the other.
		if c.reportDue() && (len(o.Notices) == 0 || (o.Misses%2 == 0) == (c.Posted == chat.Posted{})) {
			sent = c.showReport(ctx)
		} else {
			sent = c.showNotice(ctx)
		}
		c.showing = false
		wait := editInterval
		o.Misses++
		if sent.OK {
			o.Misses = 0
		} else {
			wait = max(min(time.Second<<min(o.Misses, 6), slowestRetry), sent.RetryAfter)
		}
		o.NotBefore = workflow.Now(ctx).Add(wait)
	}
}

func (c *conversation) showReport(ctx workflow.Context) shown {
	o := &c.Outbox
	o.Stale = false
	o.Urgent = false
	// Plans are put on record first: an approver may answer, or the gateway die,
	// before this hears that the message has arrived.
	asking := slices.ContainsFunc(c.Machines, func(m chat.Machine) bool { return m.Status == chat.AwaitingApproval })
	var added []string
	if asking {
		added = c.recordPlans(workflow.Now(ctx))
		c.publish(ctx)
	}
	sent, heard := c.send(ctx, "Show the request", c.steps.ShowReport, c.Report, c.Posted)
	moved := sent.OK && sent.Posted != c.Posted
	if moved {
		c.Posted = sent.Posted
	}
	o.Stale = o.Stale || !sent.OK
	if heard && !sent.OK {
		for _, digest := range added {
			delete(c.Shown, digest)
		}
	}
	if moved || asking && !sent.OK {
		c.publish(ctx)
	}
	return sent
}

// recordPlans returns the digests of those that the message has for the first time.
func (c *conversation) recordPlans(now time.Time) (added []string) {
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

func (c *conversation) showNotice(ctx workflow.Context) shown {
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

// send makes one attempt, since the next should carry what is true by then. heard
// is false if its end is unknown.
func (c *conversation) send(ctx workflow.Context, summary string, activity any, args ...any) (sent shown, heard bool) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: summary, StartToCloseTimeout: 2 * showTimeout, HeartbeatTimeout: heartbeatTimeout, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	err := workflow.ExecuteActivity(ctx, activity, args...).Get(ctx, &sent)
	return sent, err == nil
}
