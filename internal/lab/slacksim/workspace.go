// Package slacksim is a Slack workspace with one channel and one app. It speaks
// the Web API, Socket Mode and signed HTTP, keeps Slack's limits, and records as a
// violation what would cost the app a message or let a user speak through it.
package slacksim

import (
	"cmp"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"example.com/muster/internal/lab/sim"
)

// The app's credentials.
const (
	BotToken      = "xoxb-lab-secret-bot"
	AppToken      = "xapp-lab-secret-app"
	SigningSecret = "lab-secret-signing-0123456789abcd"
)

// What is in the workspace. Any other user id is a user too.
const (
	Requester = "requester"
	Approver  = "approver"
	Channel   = "C0LAB"
	// SlashCommand is the app's only command.
	SlashCommand = "/muster"

	teamID    = "T0LAB"
	appID     = "A0LAB"
	botID     = "B0LAB"
	botUserID = "U0MUSTER"
)

// Config describes a workspace. The zero value serves Socket Mode alone.
type Config struct {
	// AppURL is where the app serves /slack/commands and /slack/interactions.
	AppURL string
	// Secrets may be in no message. Nor may the app's own credentials.
	Secrets []string
	// AckTimeout is when a missing acknowledgement becomes a violation. It is a
	// minute unless set, because an overloaded machine makes any app late. With
	// AckLimit it is Slack's own rule.
	AckTimeout time.Duration
	Violations *sim.Violations
}

// Workspace is a running Slack.
type Workspace struct {
	config Config
	url    string
	server *http.Server

	mu sync.Mutex
	// skew is how far Advance has moved the clock.
	skew time.Duration
	// serial numbers all that needs an id or an order.
	serial    int
	down      bool
	messages  []*Message
	responses map[string]*responseURL
	tickets   map[string]bool
	sockets   []*socket
	turn      int
	limits    limits
	authors   authors
	lateAcks  int
}

// Start serves a workspace on a free loopback port.
func Start(config Config) (*Workspace, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	config.AckTimeout = cmp.Or(config.AckTimeout, time.Minute)
	config.Violations = cmp.Or(config.Violations, &sim.Violations{})
	config.Secrets = append([]string{BotToken, AppToken, SigningSecret}, config.Secrets...)
	w := &Workspace{
		config: config, url: "http://" + listener.Addr().String(),
		responses: map[string]*responseURL{}, tickets: map[string]bool{},
		limits: newLimits(), authors: authors{users: map[string]bool{}},
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/api/{method}", w.serveMethod)
	routes.HandleFunc("POST /respond/{id}", w.serveResponseURL)
	routes.HandleFunc("GET /link", w.serveSocket)
	w.server = &http.Server{Handler: w.unlessDown(routes), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = w.server.Serve(listener) }()
	return w, nil
}

// Close stops the workspace.
func (w *Workspace) Close() {
	_ = w.server.Close()
	w.DropConnections()
}

// APIURL is what a client takes in place of https://slack.com/api/.
func (w *Workspace) APIURL() string { return w.url + "/api/" }

// SetAppURL replaces Config.AppURL, for an app that starts after the workspace.
func (w *Workspace) SetAppURL(url string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.config.AppURL = url
}

// SetOutage begins or ends an outage, in which sockets drop, every request gets
// a 503, and no user can send anything.
func (w *Workspace) SetOutage(down bool) {
	w.mu.Lock()
	w.down = down
	w.mu.Unlock()
	if down {
		w.DropConnections()
	}
}

// CloseEditWindow makes every message so far too old for chat.update, which then
// fails with edit_window_closed.
func (w *Workspace) CloseEditWindow() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, message := range w.messages {
		message.frozen = true
	}
}

// Advance ages every response_url and rate limit. Signatures keep to the real clock.
func (w *Workspace) Advance(by time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.skew += by
}

// State is the workspace's own truth.
type State struct {
	// Connections counts the open Socket Mode connections.
	Connections int       `json:"connections"`
	Messages    []Message `json:"messages"`
	// RateLimited counts the calls that got a 429.
	RateLimited int `json:"rate_limited"`
	// LateAcks counts the acknowledgements that took longer than AckLimit.
	LateAcks int `json:"late_acks"`
}

// State takes a look.
func (w *Workspace) State() State {
	w.mu.Lock()
	defer w.mu.Unlock()
	state := State{Connections: len(w.sockets), Messages: []Message{}, RateLimited: w.limits.refusals, LateAcks: w.lateAcks}
	for _, message := range w.messages {
		state.Messages = append(state.Messages, *message)
	}
	return state
}

// Messages returns what is in the channel, oldest first, ephemeral messages included.
func (w *Workspace) Messages() []Message { return w.State().Messages }

// Connections counts the open Socket Mode connections.
func (w *Workspace) Connections() int { return w.State().Connections }

// Violations lists those of Config.Violations.
func (w *Workspace) Violations() []string { return w.config.Violations.List() }

func (w *Workspace) unlessDown(next http.Handler) http.Handler {
	return http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		w.mu.Lock()
		down := w.down
		w.mu.Unlock()
		if down {
			http.Error(reply, "service_unavailable", http.StatusServiceUnavailable)
			return
		}
		request.Body = http.MaxBytesReader(reply, request.Body, maxBody)
		next.ServeHTTP(reply, request)
	})
}

func (w *Workspace) violatef(format string, args ...any) {
	w.config.Violations.Addf("slack: "+format, args...)
}

// now and next need the lock.
func (w *Workspace) now() time.Time { return time.Now().Add(w.skew) }

func (w *Workspace) next() int {
	w.serial++
	return w.serial
}
