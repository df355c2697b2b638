// Package slacksim simulates a Slack workspace with one channel and one app. It speaks
// the Web API, Socket Mode and signed HTTP, and enforces Slack's limits. It records a
// violation for anything that would make the app lose a message, or let a user inject
// links or mentions into one.
//
// Start with [Start] and [Workspace]. deliver.go sends users' commands and clicks to the
// app, and webapi.go serves the app's calls.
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

// The workspace's users and channel. Any other user id is accepted too.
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
	// Secrets are texts that no message may contain. The app's own credentials are added to
	// them.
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
	// serial is the last sequence number given to a message, an edit or a delivery.
	serial      int
	down        bool
	messages    []*Message
	responses   map[string]*responseURL
	tickets     map[string]bool
	sockets     []*socket
	socketIndex int
	limits      limits
	userInput   userInput
	lateAcks    int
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
		limits: newLimits(), userInput: userInput{users: map[string]bool{}},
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
		message.editWindowClosed = true
	}
}

// Advance moves the clock of response_urls and rate limits forward. Signatures keep using
// the real clock.
func (w *Workspace) Advance(by time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.skew += by
}

// State is a snapshot of the workspace.
type State struct {
	// Connections counts the open Socket Mode connections.
	Connections int       `json:"connections"`
	Messages    []Message `json:"messages"`
	// RateLimited counts the calls that got a 429.
	RateLimited int `json:"rate_limited"`
	// LateAcks counts the acknowledgements that took longer than AckLimit.
	LateAcks int `json:"late_acks"`
}

// State returns the workspace's current state.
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

// Violations lists the violations so far.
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

func (w *Workspace) addViolation(format string, args ...any) {
	w.config.Violations.Addf("slack: "+format, args...)
}

// now returns the time, including what Advance has added. The caller holds w.mu.
func (w *Workspace) now() time.Time { return time.Now().Add(w.skew) }

// nextSerial returns a new sequence number. The caller holds w.mu.
func (w *Workspace) nextSerial() int {
	w.serial++
	return w.serial
}
