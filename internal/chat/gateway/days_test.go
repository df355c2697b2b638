package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/internal/chat"
	"example.com/muster/internal/chat/access"
	"example.com/muster/machine"
)

// calendar runs a request on a clock that skips, with steps that play a script.
type calendar struct {
	env   *testsuite.TestWorkflowEnvironment
	start time.Time
	// lease is the machine's at a time since the start, and down says when chat is.
	lease func(time.Duration) machine.Lease
	down  func(time.Duration) bool
	// answers are sent to the request after that many minutes.
	answers map[int]machine.Person

	mu                sync.Mutex
	said              []string
	posts, steps, run int
	acted             bool
}

func (c *calendar) step() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.steps++
	// A step with its timer takes about a dozen events.
	c.env.SetCurrentHistoryLength(12 * c.steps)
	return c.env.Now().Sub(c.start)
}

func (c *calendar) prepare(_ context.Context, r chat.Report, _ time.Time) (chat.Report, error) {
	r.Stage = chat.Working
	if r.Command.Verb == access.Destroy {
		r.Stage = chat.Confirming
	}
	return r, nil
}

func (c *calendar) act(_ context.Context, r chat.Report, _ time.Time) (chat.Report, error) {
	c.acted = true
	r.Stage = chat.Done
	if c.lease != nil {
		lease := c.lease(0)
		r.Stage = chat.Leased
		r.Machines = []chat.Machine{{Name: "a", Status: "ready", Lease: &lease}}
	}
	return r, nil
}

func (c *calendar) watch(_ context.Context, r chat.Report, _ time.Duration) ([]chat.Machine, error) {
	lease := c.lease(c.step())
	if cmp.Equal(lease, *r.Machines[0].Lease) {
		return nil, nil
	}
	r.Machines[0].Lease = &lease
	return r.Machines, nil
}

func (c *calendar) showReport(_ context.Context, r chat.Report, posted chat.Posted) (sendResult, error) {
	if c.down != nil && c.down(c.step()) {
		return sendResult{}, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if posted == (chat.Posted{}) {
		c.posts++
	}
	if r.Note != "" {
		c.said = append(c.said, r.Note)
	}
	return sendResult{OK: true, Posted: chat.Posted{Channel: "C", ID: "1"}}, nil
}

func (c *calendar) showNotice(_ context.Context, r chat.Report, n notice) (sendResult, error) {
	now := c.step()
	if n.Slow || c.down != nil && c.down(now) {
		return sendResult{}, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.said = append(c.said, fmt.Sprintf("hour %d: %s", now/time.Hour, chat.LeaseNotice(r, n.Lease).Title))
	return sendResult{OK: true}, nil
}

// play follows the request from run to run, to its end.
func (c *calendar) play(t *testing.T, verb access.Verb) error {
	request := Request{Record: Record{Report: chat.Report{Source: chat.Source{From: sender()}, Command: chat.Command{Verb: verb}, Stage: chat.Received}}}
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	for now := c.start; ; now = c.env.Now() {
		c.env = suite.NewTestWorkflowEnvironment()
		c.steps = 0
		c.run++
		c.env.SetStartTime(now)
		c.env.SetTestTimeout(waitTimeout)
		c.env.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: waitTimeout})
		c.env.RegisterWorkflowWithOptions(Workflow, workflow.RegisterOptions{Name: WorkflowName})
		for name, step := range map[string]any{"Prepare": c.prepare, "Act": c.act, "Watch": c.watch, "ShowReport": c.showReport, "ShowNotice": c.showNotice} {
			c.env.RegisterActivityWithOptions(step, activity.RegisterOptions{Name: name})
		}
		for minute, by := range c.answers {
			c.env.RegisterDelayedCallback(func() { c.env.SignalWorkflow(answerSignal, answer{By: by, Yes: true, At: c.env.Now()}) }, time.Duration(minute)*time.Minute)
		}
		c.env.ExecuteWorkflow(WorkflowName, request)
		if c.steps > 2*maxHistoryEvents/12 {
			t.Errorf("run %d took %d steps", c.run, c.steps)
		}
		next, continued := errors.AsType[*workflow.ContinueAsNewError](c.env.GetWorkflowError())
		if !continued {
			return c.env.GetWorkflowError()
		}
		request = Request{}
		must(t, converter.GetDefaultDataConverter().FromPayloads(next.Input, &request))
	}
}

func sender() machine.Person { return machine.Person{ID: "U1", Origin: machine.SlackOrigin} }

func newCalendar() *calendar { return &calendar{start: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)} }

func TestALeaseOfDaysIsFollowedThroughAnOutageInShortHistories(t *testing.T) {
	c := newCalendar()
	at := func(hour time.Duration) time.Time { return c.start.Add(hour * time.Hour) }
	c.lease = func(now time.Duration) machine.Lease {
		lease := machine.Lease{Name: "a", State: machine.LeaseRunning, WarnAt: at(72), Ends: at(96)}
		if now >= 80*time.Hour {
			lease.WarnAt = at(110)
			lease.Ends = at(120)
		}
		if now >= 120*time.Hour {
			lease.State = machine.LeaseEnded
		}
		return lease
	}
	c.down = func(now time.Duration) bool { return now > 70*time.Hour && now < 75*time.Hour }
	must(t, c.play(t, access.Up))
	want := []string{"hour 75: The lease of a ends soon", "hour 110: The lease of a ends soon", "hour 120: The lease of a has ended"}
	if !slices.Equal(c.said, want) || c.posts != 1 || c.run < 5 {
		t.Errorf("%d runs posted the request %d times, and said %q", c.run, c.posts, c.said)
	}
}

func TestALastMessageIsGivenUpAfterADay(t *testing.T) {
	c := newCalendar()
	c.down = func(time.Duration) bool { return true }
	must(t, c.play(t, access.Up))
	if took := c.env.Now().Sub(c.start); !c.acted || took < publicSendTimeout || took > publicSendTimeout+time.Hour {
		t.Errorf("it was carried out: %t, and ended after %s", c.acted, took)
	}
}

func TestADestroyLapsesUnlessItsSenderConfirmsInTime(t *testing.T) {
	for name, test := range map[string]struct {
		answers map[int]machine.Person
		acted   bool
	}{
		"late":          {map[int]machine.Person{6: sender()}, false},
		"somebody else": {map[int]machine.Person{1: {ID: "U1", Origin: machine.APIOrigin}}, false},
		"in time":       {map[int]machine.Person{1: {ID: "U2", Origin: machine.SlackOrigin}, 4: sender()}, true},
	} {
		c := newCalendar()
		c.answers = test.answers
		must(t, c.play(t, access.Destroy))
		if lapsed := slices.Contains(c.said, "It was not confirmed in time, so nothing was destroyed."); c.acted != test.acted || lapsed == test.acted {
			t.Errorf("%s: it was carried out: %t, and said %q", name, c.acted, c.said)
		}
	}
}
