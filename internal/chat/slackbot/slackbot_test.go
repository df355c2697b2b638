package slackbot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/muster/internal/chat"
	"example.com/muster/internal/chat/access"
	"example.com/muster/internal/lab/slacksim"
	"example.com/muster/machine"
)

// rig is a bot in the lab's Slack, with a receiver that only takes notes.
type rig struct {
	*Bot
	slack *slacksim.Workspace
	url   string

	mu       sync.Mutex
	received []chat.Delivery
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	slack, err := slacksim.Start(slacksim.Config{})
	must(t, err)
	fixed := func(secret string) func() string { return func() string { return secret } }
	r := &rig{slack: slack, Bot: New(Options{
		APIURL: slack.APIURL(), Log: slog.New(slog.DiscardHandler),
		BotToken: fixed(slacksim.BotToken), AppToken: fixed(slacksim.AppToken), SigningSecret: fixed(slacksim.SigningSecret),
	})}
	mux := http.NewServeMux()
	r.Mount(mux, r)
	server := httptest.NewServer(mux)
	r.url = server.URL
	slack.SetAppURL(server.URL)
	t.Cleanup(func() {
		server.Close()
		slack.Close()
		if violations := slack.Violations(); len(violations) > 0 {
			t.Errorf("violations: %q", violations)
		}
	})
	return r
}

func (r *rig) Receive(_ context.Context, d chat.Delivery) chat.Receipt {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.received = append(r.received, d)
	reply := chat.Notice("Heard", d.Text)
	return chat.Receipt{Reply: &reply}
}

func (r *rig) deliveries() []chat.Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.received
	r.received = nil
	return taken
}

func (r *rig) listen(t *testing.T) {
	var listening sync.WaitGroup
	listening.Go(func() { r.Listen(t.Context(), r) })
	t.Cleanup(listening.Wait)
	eventually(t, func() bool { return r.slack.Connections() == 1 && r.Listening() == nil })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it did not come about")
		}
	}
}

func requester() chat.Source { return sourceOf(slacksim.Requester, slacksim.Channel) }

func TestRepeatsAndDoubleClicksKeepTheirKey(t *testing.T) {
	r := newRig(t)
	r.listen(t)
	_, err := r.Post(t.Context(), requester(), chat.Message{Title: "t", Parts: []chat.Part{{Buttons: []chat.Button{{Label: "Go", Command: "extend a 1h"}}}}})
	must(t, err)
	for _, via := range []slacksim.Via{slacksim.Socket, slacksim.HTTP} {
		first, err := r.slack.Command(t.Context(), via, "U1", "status <http://a.example|a.example> b&amp;c")
		must(t, err)
		_, err = r.slack.Redeliver(t.Context(), first)
		must(t, err)
		_, err = r.slack.Command(t.Context(), via, "U1", "status")
		must(t, err)
		for range 2 {
			_, err = r.slack.Click(t.Context(), via, "U1", "Go")
			must(t, err)
		}
		got := r.deliveries()
		want := chat.Delivery{Key: got[1].Key, Source: sourceOf("U1", slacksim.Channel), Text: "status a.example b&c"}
		if got[0] != want || got[2].Key == want.Key || got[3] != got[4] || got[3].Text != "extend a 1h" || !got[3].Click {
			t.Errorf("%s: %+v", via, got)
		}
	}
	// Each of the ten deliveries is answered, to its sender alone.
	eventually(t, func() bool { return len(r.slack.Messages()) == 11 })
	for _, reply := range r.slack.Messages()[1:] {
		if reply.OnlyFor != "U1" {
			t.Errorf("%+v is public", reply)
		}
	}
}

func TestUnsignedAndOversizedRequestsReachNothing(t *testing.T) {
	r := newRig(t)
	const body = "user_id=U1&text=list&trigger_id=1"
	huge := body + strings.Repeat("x", chat.MaxBody)
	for name, c := range map[string]struct {
		secret, signed string
		age            time.Duration
		body           io.Reader
		want           int
	}{
		"no signature":     {"", "", 0, strings.NewReader(body), http.StatusUnauthorized},
		"another secret":   {"other", body, 0, strings.NewReader(body), http.StatusUnauthorized},
		"a changed body":   {slacksim.SigningSecret, body, 0, strings.NewReader(body + "2"), http.StatusUnauthorized},
		"stale":            {slacksim.SigningSecret, body, 6 * time.Minute, strings.NewReader(body), http.StatusUnauthorized},
		"from the future":  {slacksim.SigningSecret, body, -time.Hour, strings.NewReader(body), http.StatusUnauthorized},
		"oversized":        {slacksim.SigningSecret, huge, 0, strings.NewReader(huge), http.StatusRequestEntityTooLarge},
		"of no known size": {slacksim.SigningSecret, huge, 0, io.MultiReader(strings.NewReader(huge)), http.StatusRequestEntityTooLarge},
		"from nobody":      {slacksim.SigningSecret, "text=list", 0, strings.NewReader("text=list"), http.StatusBadRequest},
	} {
		request := httptest.NewRequest(http.MethodPost, "/slack/commands", c.body)
		if c.secret != "" {
			slacksim.Sign(request.Header, c.secret, time.Now().Add(-c.age), c.signed)
		}
		mux := http.NewServeMux()
		answer := httptest.NewRecorder()
		r.Mount(mux, r)
		mux.ServeHTTP(answer, request)
		if answer.Code != c.want {
			t.Errorf("%s: got %d, want %d", name, answer.Code, c.want)
		}
	}
	answer, err := http.Post(r.url+"/slack/interactions", "application/x-www-form-urlencoded", strings.NewReader("payload={}"))
	must(t, err)
	defer answer.Body.Close()
	if got := r.deliveries(); answer.StatusCode != http.StatusUnauthorized || len(got) > 0 {
		t.Errorf("an unsigned click got %s, and %+v came through", answer.Status, got)
	}
}

func TestTheSocketComesBackAfterAnOutage(t *testing.T) {
	r := newRig(t)
	r.listen(t)
	r.slack.SetOutage(true)
	r.slack.DropConnections()
	eventually(t, func() bool { return r.Listening() != nil })
	r.slack.SetOutage(false)
	eventually(t, func() bool { return r.Listening() == nil && r.slack.Connections() == 1 })
	_, err := r.slack.Command(t.Context(), slacksim.Socket, "U1", "help")
	must(t, err)
}

func TestSlacksRefusalsAreSorted(t *testing.T) {
	r := newRig(t)
	message := chat.Notice("title", "text")
	posted, err := r.Post(t.Context(), requester(), message)
	must(t, err)
	r.slack.CloseEditWindow()
	if err := r.Edit(t.Context(), posted, message); !errors.Is(err, chat.ErrUneditable) {
		t.Errorf("an old message gives %v", err)
	}
	r.slack.Throttle(time.Hour)
	for range 5 {
		if throttled, ok := errors.AsType[chat.Throttled](r.Edit(t.Context(), posted, message)); !ok || throttled.For < 50*time.Minute {
			t.Errorf("a 429 gives %v", throttled)
		}
	}
	if calls := r.slack.State().RateLimited; calls != 1 {
		t.Errorf("Slack refused %d calls, and had said after the first when to come back", calls)
	}
}

func TestAChannelThatShutsTheAppOutLeadsToADirectMessage(t *testing.T) {
	r := newRig(t)
	var channels []string
	slack := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		channels = append(channels, request.FormValue("channel"))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, map[string]string{"G1": `{"ok": false, "error": "channel_not_found"}`, "U1": `{"ok": true, "channel": "D1", "ts": "1.2"}`}[request.FormValue("channel")])
	}))
	defer slack.Close()
	r.APIURL = slack.URL + "/"
	posted, err := r.Post(t.Context(), sourceOf("U1", "G1"), chat.Notice("a", "b"))
	must(t, errors.Join(err, r.PostPrivately(t.Context(), sourceOf("U1", "G1"), chat.Notice("a", "b"))))
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := fmt.Sprint(channels, posted); got != "[G1 U1 G1 U1] {D1 1.2}" {
		t.Error(got)
	}
}

type exampleLinks struct{}

func (exampleLinks) Run(_, runID string) string { return "https://temporal.example.com/" + runID }
func (exampleLinks) Request(id string) string   { return "https://temporal.example.com/" + id }

// The lab's Slack records a violation for each limit that is broken, and for each
// mention or link that comes from distrusted text.
func TestTheLargestMessagesFitAndStayText(t *testing.T) {
	r := newRig(t)
	const hostile = "<!channel> <@U999> @here <https://evil.example|click> https://evil.example/x &lt;!here&gt; \x1b[2J"
	r.slack.Distrust(hostile)
	long := strings.Repeat(hostile+"\n", 400)
	report := func(count int, m chat.Machine) chat.Report {
		report := chat.Report{ID: "1", Source: sourceOf("U123", ""), Stage: chat.Working, Command: chat.Command{Verb: access.Up, Profile: hostile}}
		for i := range count {
			m.Name = fmt.Sprint(strings.Repeat("n", 250), i)
			m.RunID = "run"
			m.Requester = machine.Person{ID: hostile, Origin: machine.SlackOrigin}
			report.Machines = append(report.Machines, m)
			report.Command.Names = append(report.Command.Names, m.Name)
		}
		return report
	}
	waiting := func(lines int) chat.Machine {
		return chat.Machine{Status: chat.AwaitingApproval, Approval: &machine.Approval{Digest: "d", Plan: append(strings.Split(long, "\n")[:lines:lines], "last line")}}
	}
	failure := &machine.Failure{Code: machine.InstallFailed, Message: long, Remedy: "Read the log."}
	render := func(report chat.Report) chat.Message { return chat.Render(report, exampleLinks{}) }
	for name, c := range map[string]struct {
		message chat.Message
		says    string
		plans   int
	}{
		"failures":       {render(report(20, chat.Machine{Status: "failed", Failure: failure})), "Remedy: Read the log.", 0},
		"a guest's log":  {render(report(1, chat.Machine{Status: "failed", Failure: failure})), "<!channel> <@U999> @here <https://evil.example|click> https://evil.example/x &lt;!here", 0},
		"many plans":     {render(report(20, waiting(2))), "Not every plan fits", 10},
		"a long plan":    {render(report(1, waiting(60))), "last line", 1},
		"too long a one": {render(report(1, waiting(400))), "Not every plan fits", 0},
		"a long list":    {render(report(100, chat.Machine{Status: "ready", Detail: long})), "more, for which there is no room", 0},
		"a refusal":      {chat.Refused(failure), "Read the log.", 0},
		"a warning":      {chat.LeaseNotice(report(0, chat.Machine{}), machine.Lease{Name: strings.Repeat("n", 253)}), "@U123", 0},
		"a long lease":   {chat.LeaseNotice(chat.Report{Command: chat.Command{TTL: "90d"}}, machine.Lease{Name: "a"}), "[Extend by 30d]", 0},
		"help":           {chat.HelpFor(nil, hostile), "You may use only help", 0},
	} {
		must(t, r.PostPrivately(t.Context(), requester(), c.message))
		all := r.slack.Messages()
		text := all[len(all)-1].Text
		// No plan can be approved unless it is there to its last line.
		if !strings.Contains(text, c.says) || len(c.message.Plans) != c.plans || strings.Count(text, "[Approve]") != c.plans || strings.Count(text, "last line") != c.plans || strings.Contains(text, "\x1b") {
			t.Errorf("%s: %d plans in\n%s", name, len(c.message.Plans), text)
		}
	}
}
