package slacksim

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const (
	maxSockets = 10
	// maxAck is the size from which Slack drops an acknowledgement.
	maxAck       = 20 << 10
	pingInterval = 5 * time.Second
)

// socket is one Socket Mode connection.
type socket struct {
	conn   *websocket.Conn
	closed chan struct{}

	// mu guards writing to conn, and awaited.
	mu sync.Mutex
	// awaited holds, by envelope id, the channel that receives the acknowledgement's
	// payload.
	awaited map[string]chan json.RawMessage
}

// socketURL returns a Socket Mode URL that is valid for one connection.
func (w *Workspace) socketURL() string {
	ticket := rand.Text()
	w.tickets[ticket] = true
	return "ws" + strings.TrimPrefix(w.url, "http") + "/link?ticket=" + ticket
}

// DropConnections cuts every Socket Mode connection, with no warning.
func (w *Workspace) DropConnections() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.sockets {
		_ = s.conn.Close()
	}
	w.sockets = nil
}

func (w *Workspace) serveSocket(reply http.ResponseWriter, request *http.Request) {
	s := w.accept(reply, request)
	if s == nil {
		return
	}
	go s.ping()
	w.readAcks(s)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sockets = slices.DeleteFunc(w.sockets, func(other *socket) bool { return other == s })
	_ = s.conn.Close()
	close(s.closed)
}

// accept upgrades a request to a WebSocket. If it refuses the request, it writes the
// response and returns nil.
func (w *Workspace) accept(reply http.ResponseWriter, request *http.Request) *socket {
	w.mu.Lock()
	defer w.mu.Unlock()
	ticket := request.URL.Query().Get("ticket")
	if !w.tickets[ticket] || w.down {
		http.Error(reply, "invalid_ticket", http.StatusUnauthorized)
		return nil
	}
	delete(w.tickets, ticket)
	if len(w.sockets) >= maxSockets {
		http.Error(reply, string(w.refusef("too_many_websockets", "an app may have %d connections", maxSockets)), http.StatusConflict)
		return nil
	}
	upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}
	conn, err := upgrader.Upgrade(reply, request, nil)
	if err != nil {
		return nil
	}
	conn.SetReadLimit(maxBody)
	s := &socket{conn: conn, closed: make(chan struct{}), awaited: map[string]chan json.RawMessage{}}
	w.sockets = append(w.sockets, s)
	// Should this fail, so will the first read.
	_ = conn.WriteJSON(object{"type": "hello", "num_connections": len(w.sockets), "connection_info": object{"app_id": appID}})
	return s
}

func (s *socket) ping() {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(time.Minute)) == nil {
		select {
		case <-ticker.C:
		case <-s.closed:
			return
		}
	}
}

func (w *Workspace) readAcks(s *socket) {
	for {
		_, frame, err := s.conn.ReadMessage()
		if err != nil {
			return
		}
		var ack struct {
			EnvelopeID string          `json:"envelope_id"`
			Payload    json.RawMessage `json:"payload"`
		}
		switch {
		case len(frame) >= maxAck:
			w.addViolation("an acknowledgement of 20 KB or more was dropped")
		case json.Unmarshal(frame, &ack) != nil || ack.EnvelopeID == "":
			w.addViolation("the app sent a frame that is no acknowledgement")
		default:
			s.mu.Lock()
			if waiter, ok := s.awaited[ack.EnvelopeID]; ok {
				waiter <- ack.Payload
				delete(s.awaited, ack.EnvelopeID)
			}
			s.mu.Unlock()
		}
	}
}

// deliverBySocket sends the envelope to one connection, chosen round-robin. If that one
// closes without acknowledging it, another gets it as a retry.
func (w *Workspace) deliverBySocket(ctx context.Context, d *Delivery) (json.RawMessage, error) {
	for ; ; d.Retries++ {
		s := w.nextSocket()
		if s == nil {
			return nil, fmt.Errorf("%w by Socket Mode", ErrNoApp)
		}
		envelope := object{"type": d.kind, "envelope_id": rand.Text(), "payload": d.payload, "accepts_response_payload": d.kind == commandKind}
		if d.Retries > 0 {
			envelope["retry_attempt"] = d.Retries
			envelope["retry_reason"] = "timeout"
		}
		select {
		case payload := <-s.send(envelope):
			return payload, nil
		case <-s.closed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (w *Workspace) nextSocket() *socket {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.sockets) == 0 {
		return nil
	}
	w.socketIndex++
	return w.sockets[w.socketIndex%len(w.sockets)]
}

func (s *socket) send(envelope object) <-chan json.RawMessage {
	s.mu.Lock()
	defer s.mu.Unlock()
	acked := make(chan json.RawMessage, 1)
	s.awaited[fmt.Sprint(envelope["envelope_id"])] = acked
	if s.conn.WriteJSON(envelope) != nil {
		_ = s.conn.Close()
	}
	return acked
}
