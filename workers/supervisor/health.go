package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// reminderInterval is how often the log repeats what is still missing.
const reminderInterval = 5 * time.Minute

// health holds the worker's present problems, for its log and its probes.
type health struct {
	log *slog.Logger

	mu       sync.Mutex
	problems []string
	logged   time.Time
	// standingBy is set while the worker lacks nothing, and yet takes no work.
	standingBy bool
}

func newHealth(log *slog.Logger) *health {
	return &health{log: log, problems: []string{"it is starting"}}
}

// report replaces the list of problems. With none, the worker is ready.
func (h *health) report(problems ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.standingBy && slices.Equal(problems, h.problems) && (len(problems) == 0 || time.Since(h.logged) < reminderInterval) {
		return
	}
	h.standingBy = false
	h.problems = problems
	h.logged = time.Now()
	if len(problems) == 0 {
		h.log.Info("The worker is ready, and takes work.")
	}
	for _, problem := range problems {
		h.log.Warn("The worker is not ready.", "reason", problem)
	}
}

// standBy reports that the worker waits for an older one to go. It counts as ready,
// since a rolling update would otherwise never stop the older one.
func (h *health) standBy(olderWorker string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.standingBy && time.Since(h.logged) < reminderInterval {
		return
	}
	h.standingBy = true
	h.problems = nil
	h.logged = time.Now()
	h.log.Warn("The worker takes no work until a worker of an older Muster has stopped.", "worker", olderWorker)
}

func (h *health) readyz(w http.ResponseWriter, _ *http.Request) {
	h.mu.Lock()
	problems := h.problems
	h.mu.Unlock()
	if len(problems) > 0 {
		http.Error(w, "not ready\n"+strings.Join(problems, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// serve answers /healthz and /readyz until stop is called. A worker that is not ready still
// counts as alive, since a restart would solve none of its problems.
func (h *health) serve(ctx context.Context, address string) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	routes.HandleFunc("GET /readyz", h.readyz)
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, MaxHeaderBytes: 16 << 10}
	go func() { _ = server.Serve(listener) }() // it returns only once stop is called
	h.log.Info("Serving /healthz and /readyz.", "address", listener.Addr().String())
	return func() { _ = server.Close() }, nil
}
