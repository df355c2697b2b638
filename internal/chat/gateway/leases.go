package gateway

import (
	"slices"
	"time"

	"example.com/muster/internal/chat"
	"example.com/muster/machine"
)

// restFor is how long the machines' leases can be left alone.
func restFor(machines []chat.Machine, now time.Time) time.Duration {
	rest := longestWait
	for _, m := range machines {
		switch {
		case !m.Leased():
		case now.Before(m.Lease.WarnAt):
			rest = min(rest, m.Lease.WarnAt.Sub(now))
		default:
			// An extension brings another warning, and a destroy may take its time, so
			// the looks are closest together near the end.
			rest = min(rest, max(m.Lease.Ends.Sub(now).Abs()/4, time.Second))
		}
	}
	return rest
}

// noteLeases queues what the holder has not been told yet.
func (c *conversation) noteLeases(now time.Time) {
	for _, m := range c.Machines {
		news := newsOf(m.Lease, now)
		if m.Lease == nil || news == c.Told[m.Name] {
			continue
		}
		if c.Told == nil {
			c.Told = map[string]string{}
		}
		// What has not gone out yet is no longer true.
		next := notice{Lease: *m.Lease}
		c.Told[m.Name] = news
		c.Outbox.Notices = slices.DeleteFunc(c.Outbox.Notices, next.sameLease)
		if news != "" {
			c.Outbox.Notices = append(c.Outbox.Notices, next)
		}
	}
}

// newsOf is what there is to tell of a lease, or "".
func newsOf(lease *machine.Lease, now time.Time) string {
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
