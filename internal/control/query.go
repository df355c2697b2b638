package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// Catalog has a worker list the providers and profiles in its files.
func (c *Controller) Catalog(ctx context.Context) (catalog machine.Catalog, err error) {
	err = c.runReadOnly(ctx, workflows.CatalogName, &catalog)
	return catalog, err
}

// Inventory asks the hypervisors, rather than Temporal, which machines there are.
func (c *Controller) Inventory(ctx context.Context) (machine.Inventory, error) {
	all, err := allPages[machine.Listed](ctx, c, workflows.ListName)
	return machine.Inventory{Machines: all.Rows, Failures: all.Failures, Warnings: all.Warnings}, err
}

// Query returns the VMs on the providers, ours or not, as one page.
func (c *Controller) Query(ctx context.Context, query machine.Query) (machine.Page[machine.QueriedNode], error) {
	return allPages[machine.QueriedNode](ctx, c, workflows.QueryName, query)
}

func allPages[Row any](ctx context.Context, c *Controller, workflow string, input ...any) (machine.Page[Row], error) {
	if err := c.RequireWorker(ctx); err != nil {
		return machine.Page[Row]{}, err
	}
	return readPages[Row](ctx, c, workflow, "", input...)
}

// readPages runs a workflow for each page of a listing, so that no history grows with the
// number of VMs. name, if set, limits the listing to that machine. The cursor is the
// workflow's last argument.
func readPages[Row any](ctx context.Context, c *Controller, workflow, name string, input ...any) (machine.Page[Row], error) {
	all := machine.Page[Row]{Rows: []Row{}}
	id := workflow + "/" + uuid.NewString()
	if !c.Remote() {
		// One worker serves all pages, as it is the worker that keeps the listing.
		stop, err := c.Local.Advance(id, c.queue(id))
		if err != nil {
			return all, err
		}
		defer stop()
	}
	for cursor := (machine.Cursor{Listing: id, Name: name}); ; {
		var page machine.Page[Row]
		if err := c.readPage(ctx, id, workflow, &page, append(slices.Clip(input), cursor)); err != nil {
			return all, err
		}
		all.Rows = append(all.Rows, page.Rows...)
		all.Failures = union(all.Failures, page.Failures)
		all.Warnings = union(all.Warnings, page.Warnings)
		// A provider that failed for any page may be missing rows.
		if cursor.After == "" {
			all.Asked = page.Asked
		}
		all.Asked = slices.DeleteFunc(all.Asked, func(provider string) bool { return !slices.Contains(page.Asked, provider) })
		cursor.After = page.Next
		if cursor.After == "" {
			return all, nil
		}
	}
}

func (c *Controller) readPage(ctx context.Context, id, workflow string, page any, input []any) error {
	options := client.StartWorkflowOptions{ID: id, TaskQueue: c.queue(id), WorkflowExecutionTimeout: readOnlyTimeout}
	run, err := c.Temporal.ExecuteWorkflow(ctx, options, workflow, input...)
	if err == nil {
		err = run.Get(ctx, page)
	}
	if ended, ok := workflows.ResultOf(err); ok {
		return ended.Failure
	}
	if _, late := errors.AsType[*temporal.TimeoutError](err); late {
		return fmt.Errorf("no worker listed the VMs within %s", readOnlyTimeout)
	}
	if err == nil && !c.Remote() {
		// A query every minute would otherwise fill the state folder with old listings.
		// If this fails, the history still expires.
		_, _ = c.Temporal.WorkflowService().DeleteWorkflowExecution(ctx, &workflowservice.DeleteWorkflowExecutionRequest{
			Namespace: client.DefaultNamespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: id, RunId: run.GetRunID()},
		})
	}
	return err
}

func union[T comparable](all, more []T) []T {
	for _, item := range more {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}
