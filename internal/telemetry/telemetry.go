// Package telemetry sends traces and metrics where the standard OTEL_* variables say,
// and makes the logger of a daemon. With none of them set it is off. Start with Start.
// Package workers/observe connects it to Temporal, and adapters use outcall.
//
// It sets none of OpenTelemetry's globals, which the embedded Temporal server shares.
//
// Two parts are written here although libraries come close:
//
// Spans are not made by Temporal's OpenTelemetry interceptor, which keeps a span open
// for as long as a workflow or an activity runs. A killed process would never send it,
// and would leave its children without a parent. See Span.
//
// The relay (relay.go) lets `starter serve` log and count what other commands do in its
// state folder. The OpenTelemetry SDK only exports: it has no receiver, and cannot add
// another process's measurements to its own instruments. Without the relay, a short
// command's metrics would need a separate collector to reach serve's Prometheus
// endpoint, and its log lines would not reach serve's log at all.
package telemetry

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"example.com/muster/internal/version"
)

const scope = "example.com/muster"

// Telemetry is one process's traces and metrics.
type Telemetry struct {
	// Metrics is usable also while it is off.
	Metrics *Metrics

	// Each of the rest is nil unless its signal is on.
	tracer         trace.Tracer
	traces         *sdktrace.TracerProvider
	flusher        *flusher
	traceDelivery  *delivery
	meters         *sdkmetric.MeterProvider
	metricDelivery *delivery
	endpoint       *http.Server
	relay          *relay

	closing sync.Once
}

// Start reads the OTEL_* variables, and fails only if one is bad: it does not wait for a
// collector. warn is called when a collector stops taking data.
func Start(ctx context.Context, service string, warn func(message string)) (*Telemetry, error) {
	wanted, err := readSettings()
	if err != nil {
		return nil, err
	}
	t := &Telemetry{}
	if t.Metrics, err = newMetrics(metricnoop.Meter{}); err != nil || wanted.off() {
		return t, err
	}
	origin, err := newResource(ctx, service)
	if err == nil && wanted.traces != nil {
		err = t.startTraces(ctx, *wanted.traces, origin, warn)
	}
	if err == nil {
		err = t.startMetrics(ctx, wanted, origin, warn)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// newResource describes this process. It leaves out the command line, which the SDK's
// process detector would add.
func newResource(ctx context.Context, service string) (*resource.Resource, error) {
	host, _ := os.Hostname() // it only tells instances apart
	origin, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", service),
		attribute.String("service.version", version.Current().Version),
		attribute.String("service.instance.id", fmt.Sprintf("%s/%d", host, os.Getpid())),
		attribute.String("host.name", host),
	), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("reading OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return origin, nil
}

// On reports whether any trace or metric is wanted.
func (t *Telemetry) On() bool { return t.traces != nil || t.meters != nil || t.Metrics.relay != nil }

// Close sends what is left. It gives a collector that has been answering a few
// seconds, and one that has not only a moment.
func (t *Telemetry) Close() {
	t.closing.Do(func() {
		var closed sync.WaitGroup
		if t.traces != nil {
			closed.Go(func() { t.traceDelivery.finish(t.traces.Shutdown) })
		}
		if t.metricDelivery != nil {
			closed.Go(func() { t.metricDelivery.finish(t.meters.Shutdown) })
		}
		if t.endpoint != nil {
			_ = t.endpoint.Close() // only a scrape can be cut short
		}
		if t.relay != nil {
			t.relay.close()
		}
		closed.Wait()
	})
}
