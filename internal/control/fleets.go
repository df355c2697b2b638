package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"

	"example.com/muster/activities"
	"example.com/muster/internal/sleep"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// namesPerSignal keeps the longest names within a payload.
const namesPerSignal = 1500

// Fleet is a fleet that was open when it was looked at.
type Fleet struct {
	ID      string
	Started time.Time

	queue  string
	roster *roster
}

// StartFleet sends pages, which Paginate made, as a new fleet with the settings of in.
func (c *Controller) StartFleet(ctx context.Context, in workflows.FleetInput, pages [][]workflows.Member) (Fleet, error) {
	id := workflows.FleetPrefix + uuid.NewString()
	in.Machines = pages[0]
	in.MorePages = len(pages) - 1
	machines := 0
	for _, page := range pages {
		machines += len(page)
	}
	fleet := Fleet{ID: id, Started: time.Now(), queue: c.queue(id)}
	_, err := c.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: id, TaskQueue: fleet.queue, StaticSummary: fmt.Sprintf("%s %d machines", in.Workflow, machines),
	}, workflows.FleetName, in)
	for i := 1; i < len(pages) && err == nil; i++ {
		err = c.Temporal.SignalWorkflow(ctx, id, "", workflows.PageSignal, pages[i])
	}
	if err != nil {
		return fleet, fmt.Errorf("starting the fleet: %w", err)
	}
	return fleet, nil
}

// Fleets returns the open fleets, and advances none.
func (c *Controller) Fleets(ctx context.Context) ([]Fleet, error) {
	var fleets []Fleet
	err := c.each(ctx, fmt.Sprintf("WorkflowType = %q AND %s", workflows.FleetName, isOpen), func(info *workflowpb.WorkflowExecutionInfo) {
		fleets = append(fleets, Fleet{ID: info.GetExecution().GetWorkflowId()})
	})
	if err != nil {
		return nil, err
	}
	var open []Fleet
	for _, fleet := range fleets {
		// The list may lag behind.
		description, err := c.Temporal.DescribeWorkflowExecution(ctx, fleet.ID, "")
		if err != nil && !activities.IsNotFound(err) {
			return nil, fmt.Errorf("asking Temporal about %s: %w", fleet.ID, err)
		}
		if run := runOf(description.GetWorkflowExecutionInfo()); run.Open {
			fleet.Started = run.Started
			fleet.queue = run.queue
			if fleet.roster, err = c.readRoster(ctx, fleet.ID); err != nil {
				return nil, err
			}
			open = append(open, fleet)
		}
	}
	return open, nil
}

// Queued lists the machines that wait for their turn in an open fleet.
func (c *Controller) Queued(ctx context.Context) ([]Run, error) {
	fleets, err := c.Fleets(ctx)
	var runs []Run
	for _, fleet := range fleets {
		for _, s := range fleet.roster.order {
			if s.queued() {
				runs = append(runs, Run{
					Status: machine.Status{Name: s.request.Name, Profile: s.request.Profile, Requester: s.request.Requester}, Workflow: fleet.roster.workflow,
					Open: true, Started: fleet.Started, Doing: "waiting for its turn in " + fleet.ID, Fleet: fleet.ID, Queued: s.request, queue: fleet.queue,
				})
			}
		}
	}
	return runs, err
}

// Workflow is the one that the fleet runs for each machine.
func (f Fleet) Workflow() string { return f.roster.workflow }

// Unfinished names the members that the fleet has still to see to their ends.
func (f Fleet) Unfinished() []string {
	var names []string
	for _, s := range f.roster.order {
		if !s.ended && (s.queued() || s.runID != "") {
			names = append(names, s.request.Name)
		}
	}
	return names
}

// Claim is a new command's say on what open fleets have not yet started.
type Claim struct {
	// Workflow is what the command runs, or "" if it cancels.
	Workflow string
	Names    []string
	// WholeMap is the path of a map whose machines are all in Names.
	WholeMap string
}

// TakeOver keeps open fleets from starting later what the command has made
// obsolete, such as building a machine that it destroys.
func (c *Controller) TakeOver(ctx context.Context, claim Claim) error {
	fleets, err := c.Fleets(ctx)
	if err != nil {
		return err
	}
	named := map[string]bool{}
	for _, name := range claim.Names {
		named[workflows.Key(name)] = true
	}
	covered := func(s *seat) bool {
		return named[workflows.Key(s.request.Name)] || claim.WholeMap != "" && s.request.MapPath == claim.WholeMap
	}
	for _, fleet := range fleets {
		attended, err := activities.HasWorker(ctx, c.Temporal, fleet.queue, c.Dead)
		if err != nil {
			return err
		}
		same := fleet.roster.workflow == claim.Workflow
		// A machine that is still to be built makes way only for its own destruction.
		ends := claim.Workflow == "" || claim.Workflow == workflows.DestroyName
		opposed := !same && (ends || fleet.roster.workflow != workflows.ProvisionName)
		// A fleet that is at work on the same thing goes on, and the two join up. A
		// paused one is replaced only as a whole, lest its members lose what they require.
		replaced := same && !attended && !slices.ContainsFunc(fleet.roster.order, func(s *seat) bool { return s.queued() && !covered(s) })
		var names []string
		for _, s := range fleet.roster.order {
			obsolete := opposed || replaced
			if !named[workflows.Key(s.request.Name)] {
				obsolete = (same || ends) && covered(s)
			}
			if obsolete && !s.ended && !s.dropped {
				names = append(names, s.request.Name)
			}
		}
		if len(names) == 0 {
			continue
		}
		if err := c.drop(ctx, fleet, names); err != nil {
			return err
		}
		if err := c.awaitDrops(ctx, fleet, attended); err != nil {
			return err
		}
	}
	return nil
}

// drop tells each page itself, as a paused fleet could not pass it on in time.
func (c *Controller) drop(ctx context.Context, fleet Fleet, names []string) error {
	for some := range slices.Chunk(names, namesPerSignal) {
		for _, page := range append([]string{fleet.ID}, fleet.roster.pages...) {
			if err := c.Temporal.SignalWorkflow(ctx, page, "", workflows.DropSignal, some); err != nil && !activities.IsNotFound(err) {
				return fmt.Errorf("taking machines over from %s: %w", fleet.ID, err)
			}
		}
	}
	return nil
}

// awaitDrops returns once no dropped member can still be starting: each has a run
// that the command will find, or will never get one.
func (c *Controller) awaitDrops(ctx context.Context, fleet Fleet, attended bool) error {
	for deadline := time.Now().Add(callTimeout); ; {
		now, err := c.readRoster(ctx, fleet.ID)
		if err != nil {
			return err
		}
		undecided := slices.ContainsFunc(now.order, func(s *seat) bool {
			return s.dropped && !s.ended && !s.joining && s.runID == "" && (attended || s.lane != "")
		})
		// A fleet that takes so long has lost its worker, and is as good as paused.
		if !undecided || time.Now().After(deadline) || !sleep.For(ctx, followInterval) {
			return ctx.Err()
		}
	}
}

// Tidy closes the paused fleets that later commands have left nothing to do.
func (c *Controller) Tidy(ctx context.Context) error {
	fleets, err := c.Fleets(ctx)
	if err != nil {
		return err
	}
	for _, fleet := range fleets {
		if attended, err := activities.HasWorker(ctx, c.Temporal, fleet.queue, c.Dead); err != nil || attended || !c.isSpent(ctx, fleet) {
			continue
		}
		for _, page := range append([]string{fleet.ID}, fleet.roster.pages...) {
			if err := c.Temporal.TerminateWorkflow(ctx, page, "", "Later commands have dealt with all its machines."); err != nil && !activities.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}

// isSpent errs towards no, since closing a fleet cancels its open children.
func (c *Controller) isSpent(ctx context.Context, fleet Fleet) bool {
	return !slices.ContainsFunc(fleet.roster.order, func(s *seat) bool {
		if s.ended || s.lane == "" || s.joining {
			return s.queued()
		}
		run, err := c.describe(ctx, s.request.Name, s.runID)
		return err != nil || run.Open
	})
}
