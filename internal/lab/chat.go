package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"example.com/muster/internal/lab/slacksim"
)

// Settings of the chat gateway in the lab's configuration.
const (
	// GatewayHost is where the gateway listens. Its port is held on MasterHost,
	// so that nothing else takes it while the gateway is not running.
	GatewayHost = "127.0.0.3"
	// APIBot is the one client of the gateway's HTTP API, and APIToken its token.
	APIBot   = "labbot"
	APIToken = secretMarker + "-api-0123456789abcdef01234"
	// GuardedProfile is the profile whose requests need approval.
	GuardedProfile = "guarded-windows"
	// UIAddress is where the gateway's links expect the Temporal UI.
	UIAddress = MasterHost + ":8233"
)

// GatewayURL is where a gateway with the lab's configuration serves HTTP.
func (l *Lab) GatewayURL() string { return "http://" + l.gatewayAddress() }

func (l *Lab) gatewayAddress() string {
	return net.JoinHostPort(GatewayHost, strconv.Itoa(l.Ports.Gateway))
}

func (l *Lab) startSlack() (err error) {
	l.Slack, err = slacksim.Start(slacksim.Config{
		AppURL: l.GatewayURL(), Secrets: []string{secretMarker, l.Password, "PRIVATE KEY"},
		AckTimeout: l.options.AckTimeout, Violations: l.violations,
	})
	if err == nil {
		l.onClose(l.Slack.Close)
	}
	return err
}

// SlackCondition is a change in how the lab's Slack behaves.
type SlackCondition string

// The conditions that a ChatAction can set.
const (
	SlackDown SlackCondition = "down"
	SlackUp   SlackCondition = "up"
	// SlackEditsClosed makes the messages so far too old to edit.
	SlackEditsClosed SlackCondition = "edits-closed"
)

// ChatAction is one thing done in the lab's Slack. If Condition is set, it changes how
// Slack behaves. Otherwise, if Click is set, User clicks the button with that label.
// Otherwise User sends the slash command with Text.
type ChatAction struct {
	Condition SlackCondition `json:"condition,omitempty"`
	Via       slacksim.Via   `json:"via"`
	User      string         `json:"user"`
	Click     string         `json:"click,omitempty"`
	Text      string         `json:"text"`
}

// chatOutcome is the lab's HTTP response to a ChatAction.
type chatOutcome struct {
	Delivery slacksim.Delivery `json:"delivery"`
	Error    string            `json:"error,omitempty"`
	// NoGateway is set where Error is slacksim.ErrNoApp.
	NoGateway bool `json:"no_gateway,omitempty"`
}

func (l *Lab) serveChat(w http.ResponseWriter, request *http.Request) {
	var (
		action  ChatAction
		outcome chatOutcome
	)
	err := json.NewDecoder(http.MaxBytesReader(w, request.Body, 1<<20)).Decode(&action)
	if err == nil {
		outcome.Delivery, err = l.doChatAction(request.Context(), action)
	}
	if err != nil {
		outcome.Error = err.Error()
		outcome.NoGateway = errors.Is(err, slacksim.ErrNoApp)
	}
	_ = json.NewEncoder(w).Encode(outcome)
}

func (l *Lab) doChatAction(ctx context.Context, action ChatAction) (slacksim.Delivery, error) {
	switch {
	case action.Condition == SlackDown, action.Condition == SlackUp:
		l.Slack.SetOutage(action.Condition == SlackDown)
	case action.Condition == SlackEditsClosed:
		l.Slack.CloseEditWindow()
	case action.Condition != "":
		return slacksim.Delivery{}, fmt.Errorf("the workspace cannot be %q", action.Condition)
	case action.Click != "":
		return l.Slack.Click(ctx, action.Via, action.User, action.Click)
	default:
		return l.Slack.Command(ctx, action.Via, action.User, action.Text)
	}
	return slacksim.Delivery{}, nil
}

// Chat acts in the Slack of the lab that is running in dir. If no gateway takes
// the action, the error is slacksim.ErrNoApp.
func Chat(ctx context.Context, dir string, action ChatAction) (slacksim.Delivery, error) {
	var outcome chatOutcome
	err := callLab(ctx, dir, http.MethodPost, "/chat", action, &outcome)
	switch {
	case outcome.NoGateway:
		err = slacksim.ErrNoApp
	case outcome.Error != "":
		err = errors.New(outcome.Error)
	}
	return outcome.Delivery, err
}

// ReadChat returns the messages of the lab that is running in dir.
func ReadChat(ctx context.Context, dir string) (messages []slacksim.Message, err error) {
	err = callLab(ctx, dir, http.MethodGet, "/chat", nil, &messages)
	return messages, err
}
