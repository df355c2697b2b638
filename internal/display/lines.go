package display

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// quietPeriod keeps a wait that counts percentages from flooding a log.
	quietPeriod = 5 * time.Second
	// summaryInterval is how often the log of a large fleet says how far it is.
	summaryInterval = 30 * time.Second
)

// lines writes a line for each thing that happens.
type lines struct {
	out io.Writer
	now func() time.Time

	mu       sync.Mutex
	fleet    *fleet
	warnings warnings
}

// written is how much of one run has been written.
type written struct {
	phases   int
	warnings []string
	doing    string
	doingAt  time.Time
}

func newLines(out io.Writer, names []string, now func() time.Time) *lines {
	return &lines{out: out, now: now, fleet: newFleet(names, now())}
}

func (l *lines) Update(u Update) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	r, ended := l.fleet.record(u, now)
	t := &r.written
	for ; t.phases < len(r.phases); t.phases++ {
		l.writeLine(r.phases[t.phases].At, r.name+": "+string(r.phases[t.phases].Phase))
		t.doing = ""
		t.doingAt = time.Time{}
	}
	for _, warning := range l.warnings.unwritten(r, u, l.fleet.large()) {
		l.writeLine(now, r.name+": warning: "+warning)
	}
	if r.doing != "" && r.doing != t.doing && now.Sub(t.doingAt) >= quietPeriod {
		t.doing = r.doing
		t.doingAt = now
		l.writeLine(now, r.name+": "+string(r.phase())+": "+r.doing)
	}
	if ended {
		l.writeLine(now, r.name+": "+r.ending())
	}
}

func (l *lines) tick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fleet.large() {
		now := l.now()
		l.writeLine(now, l.fleet.summary(now))
	}
}

func (l *lines) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.warnings.repeats() {
		l.writeLine(l.now(), line)
	}
}

func (l *lines) writeLine(at time.Time, text string) {
	fmt.Fprintf(l.out, "%s %s\n", at.Local().Format(time.TimeOnly), OneLine(text))
}
