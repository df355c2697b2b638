package attempt

import (
	"context"
	"fmt"
)

type warningsKey struct{}

// WithWarnings returns a context under which Warn calls warn.
func WithWarnings(ctx context.Context, warn func(text string)) context.Context {
	return context.WithValue(ctx, warningsKey{}, warn)
}

// Warn tells the user of something that does not stop the work. It must be called
// on the attempt's own goroutine.
func Warn(ctx context.Context, format string, args ...any) {
	if warn, ok := ctx.Value(warningsKey{}).(func(string)); ok {
		warn(fmt.Sprintf(format, args...))
	}
}
