package slacksim_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"example.com/muster/internal/lab/slacksim"
)

func TestEachEnvelopeGoesToOneConnection(t *testing.T) {
	f := start(t, slacksim.Config{})
	if _, err := f.Command(t.Context(), slacksim.Socket, slacksim.Requester, "help"); !errors.Is(err, slacksim.ErrNoApp) {
		t.Fatalf("with no connection: %v", err)
	}
	first := f.listen()
	second := f.listen()
	_, err := f.Redeliver(t.Context(), f.command("/muster up a b"))
	must(t, err)
	equal(t, "envelopes", []int{1, 1}, []int{len(first), len(second)})
	one := <-first
	other := <-second
	equal(t, "the repeated payload", one.Data, other.Data)
	equal(t, "retries", 1, one.Request.RetryAttempt+other.Request.RetryAttempt)
	command := one.Data.(slack.SlashCommand)
	equal(t, "the command", []string{"/muster", "up a b", "requester", slacksim.Channel}, []string{command.Command, command.Text, command.UserID, command.ChannelID})
	f.wantViolations()
}

func TestAnEnvelopeOutlivesTheConnectionThatDropsIt(t *testing.T) {
	f := start(t, slacksim.Config{})
	survivor := f.listen()
	hangUp := make(chan func(), 1)
	hangUp <- f.connect(func(*socketmode.Client, socketmode.Event) { (<-hangUp)() })
	equal(t, "retries", 1, f.command("one").Retries+f.command("two").Retries)
	equal(t, "envelopes", 2, len(survivor))
	f.wantViolations()
}

func TestAnAcknowledgementMustComeAndBeSmall(t *testing.T) {
	f := start(t, slacksim.Config{AckTimeout: 50 * time.Millisecond})
	// slack-go refuses to send one that large.
	_, address, err := f.api.StartSocketModeContext(t.Context())
	must(t, err)
	conn, response, err := websocket.DefaultDialer.Dial(address, nil)
	must(t, err)
	defer response.Body.Close()
	f.awaitConnections(1)
	_, err = f.Command(t.Context(), slacksim.Socket, slacksim.Requester, "help")
	fails(t, err, "operation_timeout")
	must(t, conn.WriteJSON(socketmode.Response{EnvelopeID: "any", Payload: strings.Repeat("x", 20<<10)}))
	must(t, conn.WriteMessage(websocket.CloseMessage, nil))
	f.awaitConnections(0)
	f.wantViolations("not acknowledged", "20 KB")
}

func TestAResponseURLTakesFivePostsInHalfAnHour(t *testing.T) {
	f := start(t, slacksim.Config{})
	events := f.listen()
	responseURL := func() string {
		f.command("help")
		return (<-events).Data.(slack.SlashCommand).ResponseURL
	}
	used := responseURL()
	old := responseURL()
	must(t, slack.PostWebhook(used, &slack.WebhookMessage{Text: "private"}))
	must(t, slack.PostWebhook(used, &slack.WebhookMessage{Text: "replaced", ReplaceOriginal: true}))
	for range 3 {
		_, err := f.post(slack.MsgOptionResponseURL(used, slack.ResponseTypeInChannel), text("public"))
		must(t, err)
	}
	fails(t, slack.PostWebhook(used, &slack.WebhookMessage{Text: "sixth"}), "404")
	f.Advance(31 * time.Minute)
	fails(t, slack.PostWebhook(old, &slack.WebhookMessage{Text: "late"}), "404")

	var got []string
	for _, message := range f.Messages() {
		got = append(got, message.OnlyFor+":"+message.Text)
	}
	equal(t, "messages", []string{"requester:replaced", ":public", ":public", ":public"}, got)
	f.wantViolations("used_url", "expired_url")
}

func TestSignedCommandsAndClicks(t *testing.T) {
	f := start(t, slacksim.Config{})
	clicks := make(chan slack.InteractionCallback, 1)
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		verifier, err := slack.NewSecretsVerifier(r.Header, slacksim.SigningSecret)
		if err == nil {
			_, err = io.Copy(io.MultiWriter(&verifier, &body), r.Body)
		}
		if err != nil || verifier.Ensure() != nil {
			http.Error(w, "bad signature", http.StatusUnauthorized)
			return
		}
		r.Body = io.NopCloser(&body)
		if r.URL.Path == "/slack/commands" {
			command, _ := slack.SlashCommandParse(r)
			_, _ = io.WriteString(w, "heard "+command.Text)
			return
		}
		click, _ := slack.InteractionCallbackParse(r)
		clicks <- click
	}))
	defer app.Close()
	f.SetAppURL(app.URL)

	_, err := f.Command(t.Context(), slacksim.HTTP, slacksim.Requester, "a=b & é")
	must(t, err)
	equal(t, "the reply", "heard a=b & é", f.Messages()[0].Text)

	ts, err := f.api.PostEphemeral(slacksim.Channel, slacksim.Approver, slack.MsgOptionBlocks(button("Approve all", "plan-1")))
	must(t, err)
	_, err = f.Click(t.Context(), slacksim.HTTP, slacksim.Requester, "approve")
	fails(t, err, "sees no button")
	_, err = f.Click(t.Context(), slacksim.HTTP, slacksim.Approver, "approve")
	must(t, err)
	click := <-clicks
	action := click.ActionCallback.BlockActions[0]
	equal(t, "the click", []string{"approver", ts, "press", "plan-1"}, []string{click.User.ID, click.Container.MessageTs, action.ActionID, action.Value})
	must(t, slack.PostWebhook(click.ResponseURL, &slack.WebhookMessage{DeleteOriginal: true}))
	equal(t, "messages", 1, len(f.Messages()))

	app.Close()
	if _, err := f.Command(t.Context(), slacksim.HTTP, slacksim.Requester, "help"); !errors.Is(err, slacksim.ErrNoApp) {
		t.Errorf("with the app gone: %v", err)
	}
	f.wantViolations()
}

func TestAnOutageDropsEverythingUntilItEnds(t *testing.T) {
	f := start(t, slacksim.Config{})
	events := f.listen()
	f.SetOutage(true)
	_, err := f.post(text("hello"))
	fails(t, err, "503")
	_, err = f.Command(t.Context(), slacksim.Socket, slacksim.Requester, "help")
	fails(t, err, slacksim.ErrOutage.Error())

	f.SetOutage(false)
	f.awaitConnections(1)
	ts, err := f.post(slack.MsgOptionBlocks(button("Go", "1")))
	must(t, err)
	_, err = f.Click(t.Context(), slacksim.Socket, "someone-else", "Go")
	must(t, err)
	equal(t, "the clicked message", ts, (<-events).Data.(slack.InteractionCallback).Message.Timestamp)
	f.wantViolations()
}

func TestALateAcknowledgementIsCountedWhereItIsNoViolation(t *testing.T) {
	f := start(t, slacksim.Config{})
	f.connect(func(client *socketmode.Client, event socketmode.Event) {
		time.Sleep(slacksim.AckLimit)
		_ = client.Ack(*event.Request, map[string]string{"text": "at last"})
	})
	f.command("help")
	equal(t, "late acknowledgements", 1, f.State().LateAcks)
	equal(t, "the reply", "at last", f.Messages()[0].Text)
	f.wantViolations()
}

func TestAnAppMayHaveTenConnections(t *testing.T) {
	f := start(t, slacksim.Config{})
	for range 10 {
		f.listen()
	}
	_, address, err := f.api.StartSocketModeContext(t.Context())
	must(t, err)
	_, response, err := websocket.DefaultDialer.Dial(address, nil)
	fails(t, err, "bad handshake")
	must(t, response.Body.Close())
	f.wantViolations("too_many_websockets")
}
