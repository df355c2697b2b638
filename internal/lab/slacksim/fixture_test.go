package slacksim_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"example.com/muster/internal/lab/slacksim"
)

// fixture is a workspace, and slack-go as its app.
type fixture struct {
	*slacksim.Workspace
	t   *testing.T
	api *slack.Client
}

func start(t *testing.T, config slacksim.Config) fixture {
	t.Helper()
	t.Parallel()
	w, err := slacksim.Start(config)
	must(t, err)
	t.Cleanup(w.Close)
	return fixture{w, t, slack.New(slacksim.BotToken, slack.OptionAPIURL(w.APIURL()), slack.OptionAppLevelToken(slacksim.AppToken))}
}

// connect opens one more Socket Mode connection, and hands it each envelope.
func (f fixture) connect(handle func(*socketmode.Client, socketmode.Event)) (hangUp func()) {
	f.t.Helper()
	ctx, hangUp := context.WithCancel(f.t.Context())
	client := socketmode.New(f.api)
	before := f.Connections()
	go func() { _ = client.RunContext(ctx) }()
	go func() {
		for {
			select {
			case event := <-client.Events:
				if event.Request != nil && event.Request.EnvelopeID != "" {
					handle(client, event)
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	f.awaitConnections(before + 1)
	return hangUp
}

// listen connects an app that acknowledges everything, and passes it on.
func (f fixture) listen() <-chan socketmode.Event {
	events := make(chan socketmode.Event, 10)
	f.connect(func(client *socketmode.Client, event socketmode.Event) {
		events <- event
		_ = client.Ack(*event.Request)
	})
	return events
}

func (f fixture) awaitConnections(want int) {
	f.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); f.Connections() != want; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("%d connections are open, want %d", f.Connections(), want)
		}
	}
}

func (f fixture) command(text string) slacksim.Delivery {
	f.t.Helper()
	delivery, err := f.Command(f.t.Context(), slacksim.Socket, slacksim.Requester, text)
	must(f.t, err)
	return delivery
}

func (f fixture) post(options ...slack.MsgOption) (ts string, err error) {
	_, ts, err = f.api.PostMessage(slacksim.Channel, options...)
	return ts, err
}

func (f fixture) update(ts string, options ...slack.MsgOption) error {
	_, _, _, err := f.api.UpdateMessage(slacksim.Channel, ts, options...)
	return err
}

// wantViolations requires one violation for each text, in order, and no other.
func (f fixture) wantViolations(texts ...string) {
	f.t.Helper()
	got := f.Violations()
	if len(got) != len(texts) {
		f.t.Fatalf("got the violations %q, want %q", got, texts)
	}
	for i, text := range texts {
		if !strings.Contains(got[i], text) {
			f.t.Errorf("got the violation %q, want %q", got[i], text)
		}
	}
}

func text(s string) slack.MsgOption { return slack.MsgOptionText(s, false) }

func plain(s string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.PlainTextType, s, false, false)
}

func section(text *slack.TextBlockObject) slack.Block { return slack.NewSectionBlock(text, nil, nil) }

func button(label, value string) slack.Block {
	return slack.NewActionBlock("row", slack.NewButtonBlockElement("press", value, plain(label)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want %s", err, want)
	}
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
