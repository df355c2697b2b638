//go:build chaos

package chaos

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/muster/internal/lab"
)

// stepTimeout bounds one step. It is generous, because these tests do not measure speed.
const stepTimeout = 10 * time.Minute

// operator acts on a site, one step at a time, and checks each step against the model.
// Its actions do nothing once a problem has been found.
type operator struct {
	*site
	model
	// names has few entries, so that steps often affect the same machine. Only the first is
	// ever a minion.
	names []string
	// host is `starter ui` or `starter serve`, which keeps Temporal running so that each
	// command need not start it. It is nil while neither runs.
	host    *process
	serving bool
	// backup has the runs in the latest copy of the state folder, and is nil without one.
	backup pausedRuns
	// serial numbers the profiles and VMs that the operator makes.
	serial int

	steps []string
	found problems
	// tally counts the steps' outcomes.
	tally *tally
}

// The profiles that every operator begins with.
const (
	proxmoxMinion = "minion-a"
	vcenterMinion = "minion-b"
	proxmoxBare   = "bare-a"
	vcenterBare   = "bare-b"
)

func newOperator(t *testing.T, counts *tally) *operator {
	t.Helper()
	o := &operator{site: newSiteWith(t, lab.Delays{}), tally: counts, model: model{
		profiles: map[string]profile{
			proxmoxMinion: {provider: onProxmox, minion: true},
			vcenterMinion: {provider: onVCenter, minion: true},
			proxmoxBare:   {provider: onProxmox},
			vcenterBare:   {provider: onVCenter},
		},
		maps: map[string]mapFile{}, keys: map[string]key{}, paused: pausedRuns{},
	}}
	for i := range 4 {
		o.names = append(o.names, fmt.Sprint(namePrefix, i))
	}
	o.write("cloud.conf.d/hard.conf", "enable_hard_maps: True\n")
	// A restored run may wait for something that can no longer happen, and must give up
	// within a step.
	o.limitPhases("2m")
	o.saveFiles()
	return o
}

// begin logs a step, and reports whether to take it.
func (o *operator) begin(format string, args ...any) bool {
	if len(o.found) > 0 {
		return false
	}
	o.steps = append(o.steps, fmt.Sprintf(format, args...))
	return true
}

// remark adds to the log of the current step.
func (o *operator) remark(format string, args ...any) {
	o.steps[len(o.steps)-1] += "\n       " + fmt.Sprintf(format, args...)
}

// account lists the steps, and the problems found after the last.
func (o *operator) account() string {
	var text strings.Builder
	for i, step := range o.steps {
		fmt.Fprintf(&text, "%3d. %s\n", i+1, step)
	}
	return text.String() + strings.Join(o.found, "\n")
}

// interruption is something that happens at one of a step's changing calls. The zero
// value is none.
type interruption struct {
	// nth counts from 1, among the calls whose name has the text in call.
	nth  int
	call string
	// afterwards lets the call take effect first.
	afterwards bool
	// instead happens in place of a kill, and the command goes on.
	instead func()
}

func killBefore(call string) interruption { return interruption{nth: 1, call: call} }
func killAfter(call string) interruption {
	return interruption{nth: 1, call: call, afterwards: true}
}

// trap triggers an interruption. After a kill it drops every call, as a host that is down
// would.
type trap struct {
	interruption
	kill func()

	mu       sync.Mutex
	seen     int
	sprungAt string
	inFlight sync.WaitGroup
}

func (tr *trap) decide(c call) callAction {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.sprungAt != "" {
		return callAction{lost: true}
	}
	if !c.changes {
		return callAction{}
	}
	if strings.Contains(c.name, tr.call) {
		tr.seen++
	}
	tr.inFlight.Add(1)
	f := callAction{done: tr.inFlight.Done}
	switch {
	case tr.nth == 0 || tr.seen != tr.nth:
	case tr.instead != nil:
		tr.instead()
		tr.nth = 0
	case tr.afterwards:
		tr.sprungAt = fmt.Sprintf("after %s for %s", c.name, c.machine)
		f.unanswered = tr.kill
	default:
		tr.sprungAt = fmt.Sprintf("before %s for %s", c.name, c.machine)
		f.lost = true
		tr.kill()
	}
	return f
}

// killedAt says where the kill came, or returns "".
func (tr *trap) killedAt() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.sprungAt
}

// awaitInFlight waits until the calls that killed processes had sent have taken effect.
func (o *operator) awaitInFlight(tr *trap) {
	// Calls that are still in a socket's buffer reach the trap meanwhile, and are lost.
	time.Sleep(300 * time.Millisecond)
	tr.inFlight.Wait()
	o.intercept(leaveAlone)
	o.awaitTasks()
}

// execute runs starter to its end, or until it is killed together with any `serve`.
func (o *operator) execute(cut interruption, args ...string) (p *process, killed bool) {
	o.tally.add("commands")
	o.requireHost()
	started := make(chan struct{})
	var serve *process
	if o.serving {
		serve = o.host
	}
	tr := &trap{interruption: cut, kill: func() {
		<-started
		p.kill()
		if serve != nil {
			serve.kill()
		}
	}}
	if cut.nth > 0 {
		o.intercept(tr.decide)
	}
	p = o.start(args...)
	close(started)
	if !within(stepTimeout, p.hasEnded) {
		o.found.addf("the command has not ended after %v", stepTimeout)
		p.kill()
	}
	where := tr.killedAt()
	if where == "" && cut.nth > 0 {
		o.intercept(leaveAlone)
	}
	if where != "" {
		o.tally.add("commands killed")
		o.remark("killed %s", where)
		o.awaitInFlight(tr)
		if serve != nil {
			o.stopHost()
		}
	}
	return p, where != ""
}

// report is what a command prints.
type report struct {
	Machines []struct {
		Name, Status, ID string
		Failure          *struct{ Code string }
		Lease            *struct{}
	}
}

func (o *operator) reportOf(p *process) report {
	var r report
	if text := p.results(); text != "" && json.Unmarshal([]byte(text), &r) != nil {
		o.found.addf("the command printed no JSON: %s", text)
	}
	return r
}

// command runs starter, and checks what it did and reported.
func (o *operator) command(f forecast, cut interruption, args ...string) {
	p, killed := o.execute(cut, args...)
	if !killed {
		o.audit(f, o.statusesOf(p, f))
		return
	}
	for name, want := range f.outcomes {
		if want.run != nil {
			o.paused[name] = append(o.paused[name], want.run)
		}
	}
	o.audit(f.cutShort(), nil)
}

// statusesOf returns the status reported for each name, and requires a matching exit
// status.
func (o *operator) statusesOf(p *process, f forecast) map[string]string {
	statuses := map[string]string{}
	want := 0
	for _, m := range o.reportOf(p).Machines {
		statuses[m.Name] = m.Status
		if m.Failure != nil {
			statuses[m.Name] = failedAs(m.Failure.Code)
			want = 1
		}
		o.tally.add(fault("said " + statuses[m.Name]))
	}
	o.remark("exit status %d, %v", p.status(), statuses)
	if f.refused {
		o.tally.add("commands refused")
		want = 2
	}
	uncertain := slices.ContainsFunc(o.names, func(name string) bool { return f.outcomes[name].uncertain })
	if p.status() != want && !uncertain {
		o.found.addf("the exit status is %d, want %d", p.status(), want)
	}
	return statuses
}
