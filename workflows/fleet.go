package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/machine"
)

// The signals that a client sends to a fleet.
const (
	// PageSignal carries the []Member of the next further page.
	PageSignal = "page"
	// DropSignal carries names, as []string, that are not to be started after all.
	DropSignal = "drop"
)

// pagePatience is how long a fleet waits for each further page.
const pagePatience = 2 * time.Minute

// FleetResult counts how a fleet's machines ended. Each one's own result is in
// its own run, as thousands of them would fit no payload.
type FleetResult struct {
	Succeeded  int `json:"succeeded"`
	Failed     int `json:"failed"`
	NotStarted int `json:"not_started"`
}

// PageInput is the input of one page of a fleet.
type PageInput struct {
	FleetInput
	Fleet string `json:"fleet"`
	// Number counts from 0, which is the page that the fleet runs itself.
	Number int `json:"number"`
	// Dropped are its members that were dropped before the page was started.
	Dropped []string `json:"dropped,omitempty"`
}

// PageID is the workflow ID of a fleet's page.
func PageID(fleet string, number int) string {
	if number == 0 {
		return fleet
	}
	return fleet + "/" + strconv.Itoa(number)
}

// Fleet runs one child for each machine, a window of them at a time, each after
// those that it requires. A failure holds back only what depends on it.
//
// Each further page is a child that runs its own machines, so no history grows
// with the fleet. Continuing as new would do that too, but only after draining
// the window, since a closing parent cancels its children.
func Fleet(ctx workflow.Context, in FleetInput) (FleetResult, error) {
	in.Workflow = cmp.Or(in.Workflow, ProvisionName)
	in.Parallel = cmp.Or(in.Parallel, DefaultParallel)
	pages, err := gatherPages(ctx, in)
	if temporal.IsCanceledError(err) {
		return FleetResult{}, err
	}
	if err != nil {
		return FleetResult{}, temporal.NewNonRetryableApplicationError(err.Error()+"\nNothing was changed.", string(machine.BadInput), nil)
	}
	dropped := map[string]bool{}
	pageInput := func(number int) PageInput {
		receiveDrops(ctx, dropped)
		page := PageInput{FleetInput: in, Fleet: workflow.GetInfo(ctx).WorkflowExecution.ID, Number: number}
		page.Machines = pages[number]
		page.MorePages = len(pages) - 1 - number
		for _, member := range page.Machines {
			if dropped[Key(member.Name)] {
				page.Dropped = append(page.Dropped, member.Name)
			}
		}
		return page
	}

	// Pages depend on each other, so one that is lost ends them all.
	working, stop := workflow.WithCancel(ctx)
	var total FleetResult
	var lost error
	count := func(result FleetResult, err error) {
		total = FleetResult{total.Succeeded + result.Succeeded, total.Failed + result.Failed, total.NotStarted + result.NotStarted}
		if err != nil {
			lost = cmp.Or(lost, err)
			stop()
		}
	}
	ended := workflow.NewWaitGroup(ctx)
	for number := 1; number < len(pages) && working.Err() == nil; number++ {
		input := pageInput(number)
		child := workflow.ExecuteChildWorkflow(asParent(working, PageID(input.Fleet, number), ""), FleetPageName, input)
		ended.Go(ctx, func(ctx workflow.Context) {
			var result FleetResult
			err := child.Get(ctx, &result)
			count(result, err)
		})
		// One start at a time keeps each request to Temporal small. An error shows above.
		_ = child.GetChildWorkflowExecution().Get(ctx, nil)
	}
	count(FleetPage(working, pageInput(0)))
	ended.Wait(ctx)

	switch {
	case ctx.Err() != nil:
		return total, temporal.NewCanceledError(total)
	case lost != nil:
		return total, lost
	case total.Failed+total.NotStarted > 0:
		return total, temporal.NewNonRetryableApplicationError(
			fmt.Sprintf("%d succeeded, %d failed and %d were not started", total.Succeeded, total.Failed, total.NotStarted), "machines-failed", nil, total)
	}
	return total, nil
}

// gatherPages waits for the whole fleet, so that half of one changes nothing.
func gatherPages(ctx workflow.Context, in FleetInput) ([][]Member, error) {
	switch {
	case !slices.Contains(WriterNames(), in.Workflow):
		return nil, fmt.Errorf("workflow must be one of %v, not %.100q", WriterNames(), in.Workflow)
	case in.Parallel < 1 || in.Parallel > MostParallel:
		return nil, fmt.Errorf("parallel must be from 1 to %d, not %d", MostParallel, in.Parallel)
	case in.MaxFailures < 0 || in.MorePages < 0 || in.MorePages > mostPages:
		return nil, fmt.Errorf("max_failures and more_pages cannot be negative, nor more_pages above %d", mostPages)
	case len(in.Machines) == 0:
		return nil, errors.New(`there are no machines: give the input as {"machines": [{"profile": "...", "name": "..."}]}`)
	}
	members := in.Machines
	for received := range in.MorePages {
		var page []Member
		if ok, _ := workflow.GetSignalChannel(ctx, PageSignal).ReceiveWithTimeout(ctx, pagePatience, &page); !ok {
			return nil, cmp.Or(ctx.Err(), fmt.Errorf("only %d of %d pages were sent", received+1, in.MorePages+1))
		}
		members = append(members, page...)
	}
	return Paginate(members)
}

// DispatchFleet is to Fleet what Dispatch is to Provision.
func DispatchFleet(ctx workflow.Context, in FleetInput) (FleetResult, error) {
	ctx = workflow.WithWorkflowTaskQueue(ctx, OwnQueue(FleetPrefix+workflow.GetInfo(ctx).WorkflowExecution.RunID))
	return FleetResult{}, workflow.NewContinueAsNewError(ctx, FleetName, in)
}
