package telemetry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"example.com/muster/internal/telemetry/outcall"
)

// Span describes a piece of work. OpenTelemetry sends a span only when it ends, and the
// process may be killed before then, so Muster keeps no span open. Long work is
// represented by a mark: a span of zero length that is sent at its start, and is the
// parent of the spans within.
type Span struct {
	Name string
	// End is zero for a mark.
	Start, End time.Time
	// Seed, if set, decides the span's id, and a root's trace id. Each worker that
	// replays a run then arrives at the same ones.
	Seed       string
	Attributes []attribute.KeyValue
	// Fault is the code of what went wrong. It is never an error's text.
	Fault string
	// Calls, if set, become its children.
	Calls *outcall.Log
}

// Tracing reports whether spans are sent.
func (t *Telemetry) Tracing() bool { return t.tracer != nil }

// Prepare returns a context that has s as a child of the span in ctx. s is sent
// only if send is called, which may be much later.
func (t *Telemetry) Prepare(ctx context.Context, s Span) (within context.Context, send func()) {
	if !t.Tracing() {
		return ctx, func() {}
	}
	_, span := t.tracer.Start(context.WithValue(ctx, seedKey{}, s.Seed), s.Name, trace.WithTimestamp(s.Start))
	within = trace.ContextWithSpan(ctx, span)
	return within, func() {
		span.SetAttributes(s.Attributes...)
		if s.Fault != "" {
			span.SetStatus(codes.Error, s.Fault)
			span.SetAttributes(attribute.String("error.type", s.Fault))
		}
		if s.Calls != nil {
			span.SetAttributes(attribute.Int("muster.calls", s.Calls.Calls()))
		}
		// The start and the end of a run are read from different hosts' clocks.
		span.End(trace.WithTimestamp(s.Start.Add(max(s.End.Sub(s.Start), 0))))
		if s.Calls != nil {
			s.Calls.Emit(within)
		}
	}
}

// Send is Prepare, and sends s at once.
func (t *Telemetry) Send(ctx context.Context, s Span) (within context.Context) {
	within, send := t.Prepare(ctx, s)
	send()
	return within
}

// Flush has the spans so far exported now, and does not wait.
func (t *Telemetry) Flush() {
	if t.Tracing() {
		t.flusher.request()
	}
}

// FlushAndWait is Flush, and waits briefly if the collector is responsive. Call it after
// sending a mark and before passing the mark's id to another process.
func (t *Telemetry) FlushAndWait() {
	if !t.Tracing() {
		return
	}
	flushed := t.flusher.request()
	if t.traceDelivery.isResponsive() {
		select {
		case <-flushed:
		case <-time.After(briefWait):
		}
	}
}

// Command marks the start of a command, under TRACEPARENT if that is set. end sends
// a span of its whole length, with the calls that it made itself.
func (t *Telemetry) Command(ctx context.Context, name string) (within context.Context, end func(fault string)) {
	if !t.Tracing() {
		return ctx, func(string) {}
	}
	start := time.Now()
	ctx = Extract(ctx, Carrier{"traceparent": getenv("TRACEPARENT"), "tracestate": getenv("TRACESTATE")})
	within, calls := outcall.Record(t.Send(ctx, Span{Name: name, Start: start}), t.Metrics.CallEnded)
	t.Flush()
	return within, func(fault string) {
		t.Send(within, Span{Name: name + " total", Start: start, End: time.Now(), Fault: fault, Calls: calls})
	}
}

// Carrier is a span's identity in the W3C form, for another process.
type Carrier = propagation.MapCarrier

// Inject returns the identity of the span in ctx, which is empty if there is none.
func Inject(ctx context.Context) Carrier {
	carrier := Carrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier
}

// Extract returns a context whose spans are children of the one in carrier.
func Extract(ctx context.Context, carrier Carrier) context.Context {
	return propagation.TraceContext{}.Extract(ctx, carrier)
}

type seedKey struct{}

// idGenerator derives ids from the seed in the context, or makes random ones if there is
// none.
type idGenerator struct{}

func (idGenerator) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	seed, _ := ctx.Value(seedKey{}).(string)
	if seed == "" {
		seed = rand.Text()
	}
	sum := sha256.Sum256([]byte(seed))
	return trace.TraceID(sum[:16]), trace.SpanID(sum[16:24])
}

func (g idGenerator) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := g.NewIDs(ctx)
	return id
}
