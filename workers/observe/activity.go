package observe

import (
	"context"
	"errors"
	"log/slog"
	"math/bits"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"

	"example.com/muster/internal/telemetry"
	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// firstAttempts is how many attempts of an activity are all traced. A wait of hours has
// hundreds more, and of those only the last and each power of two are traced.
const firstAttempts = 8

// attemptOutcome is how an attempt ended.
type attemptOutcome string

const (
	done        attemptOutcome = "done"
	waiting     attemptOutcome = "waiting"
	retrying    attemptOutcome = "retrying"
	failed      attemptOutcome = "failed"
	interrupted attemptOutcome = "interrupted"
)

func (o *observer) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &attempt{ActivityInboundInterceptorBase: interceptor.ActivityInboundInterceptorBase{Next: next}, observer: o}
}

type attempt struct {
	interceptor.ActivityInboundInterceptorBase
	observer *observer
}

// ExecuteActivity sends the attempt's span together with its calls, when it ends. The
// span in the attempt's context is the run's mark, which has already been sent.
func (a *attempt) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	t := a.observer.telemetry
	info := activity.GetInfo(ctx)
	from := readOrigin(interceptor.Header(ctx))
	if name, ok := strings.CutPrefix(info.WorkflowExecution.ID, workflows.IDPrefix); ok && from.Machine == "" {
		from.Machine = name // a process with no observer scheduled it
	}
	span := telemetry.Span{Name: info.ActivityType.Name, Start: time.Now()}
	if t.On() {
		ctx, span.Calls = outcall.Record(telemetry.Extract(ctx, from.Trace), t.Metrics.CallEnded)
	}
	defer t.Metrics.StepBegan(from.Phase)()

	result, err := a.Next.ExecuteActivity(ctx, in)

	span.End = time.Now()
	end, code, message := classify(ctx, err)
	if end == retrying && info.IsLocalActivity {
		end = waiting
		code = "" // it only hands over to an ordinary attempt
	}
	if end == retrying {
		t.Metrics.Retried(telemetry.Run{Workflow: info.WorkflowType.Name, Provider: from.Provider}, from.Phase, code)
	}
	repeats := end == waiting || end == retrying
	if len(from.Trace) > 0 && (!repeats || info.Attempt <= firstAttempts || bits.OnesCount(uint(info.Attempt)) == 1) {
		span.Fault = string(code)
		span.Attributes = from.attributes(attribute.Int("muster.attempt", int(info.Attempt)), attribute.String("muster.outcome", string(end)))
		t.Send(ctx, span)
	}
	if level := end.level(); a.observer.log.Enabled(ctx, level) {
		fields := append(from.fields(), "step", span.Name, "attempt", info.Attempt, "seconds", seconds(span.End.Sub(span.Start)))
		a.observer.log.Log(ctx, level, "step "+string(end), append(fields, failureFields(code, message)...)...)
	}
	return result, err
}

// classify says how an attempt ended. It returns a message only for an application
// error, because only those have had their secrets removed.
func classify(ctx context.Context, err error) (end attemptOutcome, code machine.Code, message string) {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	switch {
	case err == nil:
		return done, "", ""
	case ok && failure.Category() == temporal.ApplicationErrorCategoryBenign:
		return waiting, "", failure.Message()
	case ok && failure.NonRetryable():
		return failed, machine.Code(failure.Type()), failure.Message()
	case ok:
		return retrying, machine.Code(failure.Type()), failure.Message()
	case ctx.Err() != nil:
		return interrupted, "", ""
	}
	return retrying, "error", ""
}

func (e attemptOutcome) level() slog.Level {
	switch e {
	case retrying, failed:
		return slog.LevelWarn
	case waiting:
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

func failureFields(code machine.Code, message string) (fields []any) {
	if code != "" {
		fields = append(fields, "code", string(code))
	}
	if message != "" {
		fields = append(fields, "reason", message)
	}
	return fields
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
