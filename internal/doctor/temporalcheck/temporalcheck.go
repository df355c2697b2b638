// Package temporalcheck has those of doctor's checks that need a Temporal client: of the server,
// its search attributes and the workers. Start with ThroughWorkers, which also has a remote worker
// run the checks of package doctor. AsWorker and Embedded check only Temporal.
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
	// TimeLimit is the time for the checks. The rest of doctor's 15 s is for starting and exiting.
	TimeLimit = 13 * time.Second
	// replyMargin is the time that is reserved for a worker's answer to arrive.
	replyMargin = time.Second
)

// The names of the checks that are made through Temporal.
const (
	temporalCheck   = "temporal"
	attributesCheck = "search attributes"
	siteCheck       = "site"
)

// checker holds the state of one check of an external Temporal and its workers.
type checker struct {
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
	c := &checker{began: time.Now(), wait: wait, interceptors: interceptors}
	ctx, cancel := context.WithTimeout(ctx, wait+TimeLimit)
	defer cancel()
	connection := c.connect(ctx)
	if !connection.OK {
		skipped := machine.SkippedBecauseOf(temporalCheck)
		return []machine.Check{connection, skipped.Named(attributesCheck), skipped.Named(workerCheck(workflows.TaskQueue)), withoutWorker(temporalCheck)}
	}
	defer c.temporal.Close()

	attributes := make(chan machine.Check, 1)
	go func() { attributes <- checkAttributes(ctx, c.temporal, c.namespace) }()
	queues := c.checkQueues(ctx)
	checks := []machine.Check{connection, c.reconcileAttributes(ctx, <-attributes, queues[0])}
	for _, s := range queues {
		checks = append(checks, s.worker)
	}
	for _, s := range queues {
		checks = append(checks, s.site...)
	}
	return checks
}

// AsWorker checks the external Temporal from a host that is, or is about to be, a worker. It
// therefore passes without a worker, and without the search attributes that a worker creates.
func AsWorker(ctx context.Context, wait time.Duration, interceptors ...interceptor.ClientInterceptor) []machine.Check {
	c := &checker{began: time.Now(), wait: wait, interceptors: interceptors}
	ctx, cancel := context.WithTimeout(ctx, wait+TimeLimit)
	defer cancel()
	connection := c.connect(ctx)
	attributes := machine.SkippedBecauseOf(temporalCheck)
	if connection.OK {
		defer c.temporal.Close()
		attributes = checkAttributes(ctx, c.temporal, c.namespace)
		if attributes.Fault == machine.ConfigurationFault {
			attributes = machine.Check{OK: true, Warning: true, Detail: attributes.Detail}
		}
	}
	return []machine.Check{connection, attributes.Named(attributesCheck), machine.Unchecked("this process stands in for one").Named("worker")}
}

// stillWaiting reports whether the time given by --wait is still running.
func (c *checker) stillWaiting() bool { return time.Since(c.began) < c.wait }

// deadline returns the deadline of a check that begins now. Time spent within --wait does not
// count.
func (c *checker) deadline() time.Time {
	return c.began.Add(min(time.Since(c.began), c.wait) + TimeLimit)
}

// checkQueues checks the shared queue and each provider's own queue, and returns the shared
// one first. It learns the names of the others from a worker of the shared queue.
func (c *checker) checkQueues(ctx context.Context) []*queueCheck {
	var visits sync.WaitGroup
	shared := c.startProbes(ctx, workflows.TaskQueue)
	visits.Go(func() { c.checkQueue(ctx, shared) })
	workerInfo, _ := shared.workerInfo()
	queues := []*queueCheck{shared}
	for _, queue := range workerInfo.Queues {
		s := c.startProbes(ctx, queue)
		visits.Go(func() { c.checkQueue(ctx, s) })
		queues = append(queues, s)
	}
	visits.Wait()
	return queues
}

// reconcileAttributes decides whether missing search attributes or the worker is the root
// cause. A worker adds the attributes as it starts, and takes no work if it cannot.
func (c *checker) reconcileAttributes(ctx context.Context, attributes machine.Check, shared *queueCheck) machine.Check {
	_, unanswered := shared.workerInfo()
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
			if again := checkAttributes(ctx, c.temporal, c.namespace); again.OK {
				return again
			}
			if time.Until(c.deadline()) < 2*replyMargin || !sleep.For(ctx, time.Second) {
				break
			}
		}
	}
	return attributes
}

func workerCheck(queue string) string { return "worker on " + queue }

// withoutWorker returns the site's check as skipped, because the check named cause failed.
func withoutWorker(cause string) machine.Check {
	check := machine.SkippedBecauseOf(cause).Named(siteCheck)
	check.Detail += "\nSecrets, providers, masters and installers are checked on a worker; --here checks them from this host."
	return check
}

// fromQueue adds the task queue to the names of checks that were made on a provider's own
// queue.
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

// blockingFailure returns the name of a failed check that keeps a worker from taking work, or
// "".
func blockingFailure(checks []machine.Check) string {
	i := slices.IndexFunc(checks, func(check machine.Check) bool { return check.StopsWorker })
	if i < 0 {
		return ""
	}
	return checks[i].Name
}
