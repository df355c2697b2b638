package share

import (
	"context"
	"math/bits"
	"sync"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/telemetry/outcall"
)

const (
	// TurnsPerInterval is how many waiting machines can each look at their own pace.
	// More than that share as many turns.
	TurnsPerInterval = 32
	// maxIntervals bounds the wait for a turn, however many machines are waiting.
	maxIntervals = 20
)

// Budget spaces the repeated looks of machines that are waiting.
type Budget struct {
	mu sync.Mutex
	// spentUntil is how far ahead the turns are taken, for each pace.
	spentUntil map[int]time.Time
}

// pace groups like intervals, so that leisurely looks do not hold up brisk ones.
func pace(interval time.Duration) int { return bits.Len64(uint64(interval)) }

// take books a turn and returns how far off it is, unless that is beyond limit.
func (b *Budget) take(interval, limit time.Duration) (delay time.Duration, booked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spentUntil == nil {
		b.spentUntil = map[int]time.Time{}
	}
	now := time.Now()
	ahead := max(b.spentUntil[pace(interval)].Sub(now), 0) + interval/TurnsPerInterval
	delay = max(ahead-interval, 0)
	if delay > limit {
		return limit, false
	}
	b.spentUntil[pace(interval)] = now.Add(ahead)
	return delay, true
}

// Book takes a turn, and returns how far off it is.
func (b *Budget) Book(interval time.Duration) time.Duration {
	delay, _ := b.take(interval, maxIntervals*interval)
	return delay
}

// Spare reports whether a request that only adds detail may be made now.
func (b *Budget) Spare(ctx context.Context) bool {
	interval := attempt.Interval(ctx)
	if interval == 0 {
		return true
	}
	_, booked := b.take(interval, 0)
	return booked
}

// Admit holds a repeated look until its turn, and lets all of it through then.
// It leaves the look half of its time.
func (b *Budget) Admit(ctx context.Context) error {
	interval := attempt.Interval(ctx)
	if interval == 0 {
		return nil
	}
	attempt.Proceed(ctx)
	limit := maxIntervals * interval
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	delay, _ := b.take(interval, limit)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(delay):
		return nil
	}
}

// Batches gathers the repeated looks that wait for a turn into one request.
type Batches[I, V any] struct {
	budget Budget
	mu     sync.Mutex
	open   map[batchKey]*batch[I, V]
}

type batchKey struct {
	kind string
	pace int
}

type batch[I, V any] struct {
	result[V]
	items []I
}

// Get returns the answer to a request for item and others of that kind. The
// request begins after the call, so the answer is as fresh as one's own.
func (b *Batches[I, V]) Get(ctx context.Context, kind string, item I, fetch func(context.Context, []I) (V, error)) (V, error) {
	interval := attempt.Interval(ctx)
	key := batchKey{kind, pace(interval)}
	b.mu.Lock()
	joined := b.open[key]
	if joined == nil {
		if b.open == nil {
			b.open = map[batchKey]*batch[I, V]{}
		}
		joined = &batch[I, V]{result: result[V]{done: make(chan struct{})}}
		b.open[key] = joined
		time.AfterFunc(b.budget.Book(interval), func() {
			b.mu.Lock()
			delete(b.open, key)
			b.mu.Unlock()
			defer close(joined.done)
			joined.fetch(func(shared context.Context) (V, error) { return fetch(outcall.Carry(shared, ctx), joined.items) })
		})
	}
	joined.items = append(joined.items, item)
	b.mu.Unlock()
	return joined.wait(ctx)
}
