package slacksim

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// AckLimit is how long Slack waits for an acknowledgement.
const AckLimit = 3 * time.Second

// Via is the transport by which Slack reaches the app.
type Via string

// The transports: Socket Mode, and signed HTTP requests.
const (
	Socket Via = "socket"
	HTTP   Via = "http"
)

// The errors with which a command or a click is not delivered.
var (
	ErrNoApp  = errors.New("no app is connected")
	ErrOutage = errors.New("the workspace is down")
)

// The envelopes' types.
const (
	commandKind = "slash_commands"
	clickKind   = "interactive"
)

// Delivery is a command or a click that was sent to the app.
type Delivery struct {
	Via  Via    `json:"via"`
	User string `json:"user"`
	// Serial is less than the Message.Posted and Message.Changed of every later post or
	// edit.
	Serial int `json:"serial"`
	// Clicked is the ts of the message whose button was clicked.
	Clicked string `json:"clicked,omitempty"`
	// Retries counts the times that it was sent again.
	Retries int `json:"retries"`
	// Took is the time until the acknowledgement.
	Took time.Duration `json:"took"`

	kind     string
	payload  object
	response *responseURL
}

// Command types the slash command, with text after it, and waits for the
// acknowledgement. The text may begin with the command itself.
func (w *Workspace) Command(ctx context.Context, via Via, user, text string) (Delivery, error) {
	text = strings.TrimSpace(text)
	if words := strings.Fields(text); len(words) > 0 && words[0] == SlashCommand {
		text = strings.TrimSpace(strings.TrimPrefix(text, SlashCommand))
	}
	w.Distrust(text)
	d := w.begin(Delivery{Via: via, User: user, kind: commandKind, payload: object{
		"command": SlashCommand, "text": text, "team_id": teamID, "team_domain": "lab", "is_enterprise_install": "false",
		"channel_id": Channel, "channel_name": "lab", "user_id": user, "user_name": displayName(user),
	}})
	return w.deliver(ctx, d)
}

// Click presses a button on the newest message that shows the user one of that label.
func (w *Workspace) Click(ctx context.Context, via Via, user, label string) (Delivery, error) {
	for _, message := range slices.Backward(w.Messages()) {
		if _, ok := message.Button(label); ok && message.VisibleTo(user) {
			return w.ClickOn(ctx, via, user, message, label)
		}
	}
	return Delivery{}, fmt.Errorf("the user %s sees no button %q", user, label)
}

// ClickOn presses a button of an earlier copy of a message, which may have been edited
// since. This happens when a client lags behind, and on a double click.
func (w *Workspace) ClickOn(ctx context.Context, via Via, user string, message Message, label string) (Delivery, error) {
	button, ok := message.Button(label)
	if !ok || !message.VisibleTo(user) {
		return Delivery{}, fmt.Errorf("the user %s sees no button %q in the message %s", user, label, message.TS)
	}
	now := time.Now()
	payload := object{
		"type": "block_actions", "team": object{"id": teamID, "domain": "lab"}, "channel": object{"id": Channel, "name": "lab"},
		"user":      object{"id": user, "username": displayName(user), "name": displayName(user), "team_id": teamID},
		"container": object{"type": "message", "message_ts": message.TS, "channel_id": Channel, "is_ephemeral": message.OnlyFor != ""},
		"actions": []object{{
			"type": "button", "action_id": button.ActionID, "block_id": button.BlockID, "value": button.Value,
			"text": object{"type": "plain_text", "text": button.Label}, "action_ts": fmt.Sprintf("%d.%06d", now.Unix(), now.Nanosecond()/1000),
		}},
	}
	if message.OnlyFor == "" {
		// Slack keeps no ephemeral message, so it has none to send back.
		payload["message"] = wireMessage(message)
	}
	return w.deliver(ctx, w.begin(Delivery{Via: via, User: user, Clicked: message.TS, kind: clickKind, payload: payload}))
}

// Redeliver sends the same payload again, marked as a retry.
func (w *Workspace) Redeliver(ctx context.Context, d Delivery) (Delivery, error) {
	d.Retries++
	return w.deliver(ctx, d)
}

// displayName returns a name that differs from the id, as in Slack, where users choose
// their names.
func displayName(user string) string { return "name-of-" + user }

func (w *Workspace) begin(d Delivery) Delivery {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.userInput.users[d.User] = true
	d.Serial = w.nextSerial()
	d.payload["response_url"], d.response = w.newResponseURL(d.User, d.Clicked)
	d.payload["trigger_id"] = fmt.Sprintf("%d.%d.%s", time.Now().Unix(), d.Serial, strings.ToLower(rand.Text()))
	d.payload["api_app_id"] = appID
	return d
}

func (w *Workspace) deliver(ctx context.Context, d Delivery) (Delivery, error) {
	w.mu.Lock()
	down := w.down
	w.mu.Unlock()
	send := map[Via]func(context.Context, *Delivery) (json.RawMessage, error){Socket: w.deliverBySocket, HTTP: w.deliverByHTTP}[d.Via]
	switch {
	case send == nil:
		return d, fmt.Errorf("there is no way %q to the app: use %s or %s", d.Via, Socket, HTTP)
	case down:
		return d, ErrOutage
	}
	ackCtx, cancel := context.WithTimeout(ctx, w.config.AckTimeout)
	defer cancel()
	began := time.Now()
	ack, err := send(ackCtx, &d)
	d.Took = time.Since(began)
	if err != nil && ackCtx.Err() != nil && ctx.Err() == nil {
		w.addViolation("a command or click was not acknowledged within %s", w.config.AckTimeout)
		return d, fmt.Errorf("operation_timeout: the app did not acknowledge within %s", w.config.AckTimeout)
	}
	if err != nil {
		return d, err
	}
	return d, w.handleAck(d, ack)
}

// handleAck counts a late acknowledgement, and posts the message that a command's
// acknowledgement may carry.
func (w *Workspace) handleAck(d Delivery, ack json.RawMessage) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if d.Took > AckLimit {
		w.lateAcks++
	}
	if len(ack) == 0 || d.kind != commandKind {
		return nil
	}
	var reply draft
	if err := json.Unmarshal(ack, &reply); err != nil {
		return fmt.Errorf("the acknowledgement was refused: %s", w.refusef("invalid_payload", "an acknowledgement: %v", err))
	}
	if reply.Text == "" && slices.Contains([]string{"", "null", "[]"}, string(reply.Blocks)) {
		return nil
	}
	if refused := w.respond(d.response, reply); refused != "" {
		return fmt.Errorf("the acknowledgement was refused: %s", refused)
	}
	return nil
}
