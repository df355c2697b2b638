package temporalcheck

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"example.com/muster/activities"
	"example.com/muster/internal/control"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// queueCheck is a task queue and the results of checking it.
type queueCheck struct {
	queue string
	// workerInfo waits for the answer of the queue's doctor worker, and fails if there is none.
	workerInfo func() (machine.WorkerInfo, error)
	// work is a workflow on the queue itself. Temporal lists a dead worker for minutes,
	// so only an answer shows that one polls.
	work *probe

	worker machine.Check
	site   []machine.Check
}

// probe is a workflow that changes nothing, and is started to see whether a worker answers.
type probe struct {
	queue   string
	asked   time.Time
	started atomic.Bool
	// err may be read once answered is closed.
	answered chan struct{}
	err      error
}

var errNoAnswer = errors.New("no worker answered")

// startProbe starts a probe in the background. It decodes the workflow's result into result.
func (c *checker) startProbe(ctx context.Context, queue, workflow string, result any, input ...any) *probe {
	q := &probe{queue: queue, asked: time.Now(), answered: make(chan struct{})}
	end, _ := ctx.Deadline()
	go func() {
		defer close(q.answered)
		run, err := c.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: workflow + "/" + uuid.NewString(), TaskQueue: queue,
			WorkflowExecutionTimeout: max(time.Until(end), 0) + replyMargin, WorkflowTaskTimeout: 2 * workflows.MaxCheckupTime,
		}, workflow, input...)
		if err != nil {
			q.err = serverError{c.whyNotStarted(ctx, err)}
			return
		}
		q.started.Store(true)
		q.err = run.Get(ctx, result)
		if _, refused := errors.AsType[serviceerror.ServiceError](q.err); refused && !isTimeout(q.err) && ctx.Err() == nil {
			q.err = serverError{q.err}
		}
	}()
	return q
}

// await waits for a probe's answer until the given time. It gives up sooner if --wait is over
// and Temporal knows of no worker on the queue.
func (c *checker) await(ctx context.Context, q *probe, until time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	for {
		select {
		case <-q.answered:
			return q.err
		case <-ctx.Done():
		case <-time.After(time.Second):
			if !q.started.Load() || c.stillWaiting() || time.Since(q.asked) < control.WorkerNotice || c.mayBePolled(ctx, q.queue) {
				continue
			}
		}
		select {
		case <-q.answered:
			return q.err
		default:
		}
		if !q.started.Load() {
			return serverError{errors.New("it did not start a workflow in time")}
		}
		return errNoAnswer
	}
}

func (c *checker) mayBePolled(ctx context.Context, queue string) bool {
	described, err := c.temporal.DescribeTaskQueue(ctx, queue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	return err != nil || len(described.GetPollers()) > 0
}

// answerDeadline returns the time at which a worker that has not answered counts as absent.
func (c *checker) answerDeadline() time.Time { return c.began.Add(max(c.wait, TimeLimit-replyMargin)) }

// startProbes starts one probe for a queue's doctor worker and one for its ordinary worker,
// and waits for neither.
func (c *checker) startProbes(ctx context.Context, queue string) *queueCheck {
	var workerInfo machine.WorkerInfo
	rollCall := c.startProbe(ctx, workflows.DoctorQueue(queue), workflows.RollCallName, &workerInfo)
	return &queueCheck{
		queue: queue,
		work:  c.startProbe(ctx, queue, workflows.ValidateName, nil, activities.ValidateInput{Purpose: machine.ToFind}),
		workerInfo: sync.OnceValues(func() (machine.WorkerInfo, error) {
			if err := c.await(ctx, rollCall, c.answerDeadline()); err != nil {
				return machine.WorkerInfo{}, err
			}
			return workerInfo, nil
		}),
	}
}

// checkQueue waits for the probes, has the worker check the site, and fills in s.worker and
// s.site.
func (c *checker) checkQueue(ctx context.Context, s *queueCheck) {
	workerInfo, unanswered := s.workerInfo()
	up := unanswered == nil
	if up {
		s.site = fromQueue(c.checkSite(ctx, s.queue), s.queue)
	}
	until := c.answerDeadline()
	cause := blockingFailure(s.site)
	if soon := time.Now().Add(replyMargin); cause != "" && soon.Before(until) {
		until = soon // it is not going to be ready
	}
	err := c.await(ctx, s.work, until)
	s.worker = workerVerdict(s.queue, workerInfo.Host, up, cause, err).Named(workerCheck(s.queue))
	switch {
	case up:
	case s.worker.OK && isServerError(unanswered):
		s.site = fromQueue([]machine.Check{serverFailure(unanswered).Named(siteCheck)}, s.queue)
	case s.worker.OK:
		s.site = fromQueue([]machine.Check{machine.NoWorkerFault.Failed(
			fmt.Sprintf("a worker takes work on %q, but none answers on %q", s.queue, workflows.DoctorQueue(s.queue)),
			"Run the same release of Muster on every worker, or run `starter doctor --here` on that one.").Named(siteCheck)}, s.queue)
	default:
		absent := withoutWorker(s.worker.Name)
		if s.queue != workflows.TaskQueue {
			absent.Name += " of " + s.queue
		}
		s.site = []machine.Check{absent}
	}
}

// checkSite has a worker of queue run the checks of package doctor.
func (c *checker) checkSite(ctx context.Context, queue string) []machine.Check {
	var checks []machine.Check
	until := c.deadline()
	limit := max(time.Until(until)-replyMargin, replyMargin)
	err := c.await(ctx, c.startProbe(ctx, workflows.DoctorQueue(queue), workflows.CheckupName, &checks, limit), until)
	if isServerError(err) {
		return []machine.Check{serverFailure(err).Named(siteCheck)}
	}
	if err != nil {
		return []machine.Check{machine.NoWorkerFault.Failed(fmt.Sprintf("the worker sent no findings: %v", err),
			"Read its log, or run `starter doctor --here` on it.").Named(siteCheck)}
	}
	return checks
}

// workerVerdict turns the result of the work probe, err, into a check. up says whether the
// doctor worker answered, and cause names a failed check that explains a silent worker.
func workerVerdict(queue, host string, up bool, cause string, err error) machine.Check {
	// A worker that objects to its configuration has answered too.
	if _, objected := workflows.ResultOf(err); err == nil || objected {
		if !up {
			return machine.Passed("a worker polls the task queue %q", queue)
		}
		return machine.Passed("a worker polls the task queue %q; the one on %s answered doctor", queue, host)
	}
	if _, denied := errors.AsType[*serviceerror.PermissionDenied](err); denied {
		return machine.PermissionFault.Failed(fmt.Sprintf("Temporal does not let this client start workflows: %v", err), "Give it the right to write in the namespace.")
	}
	switch {
	case cause != "":
		check := machine.SkippedBecauseOf(cause)
		check.Detail += fmt.Sprintf("\nThe worker on %s is up, and takes no work until that is put right.", host)
		return check
	case isServerError(err):
		return serverFailure(err)
	case up:
		return machine.NoWorkerFault.Failed(fmt.Sprintf("the worker on %s is up, but takes no work from the task queue %q", host, queue),
			"Its log and its /readyz say why. If it has only just started, use --wait.")
	}
	start := "worker"
	if queue != workflows.TaskQueue {
		start += " --task-queue " + queue
	}
	return machine.NoWorkerFault.Failed(fmt.Sprintf("no worker polls the task queue %q", queue),
		fmt.Sprintf("Start `%s` with the same Temporal address and namespace. If one is running, `starter doctor --here` on it checks its own way to Temporal.", start))
}
