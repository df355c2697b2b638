package outcall

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// Of the calls with the same name, a log keeps the first few and the latest few. So a
// long poll leaves few spans, and crowds out no other call.
const (
	firstKept  = 8
	latestKept = 2
	// maxSpans bounds a log however its calls are nested.
	maxSpans = 400
)

// Log holds the calls of one piece of work until that work's span has been sent. If
// calls were sent as they end, a killed process would leave them without a parent.
type Log struct {
	observe func(system System, took time.Duration, failed bool)

	mu    sync.Mutex
	root  Call
	calls int
}

// siblings are the calls that are kept under one parent, by name.
type siblings map[string][]*Call

// Record returns a context whose calls go into a new log. observe hears of each
// call as it ends, whether or not the log keeps it.
func Record(ctx context.Context, observe func(system System, took time.Duration, failed bool)) (context.Context, *Log) {
	log := &Log{observe: observe}
	log.root.log = log
	return context.WithValue(ctx, contextKey{}, &log.root), log
}

func (l *Log) add(parent, call *Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if parent.nested == nil {
		parent.nested = siblings{}
	}
	alike := parent.nested[call.name()]
	if len(alike) == firstKept+latestKept {
		alike = slices.Delete(alike, firstKept, firstKept+1)
	}
	parent.nested[call.name()] = append(alike, call)
	l.calls++
}

// Calls counts all calls, with those that are not kept.
func (l *Log) Calls() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls
}

// Emit turns the calls into spans under the one in ctx, which should have ended.
// Each parent goes out before its children.
func (l *Log) Emit(ctx context.Context) {
	parent := trace.SpanFromContext(ctx)
	if !parent.SpanContext().IsSampled() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.root.nested.emit(ctx, parent.TracerProvider().Tracer("example.com/muster"), maxSpans)
}

// emit makes at most room spans, and returns the room that is left.
func (s siblings) emit(ctx context.Context, tracer trace.Tracer, room int) int {
	var calls []*Call
	for _, alike := range s {
		calls = append(calls, alike...)
	}
	// The latest first, since they are the ones that explain a failure.
	slices.SortFunc(calls, func(a, b *Call) int { return b.began.Compare(a.began) })
	for _, call := range calls {
		if room == 0 {
			break
		}
		within, span := tracer.Start(ctx, call.name(),
			trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(call.began), trace.WithAttributes(call.attributes()...))
		if call.fault != "" {
			span.SetStatus(codes.Error, call.fault)
		}
		// A shared request may still be under way.
		span.End(trace.WithTimestamp(cmp.Or(call.ended, time.Now())))
		room = call.nested.emit(within, tracer, room-1)
	}
	return room
}

func (c *Call) name() string { return string(c.system) + " " + c.operation }

func (c *Call) attributes() []attribute.KeyValue {
	attributes := []attribute.KeyValue{attribute.String("muster.system", string(c.system))}
	host, port, err := net.SplitHostPort(c.peer)
	if err != nil {
		host = c.peer
	}
	if host != "" {
		attributes = append(attributes, attribute.String("server.address", host))
	}
	if number, err := strconv.Atoi(port); err == nil {
		attributes = append(attributes, attribute.Int("server.port", number))
	}
	if c.status != 0 {
		attributes = append(attributes, attribute.Int("http.response.status_code", c.status))
	}
	if c.shared {
		attributes = append(attributes, attribute.Bool("muster.shared", true))
	}
	if c.fault != "" {
		attributes = append(attributes, attribute.String("error.type", c.fault))
	}
	return attributes
}
