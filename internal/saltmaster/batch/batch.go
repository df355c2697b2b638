// Package batch lets concurrent callers share one piece of slow work.
//
// Start with Group.Do.
package batch

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/telemetry/outcall"
)

// Group runs one round of work at a time, for all who are waiting when it
// begins. Nobody joins a round that is under way, so every result is fresh.
type Group[K comparable, V any] struct {
	// Work serves a round. A key that it leaves out gets the zero value. Its context
	// belongs to no caller, and ends when all of them have left.
	Work func(context.Context, *Round[K, V]) (map[K]V, error)
	// Limit is the most keys in a round; 0 is no limit.
	Limit int
	// Changes makes a caller whose round has begun stay to its end, so that nothing
	// is changed on its behalf after it has returned.
	Changes bool
	// Divisible, if set, reports whether a single key may have caused an error. The round
	// is then halved, until only that key fails.
	Divisible func(error) bool

	mu      sync.Mutex
	queue   []*call[K, V]
	working bool
	// alarm starts a round when the first caller of DoWithin has waited long enough.
	alarm *time.Timer
}

type call[K comparable, V any] struct {
	ctx context.Context
	key K
	due time.Time

	// done is closed once value and err are final.
	done  chan struct{}
	value V
	err   error
}

// Do returns what a round that begins after this call gives for key.
func (g *Group[K, V]) Do(ctx context.Context, key K) (V, error) { return g.DoWithin(ctx, key, 0) }

// DoWithin is Do for a caller who can wait that long for others to join its round.
func (g *Group[K, V]) DoWithin(ctx context.Context, key K, maxDelay time.Duration) (V, error) {
	var none V
	if err := ctx.Err(); err != nil {
		return none, err
	}
	c := &call[K, V]{ctx: ctx, key: key, due: time.Now().Add(maxDelay), done: make(chan struct{})}
	g.mu.Lock()
	g.queue = append(g.queue, c)
	g.advance()
	g.mu.Unlock()

	select {
	case <-c.done:
		if c.err == nil || ctx.Err() == nil {
			return c.value, c.err
		}
	case <-ctx.Done():
		if begun := !g.leave(c); begun && g.Changes {
			<-c.done
		}
	}
	return none, ctx.Err()
}

// leave reports whether c was still in the queue.
func (g *Group[K, V]) leave(c *call[K, V]) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	at := slices.Index(g.queue, c)
	if at >= 0 {
		g.queue = slices.Delete(g.queue, at, at+1)
	}
	return at >= 0
}

// advance begins a round if one is due. The lock is held.
func (g *Group[K, V]) advance() {
	if g.working || len(g.queue) == 0 {
		return
	}
	if g.alarm != nil {
		g.alarm.Stop()
	}
	first := slices.MinFunc(g.queue, func(a, b *call[K, V]) int { return a.due.Compare(b.due) })
	if wait := time.Until(first.due); wait > 0 {
		g.alarm = time.AfterFunc(wait, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.advance()
		})
		return
	}
	size := len(g.queue)
	if g.Limit > 0 {
		size = min(size, g.Limit)
	}
	calls := slices.Clone(g.queue[:size])
	g.queue = slices.Delete(g.queue, 0, size)
	g.working = true
	go func() {
		g.serve(calls)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.working = false
		g.advance()
	}()
}

func (g *Group[K, V]) serve(calls []*call[K, V]) {
	ctx, cancel := whileWanted(calls)
	defer cancel()
	round := &Round[K, V]{calls: calls}
	values, err := g.Work(outcall.Carry(ctx, calls[0].ctx), round)
	if err != nil && len(round.calls) > 1 && g.Divisible != nil && g.Divisible(err) {
		half := len(round.calls) / 2
		g.serve(round.calls[:half:half])
		g.serve(round.calls[half:])
		return
	}
	for _, c := range round.calls {
		c.value = values[c.key]
		c.err = err
		close(c.done)
	}
}

// whileWanted returns a context that ends when those of all the calls have.
func whileWanted[K comparable, V any](calls []*call[K, V]) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	calls = slices.Clone(calls)
	go func() {
		defer cancel()
		for _, c := range calls {
			select {
			case <-c.ctx.Done():
			case <-c.done:
			}
		}
	}()
	return ctx, cancel
}

// Round is the callers that one run of Work serves.
type Round[K comparable, V any] struct{ calls []*call[K, V] }

// Keys lists what the callers asked for, each once, in the order of asking.
func (r *Round[K, V]) Keys() []K {
	var keys []K
	seen := map[K]bool{}
	for _, c := range r.calls {
		if !seen[c.key] {
			seen[c.key] = true
			keys = append(keys, c.key)
		}
	}
	return keys
}

// LiveKeys is Keys for work that is about to change something. It first fails each caller
// whose attempt is no longer live, and leaves out that caller's key.
func (r *Round[K, V]) LiveKeys() []K {
	var checks sync.WaitGroup
	for _, c := range r.calls {
		checks.Go(func() { c.err = attempt.Check(c.ctx) })
	}
	checks.Wait()
	r.calls = slices.DeleteFunc(r.calls, func(c *call[K, V]) bool {
		if c.err != nil {
			close(c.done)
		}
		return c.err != nil
	})
	return r.Keys()
}

// StillLive returns an error if the attempt of any caller has lapsed since LiveKeys.
func (r *Round[K, V]) StillLive() error {
	for _, c := range r.calls {
		if err := attempt.StillLive(c.ctx); err != nil {
			return err
		}
	}
	return nil
}
