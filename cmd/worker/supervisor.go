package main

import (
	"context"
	"slices"
	"time"

	"example.com/muster/internal/control"
	"example.com/muster/workers"
	"example.com/muster/workflows"
)

// How often a worker checks itself while it is ready, and while it is not.
const (
	readyInterval   = 5 * time.Second
	unreadyInterval = time.Second
)

// supervisor has the worker take work only while it has what that needs.
type supervisor struct {
	factory      *workers.Factory
	temporal     *link
	site         *workers.SiteClaim
	health       *health
	drainTimeout time.Duration
	upgrader     upgrader

	// shift is nil while no work is taken.
	shift *workers.Group
	// stopSweep is set while shift is.
	stopSweep func()
}

// run returns once ctx has ended and the work is drained.
func (s *supervisor) run(ctx context.Context) {
	for ctx.Err() == nil {
		interval := unreadyInterval
		if s.review(ctx) {
			interval = readyInterval
		}
		var broken <-chan error
		if s.shift != nil {
			broken = s.shift.Fatal()
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		case err := <-broken:
			s.health.report("Temporal has turned it away: " + err.Error())
			s.endShift()
		}
	}
	s.health.report("it is draining")
	s.endShift()
}

// review starts or ends the shift, and reports whether the worker is ready.
//
// An outage does not end a shift: the steps wait it out, and their status says
// what for, which it could not with no worker.
func (s *supervisor) review(ctx context.Context) bool {
	answer := make(chan error, 1)
	go func() { answer <- s.temporal.check(ctx) }()
	lacks := s.factory.Check(ctx)
	if err := <-answer; err != nil {
		lacks = append(lacks, workers.Problem{Text: err.Error(), Temporary: true})
	}
	if len(lacks) == 0 {
		lacks = s.site.Renew(ctx)
	}
	var olderWorker string
	if len(lacks) == 0 {
		olderWorker, lacks = s.upgrader.review(ctx, s.temporal)
	}
	if ctx.Err() != nil {
		return false
	}
	if olderWorker != "" {
		s.health.standBy(olderWorker)
		s.endShift()
		return true
	}
	if len(lacks) == 0 && s.shift == nil {
		var err error
		if s.shift, err = s.factory.StartGroup(s.drainTimeout); err != nil {
			lacks = append(lacks, workers.Problem{Text: err.Error()})
		} else {
			s.stopSweep = control.StartLeaseSweep(s.temporal.client, workflows.TaskQueue)
		}
	}
	var reasons []string
	for _, lack := range lacks {
		reasons = append(reasons, lack.Text)
	}
	s.health.report(reasons...)
	if slices.ContainsFunc(lacks, func(lack workers.Problem) bool { return !lack.Temporary }) {
		s.endShift()
	}
	return len(lacks) == 0
}

func (s *supervisor) endShift() {
	if s.shift != nil {
		s.stopSweep()
		s.shift.Drain()
		s.shift = nil
	}
}
