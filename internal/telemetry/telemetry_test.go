package telemetry_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"example.com/muster/internal/lab/otlpsink"
	"example.com/muster/internal/telemetry"
	"example.com/muster/machine"
)

// setVariables leaves only those OTEL_* variables, which are given without that prefix.
func setVariables(t *testing.T, settings ...string) {
	t.Helper()
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "OTEL_") || name == "TRACEPARENT" {
			t.Setenv(name, "")
			must(t, os.Unsetenv(name))
		}
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

type warnings struct {
	mu  sync.Mutex
	all []string
}

func (w *warnings) add(message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.all = append(w.all, message)
}

func (w *warnings) list() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.all
}

func start(t *testing.T, settings ...string) (*telemetry.Telemetry, *warnings) {
	t.Helper()
	setVariables(t, settings...)
	heard := &warnings{}
	started, err := telemetry.Start(t.Context(), "muster-test", heard.add)
	must(t, err)
	t.Cleanup(started.Close)
	return started, heard
}

// work makes two spans and one metric.
func work(tel *telemetry.Telemetry) {
	_, end := tel.Command(context.Background(), "starter up")
	tel.FlushAndWait()
	tel.Metrics.Retried(telemetry.Run{Workflow: "Provision"}, machine.Clone, machine.VMLocked)
	end("")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}

func TestItIsOffUnlessAskedFor(t *testing.T) {
	sink := otlpsink.Start(t)
	endpoint := "EXPORTER_OTLP_ENDPOINT=" + sink.HTTP
	for _, settings := range [][]string{
		nil,
		{"SERVICE_NAME=other", "TRACES_SAMPLER=nonsense"},
		{endpoint, "SDK_DISABLED=TRUE", "METRICS_EXPORTER=prometheus"},
		{endpoint, "TRACES_EXPORTER=none", "METRICS_EXPORTER=none"},
	} {
		tel, _ := start(t, settings...)
		work(tel)
		tel.Close()
		if tel.On() || len(sink.Requests()) > 0 {
			t.Errorf("it is on with %v", settings)
		}
	}
}

func TestEachSignalGoesWhereItsVariablesSay(t *testing.T) {
	const header = "EXPORTER_OTLP_HEADERS=authorization=Bearer%20one"
	for name, test := range map[string]struct {
		settings func(*otlpsink.Sink) []string
		want     map[string]string
	}{
		"http by default": {
			func(s *otlpsink.Sink) []string { return []string{"EXPORTER_OTLP_ENDPOINT=" + s.HTTP + "/base", header} },
			map[string]string{"/base/v1/traces": "Bearer one", "/base/v1/metrics": "Bearer one"},
		},
		"grpc": {
			func(s *otlpsink.Sink) []string {
				return []string{"EXPORTER_OTLP_ENDPOINT=" + s.GRPC, "EXPORTER_OTLP_PROTOCOL=grpc", header}
			},
			map[string]string{"grpc": "Bearer one"},
		},
		"each its own": {
			func(s *otlpsink.Sink) []string {
				return []string{
					"EXPORTER_OTLP_PROTOCOL=grpc", "EXPORTER_OTLP_METRICS_ENDPOINT=" + s.GRPC, header, "EXPORTER_OTLP_TRACES_ENDPOINT=" + s.HTTP + "/own",
					"EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf", "EXPORTER_OTLP_TRACES_HEADERS=authorization=two",
				}
			},
			map[string]string{"grpc": "Bearer one", "/own": "two"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			sink := otlpsink.Start(t)
			tel, _ := start(t, append(test.settings(sink),
				"SERVICE_NAME=builds", "RESOURCE_ATTRIBUTES=site=dc%201", "BSP_SCHEDULE_DELAY=10", "METRIC_EXPORT_INTERVAL=20")...)
			work(tel)
			await(t, func() bool { return len(sink.Spans()) == 2 && len(sink.Metrics()) > 0 })
			got := map[string]string{}
			for _, request := range sink.Requests() {
				got[request.Route] = request.Authorization
			}
			equal(t, "routes and their headers", test.want, got)
			equal(t, "metrics", []string{"muster.retries"}, sink.Metrics())
			equal(t, "service", []string{"builds"}, sink.Spans().Values("service.name"))
			equal(t, "site", []string{"dc 1"}, sink.Spans().Values("site"))
		})
	}
}

func await(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting")
		}
	}
}

func TestTheSamplerAndTheCallersTraceAreFollowed(t *testing.T) {
	const trace, parent = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	sink := otlpsink.Start(t)
	tel, _ := start(t, "EXPORTER_OTLP_TRACES_ENDPOINT="+sink.HTTP, "TRACES_SAMPLER=parentbased_traceidratio", "TRACES_SAMPLER_ARG=0")
	work(tel)
	t.Setenv("TRACEPARENT", "00-"+trace+"-"+parent+"-01")
	work(tel)
	await(t, func() bool { return len(sink.Spans()) >= 2 })
	first := sink.Spans()[0]
	equal(t, "the first span", []string{"starter up", trace, parent}, []string{first.Name, first.Trace, first.Parent})
}

func TestABadValueIsNamedAndNoSecretQuoted(t *testing.T) {
	for _, setting := range []string{
		"SDK_DISABLED=yes", "TRACES_EXPORTER=zipkin", "TRACES_EXPORTER=prometheus", "METRICS_EXPORTER=otlp,none",
		"EXPORTER_OTLP_PROTOCOL=http/json", "EXPORTER_OTLP_METRICS_PROTOCOL=udp",
		"EXPORTER_OTLP_ENDPOINT=localhost:4317", "EXPORTER_OTLP_TRACES_ENDPOINT=https://me:hush@localhost", "EXPORTER_OTLP_ENDPOINT=http://localhost?key=hush",
		"EXPORTER_OTLP_HEADERS=Bearer hush", "EXPORTER_OTLP_HEADERS=key=hush%zz", "EXPORTER_OTLP_METRICS_HEADERS=a b=hush", "EXPORTER_OTLP_HEADERS=key=hush%0A1",
		"EXPORTER_OTLP_TIMEOUT=10s", "EXPORTER_OTLP_COMPRESSION=zstd", "EXPORTER_OTLP_INSECURE=maybe",
		"EXPORTER_OTLP_CERTIFICATE=" + os.DevNull, "EXPORTER_OTLP_CLIENT_KEY=hush",
		"TRACES_SAMPLER=half", "TRACES_SAMPLER_ARG=2", "TRACES_SAMPLER_ARG=NaN", "RESOURCE_ATTRIBUTES=hush",
		"BSP_MAX_QUEUE_SIZE=-1", "METRIC_EXPORT_INTERVAL=0", "EXPORTER_PROMETHEUS_PORT=65536",
	} {
		setVariables(t, "EXPORTER_OTLP_ENDPOINT=http://"+freeAddress(t), "METRICS_EXPORTER=otlp,prometheus", "TRACES_SAMPLER=traceidratio", setting)
		name, _, _ := strings.Cut(setting, "=")
		if _, err := telemetry.Start(t.Context(), "", func(string) {}); err == nil || !strings.Contains(err.Error(), "OTEL_"+name) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}

// With the SDK's own limits, each of these would take ten minutes.
func TestADeadCollectorHoldsNothingUp(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	for situation, address := range map[string]string{"refusing": freeAddress(t), "silent": silent.Addr().String()} {
		for _, protocol := range []string{"grpc", "http/protobuf"} {
			tel, heard := start(t, "EXPORTER_OTLP_TRACES_ENDPOINT=http://"+address, "EXPORTER_OTLP_PROTOCOL="+protocol,
				"EXPORTER_OTLP_TIMEOUT=600000", "BSP_EXPORT_TIMEOUT=600000")
			ended := make(chan struct{})
			go func() {
				defer close(ended)
				for range 2000 {
					work(tel)
				}
				tel.Close()
			}()
			select {
			case <-ended:
			case <-time.After(time.Minute):
				t.Fatalf("a %s collector holds up %s", situation, protocol)
			}
			if got := heard.list(); len(got) != 1 || !strings.Contains(got[0], "traces are being lost, as the collector at "+address) {
				t.Errorf("%s, %s: warnings %q", situation, protocol, got)
			}
		}
	}
}

func TestAWarningDoesNotRepeatAHeader(t *testing.T) {
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "unknown token "+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), http.StatusUnauthorized)
	}))
	defer collector.Close()
	tel, heard := start(t, "EXPORTER_OTLP_TRACES_ENDPOINT="+collector.URL, "EXPORTER_OTLP_HEADERS=Authorization=Bearer%20hush")
	work(tel)
	await(t, func() bool { return len(heard.list()) > 0 })
	if got := heard.list()[0]; !strings.Contains(got, "401") || strings.Contains(got, "hush") {
		t.Error(got)
	}
}

func TestLogLinesMaskWhatAURLMayHold(t *testing.T) {
	for format, want := range map[string]string{"text": "machine=web", "json": `"machine":"web"`} {
		var lines bytes.Buffer
		log, err := telemetry.NewLogger(&lines, format, slog.LevelInfo)
		must(t, err)
		log.With("from", "ssh://root:hush@hush@gateway").Warn("no answer from https://esx/file?token=hush",
			"machine", "web", "error", errors.New(`Get "https://me:hush@pve:8006/api?ticket=hush": EOF`))
		if got := lines.String(); strings.Contains(got, "hush") || !strings.Contains(got, want) || !strings.Contains(got, "pve:8006/api") {
			t.Error(got)
		}
	}
	if _, err := telemetry.NewLogger(io.Discard, "xml", slog.LevelInfo); err == nil {
		t.Error("xml passed for a format")
	}
}
