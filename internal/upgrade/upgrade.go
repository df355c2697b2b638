// Package upgrade moves open runs of an older workflow format to this one. It ends
// each and starts it again from its input, so that workflows keep no old paths.
//
// The runs to be moved are first written to a journal in Temporal. Every later step
// may be repeated, and whoever finds the journal open goes through it again, so a
// migration can be killed anywhere, and any number can run at once. It starts no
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
	// looks again at intervals between these two.
	firstInterval   = 2 * time.Second
	slowestInterval = time.Minute
)

// ErrNewerFormat means that a later release has begun runs which are still open.
var ErrNewerFormat = errors.New("a newer Muster has open runs")

// Migration moves the runs of one Scope. It is for one goroutine at a time.
type Migration struct {
	Temporal  client.Client
	Namespace string
	Scope     Scope
	// Before, if set, is a time after which no run of an older format can have begun.
	// It keeps the look from growing with the number of open runs.
	Before time.Time
	// Settle, if set, gets the workflow IDs that were restarted while their journal is
	// still open. So it is called again if a kill cuts it short.
	Settle func(ctx context.Context, restarted []string)

	interval time.Duration
	due      time.Time
}

// Scope is the runs that one kind of process works on, and so moves.
type Scope struct {
	// Name tells its journal from that of another scope.
	Name string
	// Kinds has each workflow type, including those that only an older format has.
	Kinds map[string]Kind
	// HasQueue keeps another program's workflows in the namespace out of reach.
	HasQueue func(taskQueue string) bool
}

// Kind says what becomes of the runs of one workflow type.
type Kind struct {
	// Restart is nil where a run is only ended. It must change nothing.
	Restart func(context.Context, OldRun) (Restart, error)
	// Order places its restarts among the others, lowest first.
	Order int
	// HasOlderInput, if set, tells an older run that no worker has begun by its input.
	// Otherwise such a run is left to begin as it is.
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
			err = m.work(ctx, j, &report)
		}
		if errors.Is(err, ErrNewerFormat) {
			return report, err
		}
		if err != nil {
			return report, fmt.Errorf("restarting the runs that an older Muster began: %w", err)
		}
	}
}

// RunIfDue is Run for a process that calls it every few seconds. It looks ever more
// seldom while it finds nothing.
func (m *Migration) RunIfDue(ctx context.Context) (Report, error) {
	if time.Now().Before(m.due) {
		return Report{}, nil
	}
	report, err := m.Run(ctx)
	if err != nil || len(report.Restarted) > 0 {
		m.Hurry()
	}
	if err == nil {
		m.interval = min(max(2*m.interval, firstInterval), slowestInterval)
		m.due = time.Now().Add(m.interval)
	}
	return report, err
}

// Hurry makes the next RunIfDue look.
func (m *Migration) Hurry() {
	m.interval = 0
	m.due = time.Time{}
}

// Watch calls RunIfDue until ctx ends, and gives tell what came of each call.
func (m *Migration) Watch(ctx context.Context, tell func(Report, error)) {
	for sleep.For(ctx, firstInterval) {
		if report, err := m.RunIfDue(ctx); ctx.Err() == nil {
			tell(report, err)
		}
	}
}
