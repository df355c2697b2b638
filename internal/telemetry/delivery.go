package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"
)

const (
	// moment is all the time that a run or an exit gives to a collector in trouble.
	moment = 300 * time.Millisecond
	// At the exit, one that is yet to answer gets firstPatience, and one that has
	// answered lastPatience.
	firstPatience = time.Second
	lastPatience  = 3 * time.Second

	longestReason = 300
)

// delivery follows how one signal's exports fare, so that nobody waits for a
// collector that is down.
type delivery struct {
	collector
	warn func(string)

	mu sync.Mutex
	// since is when the export that is under way began, and else zero.
	since            time.Time
	answered, failed bool
	// slow is set if the last export took more than a moment.
	slow bool
}

// send keeps export's error from the SDK, which would print each one.
func (d *delivery) send(export func() error) {
	d.mu.Lock()
	d.since = time.Now()
	d.mu.Unlock()

	err := export()

	d.mu.Lock()
	defer d.mu.Unlock()
	d.slow = time.Since(d.since) > moment
	d.since = time.Time{}
	if err != nil {
		d.fail(err.Error())
		return
	}
	d.answered = true
	d.failed = false
}

// fail warns once for each outage. The lock is held.
func (d *delivery) fail(reason string) {
	if d.failed {
		return
	}
	d.failed = true
	// A collector may quote the header that it refuses.
	for _, secret := range d.secrets {
		for word := range strings.FieldsSeq(secret) {
			reason = strings.ReplaceAll(reason, word, mask)
		}
	}
	d.warn(fmt.Sprintf("%s are being lost, as the collector at %s does not take them: %.*s", d.signal, cmp.Or(d.host, "localhost"), longestReason, reason))
}

// outstanding is for how long the current export has gone on. The lock is held.
func (d *delivery) outstanding() time.Duration {
	if d.since.IsZero() {
		return 0
	}
	return time.Since(d.since)
}

// prompt reports whether an export can be expected to succeed in a moment.
func (d *delivery) prompt() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !d.failed && !d.slow && d.outstanding() < moment
}

func (d *delivery) patience() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.failed:
		return moment
	case d.answered:
		return max(lastPatience-d.outstanding(), moment)
	}
	return max(firstPatience-d.outstanding(), moment)
}

// finish runs a provider's shutdown for as long as the collector deserves.
func (d *delivery) finish(shutdown func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), d.patience())
	defer cancel()
	if shutdown(ctx) != nil && ctx.Err() != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.fail("no answer before the exit")
	}
}

// flusher lets any number of callers share one export.
type flusher struct {
	flush func(context.Context) error

	mu sync.Mutex
	// next is closed when the flush that is yet to begin has ended.
	next    chan struct{}
	running bool
}

// request returns a channel that is closed after a flush that began after the call.
func (f *flusher) request() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.next == nil {
		f.next = make(chan struct{})
	}
	if !f.running {
		f.running = true
		go f.run()
	}
	return f.next
}

func (f *flusher) run() {
	for {
		f.mu.Lock()
		done := f.next
		f.next = nil
		f.running = done != nil
		f.mu.Unlock()
		if done == nil {
			return
		}
		// The exporter has its own timeout, and delivery reports a failure.
		_ = f.flush(context.Background())
		close(done)
	}
}
