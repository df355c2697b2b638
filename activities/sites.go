package activities

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"example.com/muster/machine"
)

// The workflows that only read, which a worker on the shared queue runs on a
// provider's own queue to learn what it cannot see itself.
const (
	listWorkflow     = "List"
	queryWorkflow    = "Query"
	planWorkflow     = "Plan"
	validateWorkflow = "Validate"
)

const (
	// pickUpTimeout is how long a site's workers get to take a question.
	pickUpTimeout = 15 * time.Second
	answerTimeout = 10 * time.Minute
	// untakenEvents is the length of a history whose first task no worker has taken.
	untakenEvents = 2
)

func queueOf(ctx context.Context) string { return activity.GetInfo(ctx).TaskQueue }

// providers returns those that the step's task queue answers for.
func (s *step) providers(ctx context.Context) ([]machine.Spec, error) {
	providers, err := s.Config.Providers()
	queue := queueOf(ctx)
	if err != nil || queue == s.SharedQueue {
		return providers, err
	}
	isSite := slices.ContainsFunc(providers, func(p machine.Spec) bool { return p.TaskQueue == queue })
	return slices.DeleteFunc(providers, func(p machine.Spec) bool { return p.IsReferral() || isSite && p.TaskQueue != queue }), nil
}

// referralTo returns the referral for a provider that has other workers.
func (s *step) referralTo(ctx context.Context, provider string) (machine.Spec, bool) {
	providers, _ := s.providers(ctx) // whoever needs them meets the error
	i := slices.IndexFunc(providers, func(p machine.Spec) bool { return p.Provider == provider && p.IsReferral() })
	if i < 0 {
		return machine.Spec{}, false
	}
	return providers[i], true
}

// byQueue says where among specs the referrals to each task queue are.
func byQueue(specs []machine.Spec) map[string][]int {
	places := map[string][]int{}
	for i, spec := range specs {
		if spec.IsReferral() {
			places[spec.TaskQueue] = append(places[spec.TaskQueue], i)
		}
	}
	return places
}

func pick(requests []machine.Request, places []int) []machine.Request {
	picked := make([]machine.Request, len(places))
	for i, place := range places {
		picked[i] = requests[place]
	}
	return picked
}

// judge checks each request where its provider's files are, and returns the warnings.
func (s *step) judge(ctx context.Context, requests []machine.Request, purpose machine.Purpose) ([]string, error) {
	specs, warnings, err := s.Config.ResolveSpecs(requests, purpose)
	if outage := secretOutage(err); outage != nil {
		return []string{outage.Error() + ", so each run checks its settings once it can"}, nil
	}
	places := byQueue(specs)
	for _, queue := range slices.Sorted(maps.Keys(places)) {
		var more []string
		if err := s.ask(ctx, queue, validateWorkflow, &more, ValidateInput{Requests: pick(requests, places[queue]), Purpose: purpose}); err != nil {
			return nil, err
		}
		warnings = append(warnings, slices.DeleteFunc(more, func(warning string) bool { return slices.Contains(warnings, warning) })...)
	}
	return warnings, err
}

// pagesFrom reads a whole listing from the workers on queue.
func pagesFrom[Row any](ctx context.Context, s *step, queue, workflow string, cursor machine.Cursor, input ...any) (all machine.Page[Row], err error) {
	for cursor.Listing = uuid.NewString(); ; {
		var page machine.Page[Row]
		if err := s.ask(ctx, queue, workflow, &page, append(slices.Clip(input), cursor)...); err != nil {
			return all, err
		}
		all.Rows = append(all.Rows, page.Rows...)
		all.Asked = page.Asked
		if len(page.Failures) > 0 {
			all.Failures = page.Failures
		}
		cursor.After = page.Next
		if cursor.After == "" {
			return all, nil
		}
	}
}

// ask runs a workflow on queue, and fails soon if no worker takes it.
func (s *step) ask(ctx context.Context, queue, workflow string, answer any, input ...any) error {
	run, err := s.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: workflow + "/" + uuid.NewString(), TaskQueue: queue, WorkflowExecutionTimeout: answerTimeout,
	}, workflow, input...)
	if err != nil {
		return fmt.Errorf("asking the workers on the task queue %q: %w", queue, err)
	}
	id := run.GetID()
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer time.AfterFunc(pickUpTimeout, func() {
		about, err := s.Temporal.DescribeWorkflowExecution(waiting, id, "")
		if err == nil && about.GetPendingWorkflowTask().GetStartedTime() == nil && about.GetWorkflowExecutionInfo().GetHistoryLength() <= untakenEvents {
			giveUp(machine.Fail(machine.NoWorker, "no worker took the task queue %q within %s", queue, pickUpTimeout).
				WithRemedy("Start `worker --task-queue %s` at that site. If one runs, its log and /readyz say why it takes no work.", queue))
		}
	}).Stop()

	err = run.Get(waiting, answer)
	var result machine.Result
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok && failed.Details(&result) == nil && result.Failure != nil {
		return result.Failure
	}
	if absent := context.Cause(waiting); err != nil && machine.CodeOf(absent) == machine.NoWorker {
		_ = s.Temporal.TerminateWorkflow(ctx, id, "", absent.Error()) // otherwise it times out
		return absent
	}
	return err
}
