package gateway

import (
	"slices"
	"time"

	"example.com/muster/internal/chat"
	"example.com/muster/machine"
)

// nextLeasePoll is how long to wait before the machines' leases are read again.
func nextLeasePoll(machines []chat.Machine, now time.Time) time.Duration {
	delay := longestWait
	for _, m := range machines {
		switch {
		case !m.Leased():
		case now.Before(m.Lease.WarnAt):
			delay = min(delay, m.Lease.WarnAt.Sub(now))
		default:
			// An extension brings another warning, and a destroy may take its time, so
			// the polls are closest together near the end.
			delay = min(delay, max(m.Lease.Ends.Sub(now).Abs()/4, time.Second))
		}
	}
	return delay
}

// queueLeaseNotices queues what the holder has not been told yet.
func (c *requestRun) queueLeaseNotices(now time.Time) {
	for _, m := range c.Machines {
		event := leaseEvent(m.Lease, now)
		if m.Lease == nil || event == c.Told[m.Name] {
			continue
		}
		if c.Told == nil {
			c.Told = map[string]string{}
		}
		// An unsent notice about this lease is now out of date, and is dropped.
		next := notice{Lease: *m.Lease}
		c.Told[m.Name] = event
		c.Outbox.Notices = slices.DeleteFunc(c.Outbox.Notices, next.sameLease)
		if event != "" {
			c.Outbox.Notices = append(c.Outbox.Notices, next)
		}
	}
}

// leaseEvent identifies what the holder should be told about a lease, or is "" if there
// is nothing.
func leaseEvent(lease *machine.Lease, now time.Time) string {
	switch {
	case lease == nil:
	case lease.State == machine.LeaseEnded:
		return "ended"
	case lease.Trouble != "":
		return "trouble"
	case !now.Before(lease.WarnAt):
		return "warned for " + lease.WarnAt.UTC().Format(time.RFC3339Nano)
	}
	return ""
}
