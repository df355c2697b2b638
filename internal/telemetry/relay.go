package telemetry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// A command does its own work even while a daemon runs, so the daemon would have nothing
// to log or count. Commands therefore relay their log lines and measurements to it,
// through a socket in the state folder.
const (
	relaySocket = "relay.sock"
	// relayTimeout is spent at most once for each connection, on a daemon that is frozen.
	relayTimeout = 2 * time.Second
	// redialPause is how often a command looks for a daemon that it has lost.
	redialPause = time.Second
	// acceptPause follows an error such as a lack of file descriptors.
	acceptPause = 100 * time.Millisecond
	// maxSocketPath is within every system's limit.
	maxSocketPath = 100
)

// greeting is the only message from the daemon to a command.
type greeting struct {
	TakesMetrics bool `json:"takes_metrics"`
}

// relayMessage is a measurement or a log line.
type relayMessage struct {
	Measurement *measurement `json:"measurement,omitempty"`
	Level       slog.Level   `json:"level,omitempty"`
	Message     string       `json:"message,omitempty"`
	Fields      []any        `json:"fields,omitempty"`
}

// withSocketPath calls use with a path to dir's socket that is short enough to bind.
func withSocketPath(dir string, use func(path string) error) error {
	if path := filepath.Join(dir, relaySocket); len(path) <= maxSocketPath {
		return use(path)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), relaySocket))
}

// Collect receives what commands relay through dir, which must be private, until stop is
// called. It takes the socket over from an earlier daemon.
func (t *Telemetry) Collect(dir string, log *slog.Logger) (stop func(), err error) {
	var listener *net.UnixListener
	err = withSocketPath(dir, func(path string) (err error) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path}); err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false) // it may be a later daemon's by then
		return os.Chmod(path, 0o600)
	})
	if err != nil {
		return nil, fmt.Errorf("other commands' runs will be neither logged nor counted here: %w", err)
	}
	go acceptAll(listener, func(conn net.Conn) { t.collectFrom(conn, log) })
	return func() { _ = listener.Close() }, nil
}

// acceptAll serves connections until the listener is closed. It outlasts other errors,
// because commands would wait at a socket that nobody serves.
func acceptAll(listener net.Listener, serve func(net.Conn)) {
	for {
		switch conn, err := listener.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptPause)
		default:
			go serve(conn)
		}
	}
}

func (t *Telemetry) collectFrom(conn net.Conn, log *slog.Logger) {
	defer conn.Close()
	if json.NewEncoder(conn).Encode(greeting{TakesMetrics: t.meters != nil}) != nil {
		return
	}
	for decoder := json.NewDecoder(conn); ; {
		var item relayMessage
		switch {
		case decoder.Decode(&item) != nil:
			return
		case item.Measurement != nil:
			t.Metrics.record(*item.Measurement)
		default:
			log.Log(context.Background(), item.Level, item.Message, item.Fields...)
		}
	}
}

// RelayTo returns a logger that writes to the log of the daemon that collects in
// dir, or nil if none does. If that daemon has metrics, it counts this process's
// from now on. Call it before any are recorded.
func (t *Telemetry) RelayTo(dir string) *slog.Logger {
	conn, hello, err := dialDaemon(dir)
	if err != nil {
		return nil
	}
	t.relay = &relay{conn: conn, hello: hello}
	go t.relay.reconnect(dir, conn)
	if hello.TakesMetrics {
		t.Metrics.relay = t.relay
	}
	return slog.New(relayHandler{relay: t.relay})
}

func dialDaemon(dir string) (conn net.Conn, hello greeting, err error) {
	err = withSocketPath(dir, func(path string) (err error) {
		conn, err = net.DialTimeout("unix", path, relayTimeout)
		return err
	})
	if err != nil {
		return nil, hello, err
	}
	err = errors.Join(conn.SetReadDeadline(time.Now().Add(relayTimeout)), json.NewDecoder(conn).Decode(&hello), conn.SetReadDeadline(time.Time{}))
	if err != nil {
		_ = conn.Close() // nothing was sent
		return nil, hello, err
	}
	return conn, hello, nil
}

// relay is a command's end of the socket.
type relay struct {
	mu sync.Mutex
	// conn is closed while there is no daemon, so a write fails at once.
	conn   net.Conn
	hello  greeting
	closed bool
}

// reconnect dials the daemon again whenever the connection ends, until r is closed.
// Senders do not wait for it.
func (r *relay) reconnect(dir string, conn net.Conn) {
	for {
		if conn != nil {
			_, _ = io.Copy(io.Discard, conn) // the daemon says no more, so this waits for the end
			_ = conn.Close()
		}
		time.Sleep(redialPause)
		var hello greeting
		conn, hello, _ = dialDaemon(dir) // without one, it is tried again
		if !r.setConn(conn, hello) {
			return
		}
	}
}

// setConn switches to conn, unless that is nil, and reports whether r is still open.
func (r *relay) setConn(conn net.Conn, hello greeting) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if conn != nil {
		r.conn = conn
		r.hello = hello
	}
	if r.closed {
		_ = r.conn.Close() // nothing was sent
	}
	return !r.closed
}

// send reports whether item was sent. A measurement is sent only to a daemon that takes
// metrics.
func (r *relay) send(item relayMessage) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if item.Measurement != nil && !r.hello.TakesMetrics {
		return false
	}
	if r.conn.SetWriteDeadline(time.Now().Add(relayTimeout)) == nil && json.NewEncoder(r.conn).Encode(item) == nil {
		return true
	}
	_ = r.conn.Close() // half of item may be on its way
	return false
}

func (r *relay) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	_ = r.conn.Close() // what was written is still delivered
}

// relayHandler is a slog.Handler that sends lines of every level, and leaves the
// filtering to the daemon. It ignores groups.
type relayHandler struct {
	relay  *relay
	fields []any
}

func (relayHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h relayHandler) WithGroup(string) slog.Handler { return h }

func (h relayHandler) WithAttrs(attrs []slog.Attr) slog.Handler { return h.with(attrs...) }

func (h relayHandler) with(attrs ...slog.Attr) relayHandler {
	for _, attr := range attrs {
		h.fields = append(slices.Clip(h.fields), attr.Key, attr.Value.Resolve().Any())
	}
	return h
}

func (h relayHandler) Handle(_ context.Context, line slog.Record) error {
	for attr := range line.Attrs {
		h = h.with(attr)
	}
	h.relay.send(relayMessage{Level: line.Level, Message: line.Message, Fields: h.fields})
	return nil
}
