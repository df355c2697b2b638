package control

import (
	"context"
	"fmt"
	"time"

	workflowpb "go.temporal.io/api/workflow/v1"

	"example.com/muster/internal/sleep"
	"example.com/muster/workflows"
)

// serveInterval is how soon Serve notices a run that was started elsewhere.
const serveInterval = time.Second

// post is a run to be worked on, and where.
type post struct{ workflowID, queue string }

// Serve advances every open run, fleet and lease, also those to come, until ctx
// ends. It calls taken for each machine that it begins to work on.
func (c *Controller) Serve(ctx context.Context, taken func(Run)) error {
	if err := c.Local.Dispatch(); err != nil {
		return err
	}
	release, err := c.Local.Acquire(workflows.LeaseQueue)
	if err != nil {
		return err
	}
	defer release()
	defer StartLeaseSweep(c.Temporal, workflows.LeaseQueue)()
	stops := map[post]func(){}
	defer func() {
		for _, stop := range stops {
			stop()
		}
	}()
	for {
		// A list that fails is asked for again, and the workers stay as they are.
		if wanted, err := c.posts(ctx); err == nil {
			if err := c.staff(wanted, stops, taken); err != nil {
				return err
			}
		}
		if !sleep.For(ctx, serveInterval) {
			return nil
		}
	}
}

// posts has the run for a machine's post, and nil for a fleet's.
func (c *Controller) posts(ctx context.Context) (map[post]*Run, error) {
	runs, err := c.List(ctx, true)
	if err != nil {
		return nil, err
	}
	wanted := map[post]*Run{}
	for i, run := range runs {
		wanted[post{workflows.ID(run.Name), run.queue}] = &runs[i]
	}
	query := fmt.Sprintf("WorkflowType IN (%q, %q) AND %s", workflows.FleetName, workflows.FleetPageName, isOpen)
	return wanted, c.each(ctx, query, func(info *workflowpb.WorkflowExecutionInfo) {
		wanted[post{info.GetExecution().GetWorkflowId(), info.GetTaskQueue()}] = nil
	})
}

// staff starts before it stops, so that a lane keeps its worker between two runs.
func (c *Controller) staff(wanted map[post]*Run, stops map[post]func(), taken func(Run)) error {
	for at, run := range wanted {
		if stops[at] != nil {
			continue
		}
		stop, err := c.advance(at.workflowID, at.queue)
		if err != nil {
			return err
		}
		stops[at] = stop
		if run != nil && at.queue != workflows.TaskQueue {
			taken(*run)
		}
	}
	for at, stop := range stops {
		if _, still := wanted[at]; !still {
			stop()
			delete(stops, at)
		}
	}
	return nil
}
