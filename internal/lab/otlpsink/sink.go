// Package otlpsink is an OTLP receiver for tests. It speaks grpc and http/protobuf on
// loopback, and keeps everything that it receives. Start with [Start]; spans.go has the
// queries on spans.
package otlpsink

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	metricsvc "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	tracesvc "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// Sink is a running receiver.
type Sink struct {
	// HTTP and GRPC are its endpoints, as OTEL_EXPORTER_OTLP_ENDPOINT takes them.
	HTTP, GRPC string

	mu       sync.Mutex
	requests []Request
	raw      strings.Builder
	spans    []Span
	metrics  []string
}

// Request is how one export arrived.
type Request struct {
	// Route is the HTTP path, or "grpc".
	Route         string
	Authorization string
}

// Start returns a receiver that stops with the test.
func Start(t testing.TB) *Sink {
	t.Helper()
	s := &Sink{}
	web := httptest.NewServer(http.HandlerFunc(s.serveHTTP))
	t.Cleanup(web.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	tracesvc.RegisterTraceServiceServer(server, traceService{sink: s})
	metricsvc.RegisterMetricsServiceServer(server, metricService{sink: s})
	go func() { _ = server.Serve(listener) }() // it ends at Stop
	t.Cleanup(server.Stop)
	s.HTTP = web.URL
	s.GRPC = "http://" + listener.Addr().String()
	return s
}

func (s *Sink) serveHTTP(w http.ResponseWriter, r *http.Request) {
	var export proto.Message = &tracesvc.ExportTraceServiceRequest{}
	if strings.HasSuffix(r.URL.Path, "metrics") {
		export = &metricsvc.ExportMetricsServiceRequest{}
	}
	body, err := io.ReadAll(r.Body)
	if err != nil || r.Header.Get("Content-Type") != "application/x-protobuf" || proto.Unmarshal(body, export) != nil {
		http.Error(w, "this is not OTLP", http.StatusBadRequest)
		return
	}
	s.keep(Request{r.URL.Path, r.Header.Get("Authorization")}, export)
	w.Header().Set("Content-Type", "application/x-protobuf")
}

type traceService struct {
	tracesvc.UnimplementedTraceServiceServer
	sink *Sink
}

func (t traceService) Export(ctx context.Context, export *tracesvc.ExportTraceServiceRequest) (*tracesvc.ExportTraceServiceResponse, error) {
	t.sink.keep(grpcRequest(ctx), export)
	return &tracesvc.ExportTraceServiceResponse{}, nil
}

type metricService struct {
	metricsvc.UnimplementedMetricsServiceServer
	sink *Sink
}

func (m metricService) Export(ctx context.Context, export *metricsvc.ExportMetricsServiceRequest) (*metricsvc.ExportMetricsServiceResponse, error) {
	m.sink.keep(grpcRequest(ctx), export)
	return &metricsvc.ExportMetricsServiceResponse{}, nil
}

func grpcRequest(ctx context.Context) Request {
	return Request{"grpc", strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")}
}

func (s *Sink) keep(request Request, export proto.Message) {
	encoded, _ := proto.Marshal(export) // it has just been decoded
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
	s.raw.Write(encoded)
	switch export := export.(type) {
	case *tracesvc.ExportTraceServiceRequest:
		s.spans = append(s.spans, spansOf(export)...)
	case *metricsvc.ExportMetricsServiceRequest:
		for _, origin := range export.GetResourceMetrics() {
			for _, scope := range origin.GetScopeMetrics() {
				for _, metric := range scope.GetMetrics() {
					s.metrics = append(s.metrics, metric.GetName())
				}
			}
		}
	}
}

// Requests lists the exports so far.
func (s *Sink) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Holds reports whether text is anywhere in what was exported.
func (s *Sink) Holds(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Contains(s.raw.String(), text)
}

// Spans lists the spans in the order of their arrival.
func (s *Sink) Spans() Spans {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.spans)
}

// Metrics names the metrics that have arrived, sorted, each once.
func (s *Sink) Metrics() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.metrics)))
}
