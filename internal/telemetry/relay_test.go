package telemetry_test

import (
	"bufio"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/otlpsink"
	"example.com/muster/internal/telemetry"
)

func collect(t *testing.T, daemon *telemetry.Telemetry, dir string) (lines *bufio.Reader) {
	t.Helper()
	reader, writer := io.Pipe()
	t.Cleanup(func() { _ = reader.Close() })
	stop, err := daemon.Collect(dir, slog.New(slog.NewTextHandler(writer, nil)))
	must(t, err)
	t.Cleanup(stop)
	return bufio.NewReader(reader)
}

func TestACommandsMetricsAreCountedInOnePlace(t *testing.T) {
	for _, daemonCounts := range []bool{true, false} {
		dir := filepath.Join(t.TempDir(), strings.Repeat("too long for a socket ", 6))
		must(t, os.Mkdir(dir, 0o700))
		daemons := otlpsink.Start(t)
		commands := otlpsink.Start(t)
		command, _ := start(t, "EXPORTER_OTLP_METRICS_ENDPOINT="+commands.HTTP+"/metrics", "METRIC_EXPORT_INTERVAL=20")
		if command.RelayTo(dir) != nil {
			t.Fatal("it relays to nobody")
		}
		counter := commands
		other := daemons
		settings := []string(nil)
		if daemonCounts {
			counter = daemons
			other = commands
			settings = []string{"EXPORTER_OTLP_METRICS_ENDPOINT=" + daemons.HTTP + "/metrics", "METRIC_EXPORT_INTERVAL=20"}
		}
		daemon, _ := start(t, settings...)
		lines := collect(t, daemon, dir)

		log := command.RelayTo(dir).With("machine", "web")
		work(command)
		log.Debug("hidden")
		log.Warn("step retrying", "attempt", 2)
		if line, _ := lines.ReadString('\n'); !strings.HasSuffix(line, `level=WARN msg="step retrying" machine=web attempt=2`+"\n") {
			t.Errorf("the daemon logged %q", line)
		}
		await(t, func() bool { return len(counter.Metrics()) > 0 })
		command.Close()
		daemon.Close()
		equal(t, "metrics in the other place", nil, other.Metrics())
	}
}

func TestAStuckDaemonIsGivenUp(t *testing.T) {
	dir := t.TempDir()
	daemon, _ := start(t)
	collect(t, daemon, dir) // nobody reads its log
	command, _ := start(t)
	log := command.RelayTo(dir)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for range 10_000 {
			log.Info(strings.Repeat("x", 1000))
		}
	}()
	select {
	case <-ended:
	case <-time.After(time.Minute):
		t.Fatal("the command is held up")
	}
}
