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
	// briefWait is the longest that a run or an exit waits for a collector that is
	// failing.
	briefWait = 300 * time.Millisecond
	// At exit, a collector that has yet to answer gets untriedExitWait, and one that has
	// answered gets healthyExitWait.
	untriedExitWait = time.Second
	healthyExitWait = 3 * time.Second

	maxReasonLength = 300
)

// delivery tracks whether one signal's exports succeed, so that nobody waits for a
// collector that is down.
type delivery struct {
	collector
	warn func(string)

	mu sync.Mutex
	// since is when the export that is under way began, and else zero.
	since            time.Time
	answered, failed bool
	// slow is set if the last export took longer than briefWait.
	slow bool
}

// send calls export and records how it went. It keeps the error from the SDK, which
// would print every one.
func (d *delivery) send(export func() error) {
	d.mu.Lock()
	d.since = time.Now()
	d.mu.Unlock()

	err := export()

	d.mu.Lock()
	defer d.mu.Unlock()
	d.slow = time.Since(d.since) > briefWait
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
	d.warn(fmt.Sprintf("%s are being lost, as the collector at %s does not take them: %.*s", d.signal, cmp.Or(d.host, "localhost"), maxReasonLength, reason))
}

// outstanding returns how long the current export has taken so far. The lock is held.
func (d *delivery) outstanding() time.Duration {
	if d.since.IsZero() {
		return 0
	}
	return time.Since(d.since)
}

// isResponsive reports whether an export can be expected to succeed within briefWait.
func (d *delivery) isResponsive() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !d.failed && !d.slow && d.outstanding() < briefWait
}

func (d *delivery) exitWait() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.failed:
		return briefWait
	case d.answered:
		return max(healthyExitWait-d.outstanding(), briefWait)
	}
	return max(untriedExitWait-d.outstanding(), briefWait)
}

// finish calls a provider's shutdown, and gives it until exitWait.
func (d *delivery) finish(shutdown func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), d.exitWait())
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
