// Package upgrade moves open runs of an older workflow format to this one. It terminates
// each and starts it again from its input, so that workflows need no code for old
// histories. Start with Migration.Run; kinds.go says what happens to each workflow type.
//
// The runs to be moved are first written to a journal in Temporal. Every later step may
// be repeated, and any process that finds the journal open goes through it again. So a
// migration can be killed at any point, and several can run at once. It starts no
// worker, so a paused run stays paused.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"

	"example.com/muster/internal/sleep"
)

const (
	// callTimeout bounds one call to Temporal.
	callTimeout = 30 * time.Second
	// Temporal's list lags, and an older client may still start runs, so a process
	// checks again at intervals between these two.
	minCheckInterval = 2 * time.Second
	maxCheckInterval = time.Minute
)

// ErrNewerFormat means that a later release has begun runs which are still open.
var ErrNewerFormat = errors.New("a newer Muster has open runs")

// Migration moves the runs of one Scope. It is for one goroutine at a time.
type Migration struct {
	Temporal  client.Client
	Namespace string
	Scope     Scope
	// Before, if set, is a time after which no run of an older format can have begun.
	// Later runs are not listed, which keeps the check cheap when many are open.
	Before time.Time
	// OnRestarted, if set, is given the IDs of the restarted workflows. It is called
	// before the journal closes, so it is called again if the process is killed during
	// it.
	OnRestarted func(ctx context.Context, restarted []string)

	interval time.Duration
	due      time.Time
}

// Scope is the set of runs that one kind of process works on, and therefore migrates.
type Scope struct {
	// Name distinguishes the scope's journal from that of another scope.
	Name string
	// Kinds has each workflow type, including those that only an older format has.
	Kinds map[string]Kind
	// HasQueue reports whether a task queue is ours. Other programs' workflows in the
	// namespace are left alone.
	HasQueue func(taskQueue string) bool
}

// Kind says what becomes of the runs of one workflow type.
type Kind struct {
	// Restart plans how a run starts again, and must change nothing. If it is nil, the
	// run is only terminated.
	Restart func(context.Context, OldRun) (Restart, error)
	// Order sorts the restarts, lowest first.
	Order int
	// HasOlderInput, if set, recognizes by its input an older run that no worker has
	// begun. Without it, such a run is left to begin as it is.
	HasOlderInput func(*commonpb.Payload) bool
}

// Report is what a migration has done.
type Report struct {
	// Restarted has the workflow IDs of the runs that were started again.
	Restarted []string
	// Warnings has a line for each run that was ended and could not be started again.
	Warnings []string
}

// Run returns once it finds no open run of an older format. With one of a newer
// format it changes nothing, and returns ErrNewerFormat.
func (m *Migration) Run(ctx context.Context) (Report, error) {
	var report Report
	for {
		j, err := m.openJournal(ctx)
		if err == nil && j == nil {
			return report, nil
		}
		if err == nil {
			err = m.applyJournal(ctx, j, &report)
		}
		if errors.Is(err, ErrNewerFormat) {
			return report, err
		}
		if err != nil {
			return report, fmt.Errorf("restarting the runs that an older Muster began: %w", err)
		}
	}
}

// RunIfDue is Run for a process that calls it every few seconds. While it finds nothing,
// it skips more and more of those calls.
func (m *Migration) RunIfDue(ctx context.Context) (Report, error) {
	if time.Now().Before(m.due) {
		return Report{}, nil
	}
	report, err := m.Run(ctx)
	if err != nil || len(report.Restarted) > 0 {
		m.ResetInterval()
	}
	if err == nil {
		m.interval = min(max(2*m.interval, minCheckInterval), maxCheckInterval)
		m.due = time.Now().Add(m.interval)
	}
	return report, err
}

// ResetInterval makes the next RunIfDue check at once.
func (m *Migration) ResetInterval() {
	m.interval = 0
	m.due = time.Time{}
}

// Watch calls RunIfDue until ctx ends, and passes the result of each call to tell.
func (m *Migration) Watch(ctx context.Context, tell func(Report, error)) {
	for sleep.For(ctx, minCheckInterval) {
		report, err := m.RunIfDue(ctx)
		if ctx.Err() == nil {
			tell(report, err)
		}
	}
}
