package transport

import (
	"context"
	"errors"
	"time"
)

// CallerError marks an error from the caller's side, such as a failure to read its
// input. A transport returns it unchanged instead of blaming the guest.
type CallerError struct{ Err error }

func (c CallerError) Error() string { return c.Err.Error() }
func (c CallerError) Unwrap() error { return c.Err }

// Is reports whether err's chain has an error of type E.
func Is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// SyncDeadline waits for ctx to end if its deadline has passed. A dial can time out just
// before its context does, which would make the caller's deadline look like a fault of
// the guest.
func SyncDeadline(ctx context.Context) {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
}
