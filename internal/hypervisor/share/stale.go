package share

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"example.com/muster/machine"
)

// maxStaleAge is how old an answer may be where it decides no change.
const maxStaleAge = 5 * time.Second

type allowStaleKey struct{}

// AllowStale runs a look that decides no change, such as preflight, and lets it use
// answers that are a few seconds old. A failure never rests on such an answer:
// the look is then taken again without them.
func AllowStale[T any](ctx context.Context, look func(context.Context) (T, error)) (T, error) {
	usedOld := &atomic.Bool{}
	value, err := look(context.WithValue(ctx, allowStaleKey{}, usedOld))
	code := machine.CodeOf(err)
	// Another refused login would count towards the account's lockout.
	if code != "" && code != machine.HypervisorLoginFailed && usedOld.Load() {
		return look(ctx)
	}
	return value, err
}

// FreshSince is how recent an answer must be: begun after now, except within Advise.
func FreshSince(ctx context.Context) time.Time {
	if usedOld, ok := ctx.Value(allowStaleKey{}).(*atomic.Bool); ok {
		usedOld.Store(true)
		return time.Now().Add(-maxStaleAge)
	}
	return time.Now()
}

// StaleAllowed reports whether ctx is within Advise.
func StaleAllowed(ctx context.Context) bool { return ctx.Value(allowStaleKey{}) != nil }

// Cache keeps answers for looks within Advise.
type Cache[K comparable, V any] struct {
	once sync.Once
	kept TTLMap[K, *Latest[V]]
}

// Get returns what fetch gives. Within Advise that is shared with other callers
// for the same key, so it must not be changed.
func (a *Cache[K, V]) Get(ctx context.Context, key K, fetch func(context.Context) (V, error)) (V, error) {
	if !StaleAllowed(ctx) {
		return fetch(ctx)
	}
	a.once.Do(func() { a.kept.TTL = maxStaleAge })
	return a.kept.GetOrSet(key, &Latest[V]{}).Get(ctx, FreshSince(ctx), fetch)
}
