package attempt

import (
	"context"
	"sync/atomic"
	"time"
)

type intervalKey struct{}

// WithPollInterval marks ctx as a repeated poll in a long wait, with that interval between
// polls. Such a poll will probably find nothing new, so an adapter may delay it to limit
// the load on its server. What the poll then reads is still fresh.
func WithPollInterval(ctx context.Context, interval time.Duration) context.Context {
	held := &atomic.Int64{}
	held.Store(int64(interval))
	return context.WithValue(ctx, intervalKey{}, held)
}

// PollInterval returns the interval given to WithPollInterval, or 0 for work that must not
// be delayed.
func PollInterval(ctx context.Context) time.Duration {
	if held, ok := ctx.Value(intervalKey{}).(*atomic.Int64); ok {
		return time.Duration(held.Load())
	}
	return 0
}

// ClearPollInterval exempts the remaining requests of this poll from further delay.
func ClearPollInterval(ctx context.Context) {
	if held, ok := ctx.Value(intervalKey{}).(*atomic.Int64); ok {
		held.Store(0)
	}
}
