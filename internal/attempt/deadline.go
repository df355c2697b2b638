package attempt

import (
	"context"
	"errors"
	"time"
)

// ErrLapsed means that a call was not made, as the attempt's retry may have begun.
var ErrLapsed = errors.New("not sent, because this attempt has been silent for so long that another may have taken over")

// Deadline is a Monitor that knows how long the result of its last Check stays valid.
type Deadline interface {
	// LiveUntil is the time before which no retry can take over from the attempt.
	// The zero time sets no limit.
	LiveUntil() time.Time
}

// StillLive returns ErrLapsed once the result of the last Check has expired. It only reads
// the clock, so it can be called at the last moment before a request leaves the process.
// That catches a worker that was frozen after its Check.
func StillLive(ctx context.Context) error {
	deadline, ok := ctx.Value(contextKey{}).(Deadline)
	if !ok {
		return nil
	}
	until := deadline.LiveUntil()
	if until.IsZero() {
		return nil
	}
	// The monotonic clock stands still while the host is suspended, and the wall
	// clock can be set back, so both must agree.
	now := time.Now()
	if now.Before(until) && now.Round(0).Before(until.Round(0)) {
		return nil
	}
	return ErrLapsed
}
