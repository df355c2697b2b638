package temporalcheck

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"

	"example.com/muster/internal/sleep"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

const (
	// TimeLimit leaves of doctor's 15 s what a process needs to start and end.
	TimeLimit = 13 * time.Second
	// replyTime is kept back for a worker's findings to arrive.
	replyTime = time.Second
)

// The names of the checks that are made through Temporal.
const (
	temporalCheck   = "temporal"
	attributesCheck = "search attributes"
	siteCheck       = "site"
)

// checkup is one check of an external Temporal and its workers.
type checkup struct {
	temporal     client.Client
	namespace    string
	began        time.Time
	interceptors []interceptor.ClientInterceptor
	// wait is how long Temporal and the workers get to appear, beyond TimeLimit.
	wait time.Duration
}

// ThroughWorkers checks the external Temporal, and has a worker of each task
// queue check the rest. It returns within TimeLimit and wait, which is how long
// Temporal and the workers get to appear.
func ThroughWorkers(ctx context.Context, wait time.Duration, interceptors ...interceptor.ClientInterceptor) []machine.Check {
	r := &checkup{began: time.Now(), wait: wait, interceptors: interceptors}
	ctx, cancel := context.WithTimeout(ctx, wait+TimeLimit)
	defer cancel()
	reached := r.reach(ctx)
	if !reached.OK {
		symptom := machine.SkippedBecauseOf(temporalCheck)
		return []machine.Check{reached, symptom.Named(attributesCheck), symptom.Named(workerCheck(workflows.TaskQueue)), withoutWorker(temporalCheck)}
	}
	defer r.temporal.Close()

	attributes := make(chan machine.Check, 1)
	go func() { attributes <- checkAttributes(ctx, r.temporal, r.namespace) }()
	stations := r.visitAll(ctx)
	checks := []machine.Check{reached, r.weighAttributes(ctx, <-attributes, stations[0])}
	for _, s := range stations {
		checks = append(checks, s.worker)
	}
	for _, s := range stations {
		checks = append(checks, s.site...)
	}
	return checks
}

// AsWorker checks the external Temporal for a host that is, or is about to
// be, a worker. So neither a worker nor what one sets up need be there yet.
func AsWorker(ctx context.Context, wait time.Duration, interceptors ...interceptor.ClientInterceptor) []machine.Check {
	r := &checkup{began: time.Now(), wait: wait, interceptors: interceptors}
	ctx, cancel := context.WithTimeout(ctx, wait+TimeLimit)
	defer cancel()
	reached := r.reach(ctx)
	attributes := machine.SkippedBecauseOf(temporalCheck)
	if reached.OK {
		defer r.temporal.Close()
		attributes = checkAttributes(ctx, r.temporal, r.namespace)
		if attributes.Fault == machine.ConfigurationFault {
			attributes = machine.Check{OK: true, Warning: true, Detail: attributes.Detail}
		}
	}
	return []machine.Check{reached, attributes.Named(attributesCheck), machine.Unchecked("this process stands in for one").Named("worker")}
}

// patient reports whether what is absent may yet appear.
func (r *checkup) patient() bool { return time.Since(r.began) < r.wait }

// deadline is that of a check which begins now. Time spent waiting is not counted.
func (r *checkup) deadline() time.Time {
	return r.began.Add(min(time.Since(r.began), r.wait) + TimeLimit)
}

// visitAll has the shared queue first. It is one of its workers that knows the others.
func (r *checkup) visitAll(ctx context.Context) []*station {
	var visits sync.WaitGroup
	shared := r.call(ctx, workflows.TaskQueue)
	visits.Go(func() { r.visit(ctx, shared) })
	roster, _ := shared.roster()
	stations := []*station{shared}
	for _, queue := range roster.Queues {
		s := r.call(ctx, queue)
		visits.Go(func() { r.visit(ctx, s) })
		stations = append(stations, s)
	}
	visits.Wait()
	return stations
}

// weighAttributes allows for the worker, which adds the attributes as it starts
// and takes no work if it cannot.
func (r *checkup) weighAttributes(ctx context.Context, attributes machine.Check, shared *station) machine.Check {
	_, unanswered := shared.roster()
	switch worker := shared.worker; {
	case attributes.Fault != machine.ConfigurationFault:
	case worker.Cause != "":
		return machine.SkippedBecauseOf(worker.Cause).Named(attributesCheck)
	case !worker.OK && unanswered != nil:
		return machine.SkippedBecauseOf(worker.Name).Named(attributesCheck)
	case !worker.OK:
		shared.worker = machine.SkippedBecauseOf(attributesCheck).Named(worker.Name)
	default:
		// The worker may have added them since they were read, and a new attribute
		// takes some seconds to reach every part of Temporal.
		for {
			if again := checkAttributes(ctx, r.temporal, r.namespace); again.OK {
				return again
			}
			if time.Until(r.deadline()) < 2*replyTime || !sleep.For(ctx, time.Second) {
				break
			}
		}
	}
	return attributes
}

func workerCheck(queue string) string { return "worker on " + queue }

func withoutWorker(cause string) machine.Check {
	check := machine.SkippedBecauseOf(cause).Named(siteCheck)
	check.Detail += "\nSecrets, providers, masters and installers are checked on a worker; --here checks them from this host."
	return check
}

// fromQueue tells a remote site's checks from the shared queue's.
func fromQueue(checks []machine.Check, queue string) []machine.Check {
	if queue == workflows.TaskQueue {
		return checks
	}
	for i, check := range checks {
		if check.Cause != "" {
			checks[i] = machine.SkippedBecauseOf(fmt.Sprintf("%s, from %s", check.Cause, queue))
		}
		checks[i].Name = fmt.Sprintf("%s, from %s", check.Name, queue)
	}
	return checks
}

// unready names a failure among checks that keeps a worker from taking work.
func unready(checks []machine.Check) string {
	i := slices.IndexFunc(checks, func(check machine.Check) bool { return check.StopsWorker })
	if i < 0 {
		return ""
	}
	return checks[i].Name
}
