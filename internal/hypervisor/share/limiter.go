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
	// PollsPerInterval is how many waiting machines can each look at their own pace.
	// More than that share as many turns.
	PollsPerInterval = 32
	// maxIntervals bounds the wait for a turn, however many machines are waiting.
	maxIntervals = 20
)

// PollLimiter spaces the repeated looks of machines that are waiting.
type PollLimiter struct {
	mu sync.Mutex
	// reservedUntil is how far ahead the turns are taken, for each pace.
	reservedUntil map[int]time.Time
}

// pace groups like intervals, so that leisurely looks do not hold up brisk ones.
func intervalClass(interval time.Duration) int { return bits.Len64(uint64(interval)) }

// take books a turn and returns how far off it is, unless that is beyond limit.
func (b *PollLimiter) take(interval, limit time.Duration) (delay time.Duration, booked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reservedUntil == nil {
		b.reservedUntil = map[int]time.Time{}
	}
	now := time.Now()
	ahead := max(b.reservedUntil[intervalClass(interval)].Sub(now), 0) + interval/PollsPerInterval
	delay = max(ahead-interval, 0)
	if delay > limit {
		return limit, false
	}
	b.reservedUntil[intervalClass(interval)] = now.Add(ahead)
	return delay, true
}

// Reserve takes a turn, and returns how far off it is.
func (b *PollLimiter) Reserve(interval time.Duration) time.Duration {
	delay, _ := b.take(interval, maxIntervals*interval)
	return delay
}

// Allow reports whether a request that only adds detail may be made now.
func (b *PollLimiter) Allow(ctx context.Context) bool {
	interval := attempt.PollInterval(ctx)
	if interval == 0 {
		return true
	}
	_, booked := b.take(interval, 0)
	return booked
}

// Wait holds a repeated look until its turn, and lets all of it through then.
// It leaves the look half of its time.
func (b *PollLimiter) Wait(ctx context.Context) error {
	interval := attempt.PollInterval(ctx)
	if interval == 0 {
		return nil
	}
	attempt.ClearPollInterval(ctx)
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
	budget PollLimiter
	mu     sync.Mutex
	open   map[batchKey]*batch[I, V]
}

type batchKey struct {
	kind          string
	intervalClass int
}

type batch[I, V any] struct {
	result[V]
	items []I
}

// Get returns the answer to a request for item and others of that kind. The
// request begins after the call, so the answer is as fresh as one's own.
func (b *Batches[I, V]) Get(ctx context.Context, kind string, item I, fetch func(context.Context, []I) (V, error)) (V, error) {
	interval := attempt.PollInterval(ctx)
	key := batchKey{kind, intervalClass(interval)}
	b.mu.Lock()
	joined := b.open[key]
	if joined == nil {
		if b.open == nil {
			b.open = map[batchKey]*batch[I, V]{}
		}
		joined = &batch[I, V]{result: result[V]{done: make(chan struct{})}}
		b.open[key] = joined
		time.AfterFunc(b.budget.Reserve(interval), func() {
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
