package gateway

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"example.com/muster/internal/chat"
	"example.com/muster/internal/chat/slackbot"
	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/control"
	"example.com/muster/internal/embedded"
	"example.com/muster/internal/embedded/join"
	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/slacksim"
	"example.com/muster/machine"
	"example.com/muster/workers"
	"example.com/muster/workflows"
)

// waitTimeout bounds every wait. It is long because it is no measure of speed.
const waitTimeout = 3 * time.Minute

const requester, approver = slacksim.Requester, slacksim.Approver

func TestMain(m *testing.M) {
	worker.SetBinaryChecksum("test")
	// The tests mostly wait, so more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

// site is the lab, what `starter serve` runs, and a gateway that joins it.
type site struct {
	*lab.Lab
	t        *testing.T
	stateDir string
	// admin is a client of the state folder, as a starter command is.
	admin                  *control.Controller
	gateway                *Gateway
	stopServe, stopGateway func()
}

func newSite(t *testing.T, options lab.Options) *site {
	s := newLab(t, options)
	s.startServe()
	s.startGateway()
	s.awaitReady()
	return s
}

func newLab(t *testing.T, options lab.Options) *site {
	t.Parallel()
	options.Dir = t.TempDir()
	l, err := lab.Start(options)
	must(t, err)
	s := &site{Lab: l, t: t, stateDir: filepath.Join(t.TempDir(), "state"), stopServe: func() {}, stopGateway: func() {}}
	t.Cleanup(func() {
		s.stopGateway()
		s.stopServe()
		if violations := l.State().Violations; len(violations) > 0 {
			t.Errorf("violations: %q", violations)
		}
		must(t, l.Close())
	})
	return s
}

func (s *site) startServe() {
	server, err := embedded.Open(s.t.Context(), embedded.Options{StateDir: s.stateDir, Keywords: workflows.SearchAttributes()})
	must(s.t, err)
	pool := workers.NewPool(workers.NewFactory(server.Client(), workers.Options{ConfigDir: s.ConfigDir(), LocalMaps: true, Dead: server.Dead}), server.Reclaim)
	admin := &control.Controller{Temporal: server.Client(), Local: pool, Dead: server.Dead}
	stop := s.background(func(ctx context.Context) error { return admin.Serve(ctx, func(control.Run) {}) })
	s.admin = admin
	s.stopServe = sync.OnceFunc(func() {
		stop()
		pool.Close()
		must(s.t, server.Close())
	})
}

func (s *site) startGateway() {
	fixed := func(secret string) func() string { return func() string { return secret } }
	quiet := slog.New(slog.DiscardHandler)
	bot := slackbot.New(slackbot.Options{APIURL: s.Slack.APIURL(), BotToken: fixed(slacksim.BotToken), AppToken: fixed(slacksim.AppToken), Log: quiet})
	g := New(Options{
		Settings: (&cloudconfig.ChatFolder{Dir: s.ConfigDir()}).Load, Platforms: map[machine.Origin]chat.Platform{machine.SlackOrigin: bot}, Log: quiet,
		Dial: func(ctx context.Context) (client.Client, string, error) {
			c, err := join.Dial(ctx, s.stateDir, client.Options{Identity: "gateway", Logger: log.NewStructuredLogger(quiet)})
			return c, client.DefaultNamespace, err
		},
	})
	stopWork := s.background(g.Run)
	stopListening := s.background(func(ctx context.Context) error {
		bot.Listen(ctx, g)
		return nil
	})
	s.eventually("the socket", func() bool { return bot.Listening() == nil && s.Slack.Connections() == 1 })
	s.gateway = g
	s.stopGateway = func() {
		stopListening()
		stopWork()
	}
}

func (s *site) awaitReady() {
	s.eventually("Temporal", func() bool { return s.gateway.Ready(s.t.Context()) == nil })
}

func (s *site) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			s.t.Error(err)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// allow adds a rule to the lab's, which end its cloud file.
func (s *site) allow(rule string) {
	path := filepath.Join(s.ConfigDir(), "cloud")
	text, err := os.ReadFile(path)
	must(s.t, err)
	must(s.t, os.WriteFile(path+".new", []byte(strings.Replace(string(text), "    access:\n", "    access:\n      - "+rule+"\n", 1)), 0o600))
	must(s.t, os.Rename(path+".new", path))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *site) eventually(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			for _, message := range s.Slack.Messages() {
				s.t.Logf("for %q: %s", message.OnlyFor, message.Text)
			}
			s.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (s *site) say(user, text string) slacksim.Delivery {
	s.t.Helper()
	d, err := s.Slack.Command(s.t.Context(), slacksim.Socket, user, text)
	must(s.t, err)
	return d
}

func (s *site) click(user string, message slacksim.Message, label string) slacksim.Delivery {
	s.t.Helper()
	d, err := s.Slack.ClickOn(s.t.Context(), slacksim.Socket, user, message, label)
	must(s.t, err)
	return d
}

// answer waits until the sender of d sees a message, new or edited, with all the words.
func (s *site) answer(d slacksim.Delivery, words ...string) (found slacksim.Message) {
	s.t.Helper()
	s.eventually(strings.Join(words, " ... "), func() bool {
		return slices.ContainsFunc(s.Slack.Messages(), func(m slacksim.Message) bool {
			found = m
			return m.Changed > d.Serial && m.VisibleTo(d.User) && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(m.Text, word) })
		})
	})
	return found
}

func (s *site) ask(user, text string, words ...string) slacksim.Message {
	s.t.Helper()
	return s.answer(s.say(user, text), words...)
}

// public counts the channel's messages that have text.
func (s *site) public(text string) int {
	return len(slices.DeleteFunc(s.Slack.Messages(), func(m slacksim.Message) bool { return m.OnlyFor != "" || !strings.Contains(m.Text, text) }))
}

func (s *site) run(name string) control.Run {
	run, _ := s.admin.Describe(s.t.Context(), name) // the zero run holds nothing that is waited for
	return run
}

func (s *site) wantVMs(want ...string) {
	s.t.Helper()
	var names []string
	for _, vm := range s.State().VMs {
		names = append(names, vm.Name)
	}
	slices.Sort(names)
	if !slices.Equal(names, want) {
		s.t.Errorf("the VMs are %q, and should be %q", names, want)
	}
}
