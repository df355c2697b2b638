// Package attempt lets an adapter talk to the activity attempt that it works
// for, without knowing about Temporal.
//
// Start with Monitor and Check. StillLive and Transport stop the late calls of an attempt
// that has been superseded.
package attempt

import (
	"context"
	"fmt"
)

// Monitor is the attempt as an adapter sees it.
type Monitor interface {
	// Check returns an error if the attempt has been cancelled or superseded.
	Check(ctx context.Context) error
	// Report says what the attempt is doing now.
	Report(doing string)
}

type contextKey struct{}

// With returns a context that carries m.
func With(ctx context.Context, m Monitor) context.Context {
	return context.WithValue(ctx, contextKey{}, m)
}

// Check must be called just before each call that changes something outside.
// A worker that was frozen may wake long after its retry has taken over.
func Check(ctx context.Context) error {
	if m, ok := ctx.Value(contextKey{}).(Monitor); ok {
		return m.Check(ctx)
	}
	return ctx.Err()
}

// Report shows progress within one long call, such as an upload.
func Report(ctx context.Context, format string, args ...any) {
	if m, ok := ctx.Value(contextKey{}).(Monitor); ok {
		m.Report(fmt.Sprintf(format, args...))
	}
}
