package saltmaster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/muster/internal/saltmaster"
)

const latency = 5 * time.Millisecond

// clockedRoute is a master that needs no network, for tests on a virtual clock.
type clockedRoute struct {
	saltmaster.Route
	calls, lookUps atomic.Int64
	// says is every minion's answer to a function. Without one, they are silent.
	says sync.Map
}

func (r *clockedRoute) String() string { return "the master" }

func (r *clockedRoute) call() {
	r.calls.Add(1)
	time.Sleep(latency)
}

func (r *clockedRoute) Check(context.Context) error {
	r.call()
	return nil
}

func (r *clockedRoute) Keys(context.Context, []string) (map[string]saltmaster.Keys, error) {
	r.call()
	return map[string]saltmaster.Keys{}, nil
}

func (r *clockedRoute) Ask(_ context.Context, ids []string, function string, _ ...string) (map[string]json.RawMessage, error) {
	r.call()
	answers := map[string]json.RawMessage{}
	if said, ok := r.says.Load(function); ok {
		for _, id := range ids {
			answers[id] = json.RawMessage(said.(string))
		}
	}
	return answers, nil
}

func (r *clockedRoute) ListJob(context.Context, string) (saltmaster.Listing, error) {
	r.call()
	r.lookUps.Add(1)
	return saltmaster.Listing{}, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func TestAWaitingFleetMakesFewCalls(t *testing.T) {
	for name, poll := range map[string]func(context.Context, *saltmaster.Client, string) (any, error){
		"keys":  func(ctx context.Context, c *saltmaster.Client, id string) (any, error) { return c.Keys(ctx, id) },
		"pings": func(ctx context.Context, c *saltmaster.Client, id string) (any, error) { return c.Ping(ctx, id) },
		"jobs":  func(ctx context.Context, c *saltmaster.Client, id string) (any, error) { return c.Job(ctx, id, "1") },
	} {
		// The machines begin over spread, and are counted in their second minute.
		perMinute := func(machines int, spread time.Duration) (calls int64) {
			synctest.Test(t, func(t *testing.T) {
				route := &clockedRoute{}
				route.says.Store(saltmaster.Running, `[{"jid": "1"}]`)
				client := saltmaster.NewClient(route)
				end := time.Now().Add(2 * time.Minute)
				var fleet sync.WaitGroup
				for i := range machines {
					fleet.Go(func() {
						for time.Sleep(spread * time.Duration(i) / time.Duration(machines)); time.Now().Before(end); time.Sleep(2 * time.Second) {
							_, err := poll(t.Context(), client, fmt.Sprint("m", i))
							must(t, err)
						}
					})
				}
				time.Sleep(time.Minute)
				route.calls.Store(0)
				fleet.Wait()
				calls = route.calls.Load()
			})
			return calls
		}
		few := perMinute(10, 0)
		many := perMinute(500, 20*time.Second)
		t.Logf("%s: %d calls a minute for 10 machines in step, %d for 500 out of step", name, few, many)
		if many == 0 || many > 5*few {
			t.Errorf("%s: %d calls for 500 machines, and %d for 10", name, many, few)
		}
	}
}

func TestAMachineThatMakesProgressIsNotHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := saltmaster.NewClient(&clockedRoute{})
		for i := range 500 {
			_, err := client.Keys(t.Context(), fmt.Sprint("idle", i%100))
			must(t, err)
		}
		began := time.Now()
		_, err := client.Keys(t.Context(), "new")
		if took := time.Since(began); err != nil || took > latency {
			t.Errorf("took %v: %v", took, err)
		}
	})
}

func TestCheckIsRememberedBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route := &clockedRoute{}
		client := saltmaster.NewClient(route)
		for _, pause := range []time.Duration{0, time.Second, time.Minute} {
			time.Sleep(pause)
			must(t, client.Check(t.Context()))
		}
		if route.calls.Load() != 2 {
			t.Errorf("%d calls, want 2", route.calls.Load())
		}
	})
}

func TestAJobIsLostOnlyWhenTheMinionKeepsDenyingIt(t *testing.T) {
	for name, c := range map[string]struct {
		running, found string
		lost           bool
	}{
		"running":   {running: `[{"jid": "2"}, {"jid": "1"}]`},
		"silent":    {running: `false`, found: `false`},
		"queued":    {running: `[]`, found: `{"jid": "1", "queued": true}`},
		"restarted": {running: `[{"jid": "2"}]`, found: `{}`, lost: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			route := &clockedRoute{}
			route.says.Store(saltmaster.Running, c.running)
			route.says.Store("saltutil.find_job", c.found)
			client := saltmaster.NewClient(route)
			began := time.Now()
			var job saltmaster.Job
			for ; !job.Done && time.Since(began) < time.Hour; time.Sleep(2 * time.Second) {
				var err error
				job, err = client.Job(t.Context(), "m", "1")
				must(t, err)
			}
			took := time.Since(began)
			if job.Done != c.lost || c.lost && (took < 2*time.Minute || took > 3*time.Minute || !strings.Contains(job.Problem, "restarted")) {
				t.Errorf("%s: got %+v after %v", name, job, took)
			}
			if name == "running" && route.lookUps.Load() > 0 {
				t.Errorf("%d look-ups of a job that is running", route.lookUps.Load())
			}
		})
	}
}

func TestProblem(t *testing.T) {
	failed := func(id string, order int, comment string) string {
		return fmt.Sprintf(`"file_|-%[1]s_|-/etc/x_|-managed": {"__id__": %[1]s, "__run_num__": %d, "result": false, "comment": %s, "changes": {"diff": "hunter2"}}`, id, order, comment)
	}
	for _, c := range []struct{ function, returned, want string }{
		{"state.apply", `{"retcode": 0, "return": {"a_|-b_|-c_|-d": {"result": true}, "a_|-e_|-c_|-d": {"result": null}}}`, ""},
		{"saltutil.sync_grains", `{"retcode": 0, "return": ["grains.role"]}`, ""},
		{"state.apply", `{"retcode": 0, "return": {` + failed("1", 1, `["late", "more"]`) + "," + failed("2", 0, `"\u001b[1mearly\nhunter2"`) + `}}`,
			"2 (file.managed): [1mearly\n1 (file.managed): late"},
		{"state.apply", `{"retcode": 1, "return": ["Rendering SLS 'base:x' failed: line 1\n\n---\npassword: hunter2"]}`, "Rendering SLS 'base:x' failed: line 1"},
		{"state.highstate", `{"retcode": 0, "return": ["a", "b", "c", "d", "e", "f", "g"]}`, "a\nb\nc\nd\ne\nand 2 more"},
		{"my.function", `{"retcode": 1, "return": "It raised: Traceback (most recent call last):\n  x\nKeyError: 'y'\n"}`, "KeyError: 'y'"},
		{"my.function", `{"retcode": 3, "return": {"password": "hunter2"}}`, "my.function failed with the return code 3"},
	} {
		var returned saltmaster.Return
		must(t, json.Unmarshal([]byte(c.returned), &returned))
		if got := returned.Problem(c.function); got != c.want {
			t.Errorf("%s: got %q, want %q", c.returned, got, c.want)
		}
	}
}
