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

// station is a task queue, and what is found out about it.
type station struct {
	queue string
	// roster waits for an examiner, and fails if none answers.
	roster func() (machine.WorkerInfo, error)
	// work is a piece of ordinary work. Temporal goes on listing a dead worker for
	// minutes, so only an answer shows that one polls.
	work *question

	worker machine.Check
	site   []machine.Check
}

// question is a workflow that changes nothing, and that no worker may ever take.
type question struct {
	queue   string
	asked   time.Time
	started atomic.Bool
	// err may be read once answered is closed.
	answered chan struct{}
	err      error
}

var errNoAnswer = errors.New("no worker answered")

func (r *checkup) put(ctx context.Context, queue, workflow string, result any, input ...any) *question {
	q := &question{queue: queue, asked: time.Now(), answered: make(chan struct{})}
	end, _ := ctx.Deadline()
	go func() {
		defer close(q.answered)
		run, err := r.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: workflow + "/" + uuid.NewString(), TaskQueue: queue,
			WorkflowExecutionTimeout: max(time.Until(end), 0) + replyTime, WorkflowTaskTimeout: 2 * workflows.MaxCheckupTime,
		}, workflow, input...)
		if err != nil {
			q.err = serverError{r.whyNotStarted(ctx, err)}
			return
		}
		q.started.Store(true)
		q.err = run.Get(ctx, result)
		if _, refused := errors.AsType[serviceerror.ServiceError](q.err); refused && !ranOut(q.err) && ctx.Err() == nil {
			q.err = serverError{q.err}
		}
	}()
	return q
}

// await gives up at until, or sooner if the time for patience is over and Temporal
// knows of no worker.
func (r *checkup) await(ctx context.Context, q *question, until time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	for {
		select {
		case <-q.answered:
			return q.err
		case <-ctx.Done():
		case <-time.After(time.Second):
			if !q.started.Load() || r.patient() || time.Since(q.asked) < control.WorkerNotice || r.mayBePolled(ctx, q.queue) {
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

func (r *checkup) mayBePolled(ctx context.Context, queue string) bool {
	described, err := r.temporal.DescribeTaskQueue(ctx, queue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	return err != nil || len(described.GetPollers()) > 0
}

// lastCall is when a worker that has not answered counts as absent.
func (r *checkup) lastCall() time.Time { return r.began.Add(max(r.wait, TimeLimit-replyTime)) }

// call asks for a queue's examiner and for its worker, and waits for neither.
func (r *checkup) call(ctx context.Context, queue string) *station {
	var roster machine.WorkerInfo
	rollCall := r.put(ctx, workflows.DoctorQueue(queue), workflows.RollCallName, &roster)
	return &station{
		queue: queue,
		work:  r.put(ctx, queue, workflows.ValidateName, nil, activities.ValidateInput{Purpose: machine.ToFind}),
		roster: sync.OnceValues(func() (machine.WorkerInfo, error) {
			if err := r.await(ctx, rollCall, r.lastCall()); err != nil {
				return machine.WorkerInfo{}, err
			}
			return roster, nil
		}),
	}
}

// visit fills in s's findings.
func (r *checkup) visit(ctx context.Context, s *station) {
	roster, unanswered := s.roster()
	up := unanswered == nil
	if up {
		s.site = fromQueue(r.examine(ctx, s.queue), s.queue)
	}
	until := r.lastCall()
	cause := unready(s.site)
	if soon := time.Now().Add(replyTime); cause != "" && soon.Before(until) {
		until = soon // it is not going to be ready
	}
	err := r.await(ctx, s.work, until)
	s.worker = judgeWorker(s.queue, roster.Host, up, cause, err).Named(workerCheck(s.queue))
	switch {
	case up:
	case s.worker.OK && isServers(unanswered):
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

func (r *checkup) examine(ctx context.Context, queue string) []machine.Check {
	var checks []machine.Check
	until := r.deadline()
	limit := max(time.Until(until)-replyTime, replyTime)
	err := r.await(ctx, r.put(ctx, workflows.DoctorQueue(queue), workflows.CheckupName, &checks, limit), until)
	if isServers(err) {
		return []machine.Check{serverFailure(err).Named(siteCheck)}
	}
	if err != nil {
		return []machine.Check{machine.NoWorkerFault.Failed(fmt.Sprintf("the worker sent no findings: %v", err),
			"Read its log, or run `starter doctor --here` on it.").Named(siteCheck)}
	}
	return checks
}

// judgeWorker takes what came of the piece of work, and any cause for no answer.
func judgeWorker(queue, host string, up bool, cause string, err error) machine.Check {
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
	case isServers(err):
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
