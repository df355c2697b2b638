// Package supervisor is the main loop of the worker program. It takes work only while the process
// has all that work needs, and says what is missing in its log and at /readyz. Start with Run.
package supervisor

import (
	"context"
	"slices"
	"time"

	"example.com/muster/internal/control"
	"example.com/muster/workers"
	"example.com/muster/workers/observe"
	"example.com/muster/workflows"
)

// How often a worker checks itself while it is ready, and while it is not.
const (
	readyInterval   = 5 * time.Second
	unreadyInterval = time.Second
)

// Options are the settings of a worker process.
type Options struct {
	workers.Options
	// Listen is the address for /healthz and /readyz, or "" for none.
	Listen string
	// DrainTimeout is how long a running activity may go on once the worker stops.
	DrainTimeout time.Duration
}

// Run takes work from the external Temporal until ctx ends, and then drains.
// It returns an error only if it cannot listen for metrics or health checks.
func Run(ctx context.Context, options Options, daemon *observe.Daemon) error {
	if err := daemon.ServeMetrics(); err != nil {
		return err
	}
	daemon.Metrics.WorkerBegan()
	health := newHealth(daemon.Log)
	if options.Listen != "" {
		stop, err := health.serve(ctx, options.Listen)
		if err != nil {
			return err
		}
		defer stop()
	}
	factory := workers.NewFactory(nil, options.Options)
	defer factory.Close()
	temporal := &connection{factory: factory, queues: options.Queues, log: daemon.Log, interceptors: daemon.Interceptors}
	defer temporal.close()
	s := &supervisor{factory: factory, temporal: temporal, site: factory.SiteClaim(), health: health, drainTimeout: options.DrainTimeout}
	s.run(ctx)
	return nil
}

// supervisor starts and stops the Temporal workers as problems come and go.
type supervisor struct {
	factory      *workers.Factory
	temporal     *connection
	site         *workers.SiteClaim
	health       *health
	drainTimeout time.Duration
	upgrader     upgrader

	// group is the running Temporal workers, or nil while no work is taken.
	group *workers.Group
	// stopSweep stops the lease sweep, which runs as long as group does.
	stopSweep func()
}

// run returns once ctx has ended and the work is drained.
func (s *supervisor) run(ctx context.Context) {
	for ctx.Err() == nil {
		interval := unreadyInterval
		if s.reconcile(ctx) {
			interval = readyInterval
		}
		var fatal <-chan error
		if s.group != nil {
			fatal = s.group.Fatal()
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		case err := <-fatal:
			s.health.report("Temporal has turned it away: " + err.Error())
			s.stopWork()
		}
	}
	s.health.report("it is draining")
	s.stopWork()
}

// reconcile checks for problems, starts or stops the workers, and reports whether the process
// is ready. A temporary problem does not stop them: their activities wait it out and say what
// they wait for, which they could not do with no worker.
func (s *supervisor) reconcile(ctx context.Context) bool {
	answer := make(chan error, 1)
	go func() { answer <- s.temporal.check(ctx) }()
	problems := s.factory.Check(ctx)
	if err := <-answer; err != nil {
		problems = append(problems, workers.Problem{Text: err.Error(), Temporary: true})
	}
	if len(problems) == 0 {
		problems = s.site.Renew(ctx)
	}
	var olderWorker string
	if len(problems) == 0 {
		olderWorker, problems = s.upgrader.migrate(ctx, s.temporal)
	}
	if ctx.Err() != nil {
		return false
	}
	if olderWorker != "" {
		s.health.standBy(olderWorker)
		s.stopWork()
		return true
	}
	if len(problems) == 0 && s.group == nil {
		var err error
		if s.group, err = s.factory.StartGroup(s.drainTimeout); err != nil {
			problems = append(problems, workers.Problem{Text: err.Error()})
		} else {
			s.stopSweep = control.StartLeaseSweep(s.temporal.client, workflows.TaskQueue)
		}
	}
	var reasons []string
	for _, problem := range problems {
		reasons = append(reasons, problem.Text)
	}
	s.health.report(reasons...)
	if slices.ContainsFunc(problems, func(problem workers.Problem) bool { return !problem.Temporary }) {
		s.stopWork()
	}
	return len(problems) == 0
}

func (s *supervisor) stopWork() {
	if s.group != nil {
		s.stopSweep()
		s.group.Drain()
		s.group = nil
	}
}
