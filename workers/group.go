package workers

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/worker"

	"example.com/muster/activities"
	"example.com/muster/internal/step"
)

// handOverTime is how long an activity that outlasts the drain has to report that to
// Temporal.
const handOverTime = 3 * time.Second

// Group is the running Temporal workers of a worker process, one for each task queue.
type Group struct {
	workers      []worker.Worker
	drainTimeout time.Duration
	draining     chan struct{}
	interrupt    context.CancelCauseFunc
	// fatal receives the error after which a worker has stopped polling for good.
	fatal chan error
}

// StartGroup starts a worker on each of the factory's queues.
func (f *Factory) StartGroup(drainTimeout time.Duration) (*Group, error) {
	queues := f.files.options.queues()
	s := &Group{drainTimeout: drainTimeout, draining: make(chan struct{}), fatal: make(chan error, 1)}
	var ctx context.Context
	ctx, s.interrupt = context.WithCancelCause(activities.WithDrain(context.Background(), s.draining))
	for _, queue := range queues {
		w := f.worker(queue, allWorkflows(), worker.Options{
			BackgroundActivityContext: ctx, WorkerStopTimeout: drainTimeout + handOverTime, OnFatalError: s.reportFatal,
		})
		if err := w.Start(); err != nil {
			s.Drain()
			return nil, fmt.Errorf("starting a worker for the task queue %s: %w", queue, err)
		}
		s.workers = append(s.workers, w)
	}
	return s, nil
}

func (s *Group) reportFatal(err error) {
	select {
	case s.fatal <- err:
	default:
	}
}

// Fatal delivers the error if a worker stops by itself. Drain must still be called.
func (s *Group) Fatal() <-chan error { return s.fatal }

// Drain takes no more work, and returns once each step has ended or is handed over.
// Call it once.
func (s *Group) Drain() {
	defer s.interrupt(step.ErrDrained)
	defer time.AfterFunc(s.drainTimeout, func() { s.interrupt(step.ErrDrained) }).Stop()
	var stopping sync.WaitGroup
	for _, w := range s.workers {
		stopping.Go(w.Stop)
	}
	close(s.draining)
	stopping.Wait()
}
