package telemetry

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// These replace the SDK's defaults: a killed process loses what it has not sent,
// and a fleet's steps end in bursts.
const (
	batchDelay = time.Second
	queueSize  = 16384
)

func (t *Telemetry) startTraces(ctx context.Context, to collector, origin *resource.Resource, warn func(string)) error {
	exporter, err := to.spanExporter(ctx)
	if err != nil {
		return fmt.Errorf("setting up the exporter of traces: %w", err)
	}
	var batching []sdktrace.BatchSpanProcessorOption
	if getenv("OTEL_BSP_SCHEDULE_DELAY") == "" {
		batching = append(batching, sdktrace.WithBatchTimeout(batchDelay))
	}
	if getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdktrace.WithMaxQueueSize(queueSize))
	}
	t.traceDelivery = &delivery{collector: to, warn: warn}
	t.traces = sdktrace.NewTracerProvider(sdktrace.WithResource(origin), sdktrace.WithIDGenerator(idGenerator{}),
		sdktrace.WithBatcher(watchedSpans{exporter, t.traceDelivery}, batching...))
	t.tracer = t.traces.Tracer(scope)
	t.flusher = &flusher{flush: t.traces.ForceFlush}
	return nil
}

func (t *Telemetry) startMetrics(ctx context.Context, wanted settings, origin *resource.Resource, warn func(string)) (err error) {
	var readers []sdkmetric.Option
	if wanted.prometheus != "" {
		var reader sdkmetric.Reader
		if reader, t.endpoint, err = newEndpoint(wanted.prometheus); err != nil {
			return fmt.Errorf("setting up the Prometheus endpoint: %w", err)
		}
		readers = append(readers, sdkmetric.WithReader(reader))
	}
	if wanted.metrics != nil {
		exporter, err := wanted.metrics.metricExporter(ctx)
		if err != nil {
			return fmt.Errorf("setting up the exporter of metrics: %w", err)
		}
		t.metricDelivery = &delivery{collector: *wanted.metrics, warn: warn}
		readers = append(readers, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(watchedMetrics{exporter, t.metricDelivery})))
	}
	if len(readers) == 0 {
		return nil
	}
	t.meters = sdkmetric.NewMeterProvider(append(readers, sdkmetric.WithResource(origin))...)
	t.Metrics, err = newMetrics(t.meters.Meter(scope))
	return err
}

// isDefaultEndpoint reports whether no endpoint is set. The standard's default has no
// TLS, but the SDK would use it unless told otherwise.
func (c collector) isDefaultEndpoint() bool { return c.host == "" }

func optionIf[Option any](wanted bool, option Option) []Option {
	if wanted {
		return []Option{option}
	}
	return nil
}

func (c collector) spanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	if c.grpc {
		return otlptracegrpc.New(ctx, optionIf(c.isDefaultEndpoint(), otlptracegrpc.WithInsecure())...)
	}
	return otlptracehttp.New(ctx, optionIf(c.isDefaultEndpoint(), otlptracehttp.WithInsecure())...)
}

func (c collector) metricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	if c.grpc {
		return otlpmetricgrpc.New(ctx, optionIf(c.isDefaultEndpoint(), otlpmetricgrpc.WithInsecure())...)
	}
	return otlpmetrichttp.New(ctx, optionIf(c.isDefaultEndpoint(), otlpmetrichttp.WithInsecure())...)
}

type watchedSpans struct {
	sdktrace.SpanExporter
	delivery *delivery
}

func (w watchedSpans) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	w.delivery.send(func() error { return w.SpanExporter.ExportSpans(ctx, spans) })
	return nil
}

type watchedMetrics struct {
	sdkmetric.Exporter
	delivery *delivery
}

func (w watchedMetrics) Export(ctx context.Context, data *metricdata.ResourceMetrics) error {
	// A command that ran no step has nothing to say.
	if len(data.ScopeMetrics) > 0 {
		w.delivery.send(func() error { return w.Exporter.Export(ctx, data) })
	}
	return nil
}
