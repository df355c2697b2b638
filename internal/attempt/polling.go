package attempt

import (
	"context"
	"sync/atomic"
	"time"
)

type intervalKey struct{}

// WithPollInterval returns a context for one more look in a long wait, whose looks come
// that far apart. Such a look will most likely find nothing new, so an adapter
// may hold it back to spare its server. What the look then reads is still fresh.
func WithPollInterval(ctx context.Context, interval time.Duration) context.Context {
	held := &atomic.Int64{}
	held.Store(int64(interval))
	return context.WithValue(ctx, intervalKey{}, held)
}

// PollInterval is that of a repeated look, and 0 for work that must not be held back.
func PollInterval(ctx context.Context) time.Duration {
	if held, ok := ctx.Value(intervalKey{}).(*atomic.Int64); ok {
		return time.Duration(held.Load())
	}
	return 0
}

// ClearPollInterval spares the rest of a repeated look any further delay.
func ClearPollInterval(ctx context.Context) {
	if held, ok := ctx.Value(intervalKey{}).(*atomic.Int64); ok {
		held.Store(0)
	}
}
