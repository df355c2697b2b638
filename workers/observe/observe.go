// Package observe turns what workflows and activities do into spans, metrics and log
// lines. It is a set of Temporal interceptors, and adds no command to any history. Start
// with Interceptors; run.go follows a workflow, and activity.go an activity.
package observe

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"

	"example.com/muster/internal/telemetry"
	"example.com/muster/machine"
)

// Interceptors returns the interceptors for a Temporal client, which its workers use
// too. log gets a line for each phase, retry and result. If log is nil and telemetry is
// off, there are none.
func Interceptors(t *telemetry.Telemetry, log *slog.Logger) []interceptor.ClientInterceptor {
	if log == nil {
		if !t.On() {
			return nil
		}
		log = slog.New(slog.DiscardHandler)
	}
	return []interceptor.ClientInterceptor{&observer{telemetry: t, log: log}}
}

type observer struct {
	interceptor.InterceptorBase
	telemetry *telemetry.Telemetry
	log       *slog.Logger
}

// headerKey names the Temporal header that holds an origin.
const headerKey = "muster-origin"

// origin is the header that tells a workflow or an activity who started it. Its JSON is
// stored in histories.
type origin struct {
	Trace    telemetry.Carrier `json:"trace,omitempty"`
	Machine  string            `json:"machine,omitempty"`
	Phase    machine.Phase     `json:"phase,omitempty"`
	Provider string            `json:"provider,omitempty"`
}

func (o origin) write(header map[string]*commonpb.Payload) {
	if len(o.Trace) == 0 && o.Machine == "" {
		return
	}
	if payload, err := converter.GetDefaultDataConverter().ToPayload(o); err == nil {
		header[headerKey] = payload
	}
}

func readOrigin(header map[string]*commonpb.Payload) (o origin) {
	// Work goes on without a header that is missing or damaged.
	_ = converter.GetDefaultDataConverter().FromPayload(header[headerKey], &o)
	return o
}

func (o origin) attributes(more ...attribute.KeyValue) []attribute.KeyValue {
	for _, known := range []attribute.KeyValue{
		attribute.String("muster.machine", o.Machine),
		attribute.String("muster.phase", string(o.Phase)),
		attribute.String("muster.provider", o.Provider),
	} {
		if known.Value.AsString() != "" {
			more = append(more, known)
		}
	}
	return more
}

// fields begin each log line about a run.
func (o origin) fields() (fields []any) {
	if o.Machine != "" {
		fields = append(fields, "machine", o.Machine)
	}
	if o.Phase != "" {
		fields = append(fields, "phase", string(o.Phase))
	}
	if span := trace.SpanContextFromContext(telemetry.Extract(context.Background(), o.Trace)); span.IsValid() {
		fields = append(fields, "trace_id", span.TraceID().String())
	}
	return fields
}

func (o *observer) InterceptClient(next interceptor.ClientOutboundInterceptor) interceptor.ClientOutboundInterceptor {
	return &clientOutbound{ClientOutboundInterceptorBase: interceptor.ClientOutboundInterceptorBase{Next: next}, telemetry: o.telemetry}
}

// clientOutbound passes a client's trace to the workflows that it starts.
type clientOutbound struct {
	interceptor.ClientOutboundInterceptorBase
	telemetry *telemetry.Telemetry
}

func (s *clientOutbound) ExecuteWorkflow(ctx context.Context, in *interceptor.ClientExecuteWorkflowInput) (client.WorkflowRun, error) {
	s.writeHeader(ctx, in.WorkflowType)
	return s.Next.ExecuteWorkflow(ctx, in)
}

func (s *clientOutbound) SignalWithStartWorkflow(ctx context.Context, in *interceptor.ClientSignalWithStartWorkflowInput) (client.WorkflowRun, error) {
	s.writeHeader(ctx, in.WorkflowType)
	return s.Next.SignalWithStartWorkflow(ctx, in)
}

func (s *clientOutbound) writeHeader(ctx context.Context, workflow string) {
	if !s.telemetry.Tracing() || isLock(workflow) {
		return
	}
	parent := ctx
	if !trace.SpanContextFromContext(ctx).IsValid() && !activity.IsActivity(ctx) {
		// A daemon has no command to be the root.
		parent = s.telemetry.Send(ctx, telemetry.Span{Name: "request " + workflow, Start: time.Now()})
	}
	s.telemetry.FlushAndWait()
	origin{Trace: telemetry.Inject(parent)}.write(interceptor.Header(ctx))
}
