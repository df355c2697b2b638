package telemetry

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

const (
	scrapeTimeout = 30 * time.Second
	maxScrapes    = 8
)

// newEndpoint makes the Prometheus endpoint. It has a registry of its own, so that the
// embedded server's metrics do not show.
func newEndpoint(address string) (sdkmetric.Reader, *http.Server, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, nil, err
	}
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		// Prometheus 3 would be given names with dots, which no dashboard expects.
		r.Header.Del("Accept")
		metrics.ServeHTTP(w, r)
	})
	return reader, &http.Server{Addr: address, Handler: routes, ReadTimeout: scrapeTimeout, WriteTimeout: scrapeTimeout}, nil
}

// ServeMetrics opens the Prometheus endpoint, if one is wanted. It is separate from
// Start since only a process that runs steps has metrics, and should take the port.
func (t *Telemetry) ServeMetrics() error {
	if t.endpoint == nil {
		return nil
	}
	listener, err := net.Listen("tcp", t.endpoint.Addr)
	if err != nil {
		return fmt.Errorf("metrics cannot be served at OTEL_EXPORTER_PROMETHEUS_HOST and OTEL_EXPORTER_PROMETHEUS_PORT: %w", err)
	}
	go func() { _ = t.endpoint.Serve(listener) }() // it ends at Close
	return nil
}
