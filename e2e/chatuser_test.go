package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/slacksim"
)

// chatRoute is one way in which users reach the gateway.
type chatRoute interface {
	// ask sends a command whose answer is for the channel.
	ask(user, text string) chatRequest
	// refuses requires that the command gets a refusal with that reason.
	refuses(user, text, reason string)
}

// chatRequest is a command that was sent, and its one message.
type chatRequest interface {
	// shows waits until the message has the text.
	shows(text string)
	// deliverAgain repeats the delivery that made it.
	deliverAgain()
	// press uses a button, as the message showed it when shows last returned.
	press(user, label string)
	// refusesPress is press, and requires a refusal with that reason.
	refusesPress(user, label, reason string)
}

// startGateway returns once it is connected to both Slack and Temporal.
func (s *site) startGateway() *process {
	s.t.Helper()
	program, err := chatopsBinary()
	must(s.t, err)
	gateway := launch(s.t, program, s.env, "-c", s.configDir, "--state-dir", s.stateDir)
	*s.processes = append(*s.processes, gateway)
	gateway.until("it is ready", func() bool {
		response, err := http.Get(s.GatewayURL() + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return gateway
}

// slackRoute is Socket Mode or signed HTTP.
type slackRoute struct {
	*site
	via slacksim.Via
}

type slackRequest struct {
	slackRoute
	text     string
	delivery slacksim.Delivery
	seen     slacksim.Message
}

func (r slackRoute) send(user, text string) slacksim.Delivery {
	r.t.Helper()
	delivery, err := r.Slack.Command(r.t.Context(), r.via, user, text)
	must(r.t, err)
	return delivery
}

func (r slackRoute) ask(user, text string) chatRequest {
	r.t.Helper()
	return &slackRequest{slackRoute: r, text: text, delivery: r.send(user, text)}
}

func (r slackRoute) refuses(user, text, reason string) {
	r.t.Helper()
	r.repliesPrivately(r.send(user, text), reason)
}

func (r slackRoute) repliesPrivately(after slacksim.Delivery, text string) {
	r.t.Helper()
	eventually(r.t, after.User+" is told "+text, func() bool {
		return slices.ContainsFunc(r.Slack.Messages(), func(m slacksim.Message) bool {
			return m.Posted > after.Serial && m.OnlyFor == after.User && strings.Contains(m.Text, text)
		})
	})
}

// inChannel returns the messages that all can see, and whose title is that command.
func (s *site) inChannel(command string) []slacksim.Message {
	return slices.DeleteFunc(s.Slack.Messages(), func(m slacksim.Message) bool {
		return m.OnlyFor != "" || !strings.HasPrefix(m.Text, command+"\n")
	})
}

func (r *slackRequest) shows(text string) {
	r.t.Helper()
	eventually(r.t, r.text+" shows "+text, func() bool {
		if messages := r.inChannel(r.text); len(messages) > 0 {
			r.seen = messages[0]
		}
		return strings.Contains(r.seen.Text, text)
	})
}

func (r *slackRequest) deliverAgain() {
	r.t.Helper()
	_, err := r.Slack.Redeliver(r.t.Context(), r.delivery)
	must(r.t, err)
}

func (r *slackRequest) click(user, label string) slacksim.Delivery {
	r.t.Helper()
	delivery, err := r.Slack.ClickOn(r.t.Context(), r.via, user, r.seen, label)
	must(r.t, err)
	return delivery
}

func (r *slackRequest) press(user, label string) { r.click(user, label) }

func (r *slackRequest) refusesPress(user, label, reason string) {
	r.t.Helper()
	r.repliesPrivately(r.click(user, label), reason)
}

// botRoute is the HTTP API, as the lab's bot uses it.
type botRoute struct{ *site }

type botCommand struct {
	User string `json:"user"`
	Text string `json:"text"`
	Key  string `json:"key"`
}

type botAnswer struct {
	ID, Text string
	Failure  struct{ Message string }
	Message  struct {
		Parts []struct {
			Buttons []struct{ Label, Command string }
		}
	}
}

type botRequest struct {
	botRoute
	command botCommand
	seen    botAnswer
}

// call tries again for as long as the gateway asks it to.
func (r botRoute) call(method, path string, body any) (answer botAnswer) {
	r.t.Helper()
	text, err := json.Marshal(body)
	must(r.t, err)
	eventually(r.t, "the API answers "+path, func() bool {
		request, err := http.NewRequest(method, r.GatewayURL()+path, bytes.NewReader(text))
		must(r.t, err)
		request.Close = true // a kept connection would outlive a killed gateway
		request.Header.Set("Authorization", "Bearer "+lab.APIToken)
		response, err := http.DefaultClient.Do(request)
		must(r.t, err)
		defer response.Body.Close()
		answer = botAnswer{}
		must(r.t, json.NewDecoder(response.Body).Decode(&answer))
		time.Sleep(100 * time.Millisecond) // callers poll, and each request costs the server time
		return response.StatusCode != http.StatusServiceUnavailable
	})
	return answer
}

func (r botRoute) send(user, text string) *botRequest {
	r.t.Helper()
	command := botCommand{User: user, Text: text, Key: rand.Text()}
	return &botRequest{r, command, r.call(http.MethodPost, "/v1/requests", command)}
}

func (r botRoute) ask(user, text string) chatRequest { return r.send(user, text) }

func (r botRoute) refuses(user, text, reason string) {
	r.t.Helper()
	request := r.send(user, text)
	if request.seen.ID != "" {
		request.shows("Refused")
	}
	contains(r.t, request.seen.Failure.Message, reason)
}

func (r *botRequest) shows(text string) {
	r.t.Helper()
	id := r.seen.ID
	eventually(r.t, r.command.Text+" shows "+text, func() bool {
		r.seen = r.call(http.MethodGet, "/v1/requests/"+id, nil)
		return strings.Contains(r.seen.Text, text)
	})
}

func (r *botRequest) deliverAgain() {
	r.t.Helper()
	equal(r.t, "the repeated request's id", r.seen.ID, r.call(http.MethodPost, "/v1/requests", r.command).ID)
}

func (r *botRequest) button(label string) string {
	r.t.Helper()
	for _, part := range r.seen.Message.Parts {
		for _, button := range part.Buttons {
			if button.Label == label {
				return button.Command
			}
		}
	}
	r.t.Fatalf("there is no button %s in:\n%s", label, r.seen.Text)
	return ""
}

func (r *botRequest) press(user, label string) { r.send(user, r.button(label)) }

func (r *botRequest) refusesPress(user, label, reason string) {
	r.t.Helper()
	r.refuses(user, r.button(label), reason)
}
