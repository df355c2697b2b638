package main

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

// health is what the worker lacks, for its log and its probes.
type health struct {
	log *slog.Logger

	mu     sync.Mutex
	lacks  []string
	logged time.Time
	// standingBy is set while the worker lacks nothing, and yet takes no work.
	standingBy bool
}

func newHealth(log *slog.Logger) *health { return &health{log: log, lacks: []string{"it is starting"}} }

// report replaces what is lacking. With nothing, the worker is ready.
func (h *health) report(lacks ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.standingBy && slices.Equal(lacks, h.lacks) && (len(lacks) == 0 || time.Since(h.logged) < reminderInterval) {
		return
	}
	h.standingBy = false
	h.lacks = lacks
	h.logged = time.Now()
	if len(lacks) == 0 {
		h.log.Info("The worker is ready, and takes work.")
	}
	for _, lack := range lacks {
		h.log.Warn("The worker is not ready.", "reason", lack)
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
	h.lacks = nil
	h.logged = time.Now()
	h.log.Warn("The worker takes no work until a worker of an older Muster has stopped.", "worker", olderWorker)
}

func (h *health) readyz(w http.ResponseWriter, _ *http.Request) {
	h.mu.Lock()
	lacks := h.lacks
	h.mu.Unlock()
	if len(lacks) > 0 {
		http.Error(w, "not ready\n"+strings.Join(lacks, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// serve answers until stop is called. A worker that is not ready is still alive:
// a restart would bring it nothing that it lacks.
func (h *health) serve(ctx context.Context, address string) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	routes.HandleFunc("GET /readyz", h.readyz)
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, MaxHeaderBytes: 16 << 10}
	go func() { _ = server.Serve(listener) }() // it ends only by stop
	h.log.Info("Serving /healthz and /readyz.", "address", listener.Addr().String())
	return func() { _ = server.Close() }, nil
}
