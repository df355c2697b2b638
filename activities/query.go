package activities

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/muster/machine"
)

// Queries are the activities that read whole providers, a page at a time. Each
// exported method is a Temporal activity.
type Queries struct {
	Steps *Activities
	// Catalog reads the files as they are now.
	Catalog func() (machine.Catalog, error)

	machines pager[machine.Listed]
	nodes    pager[machine.QueriedNode]
}

// ReadCatalog serves a client that does not have the files.
func (q *Queries) ReadCatalog(ctx context.Context) (machine.Catalog, error) {
	return poll(ctx, q.Steps, machine.Preflight, machine.DefaultPolicy(), func(context.Context, *step) (machine.Catalog, error) {
		catalog, err := q.Catalog()
		return catalog, withoutWaiting(err)
	})
}

// ListNodes asks providers for all their VMs. A provider that cannot be asked is
// reported, and does not hide the others.
func (q *Queries) ListNodes(ctx context.Context, query machine.Query, cursor machine.Cursor) (machine.Page[machine.QueriedNode], error) {
	key := func(node machine.QueriedNode) string { return node.Provider + ":" + node.Driver + " " + node.ID }
	return poll(ctx, q.Steps, machine.CleanUp, machine.DefaultPolicy(), func(ctx context.Context, s *step) (machine.Page[machine.QueriedNode], error) {
		page, err := q.nodes.page(cursor, key, func() (machine.Page[machine.QueriedNode], error) { return q.listNodes(ctx, s, query) })
		return page, withoutWaiting(err)
	})
}

func (q *Queries) listNodes(ctx context.Context, s *step, query machine.Query) (all machine.Page[machine.QueriedNode], err error) {
	catalog, err := q.Catalog()
	if err != nil {
		return all, err
	}
	specs, err := s.providers(ctx)
	if err != nil {
		return all, err
	}
	for _, provider := range catalog.Providers {
		if !provider.Matches(query.Providers) {
			continue
		}
		i := slices.IndexFunc(specs, func(spec machine.Spec) bool { return spec.Provider == provider.Alias && spec.Driver == provider.Driver })
		if i < 0 {
			// One of a supported driver that has no spec is only a base for others.
			if !slices.ContainsFunc(specs, func(spec machine.Spec) bool { return spec.Driver == provider.Driver }) {
				all.Warnings = append(all.Warnings, fmt.Sprintf("the provider %s is skipped: Muster does not have the driver %s", provider.Alias, provider.Driver))
			}
			continue
		}
		nodes, err := s.nodesOf(ctx, specs[i], query.Detailed)
		if err != nil {
			all.Failures = append(all.Failures, providerFailure(specs[i], err))
			continue
		}
		all.Asked = append(all.Asked, provider.Alias+":"+provider.Driver)
		for _, node := range nodes {
			if query.OnlyTemplates && !node.Template {
				continue
			}
			row := machine.QueriedNode{Node: node, Provider: provider.Alias, Driver: provider.Driver}
			if node.Marker != nil && node.Marked(node.Marker.Name) {
				row.Machine = node.Marker.Name
			}
			// A worker that has handed the question on needs them, and a client does not.
			if specs[i].TaskQueue != queueOf(ctx) {
				row.Marker = nil
				row.Identity = machine.Identity{}
			}
			all.Rows = append(all.Rows, row)
		}
	}
	return all, nil
}

func (s *step) nodesOf(ctx context.Context, provider machine.Spec, detailed bool) ([]machine.Node, error) {
	if provider.IsReferral() {
		return s.nodesThere(ctx, provider, detailed)
	}
	hypervisor, err := s.Adapters.Hypervisor(provider)
	if err != nil {
		return nil, err
	}
	return hypervisor.Nodes(ctx, provider, detailed)
}

func (s *step) nodesThere(ctx context.Context, referral machine.Spec, detailed bool) ([]machine.Node, error) {
	query := machine.Query{Providers: referral.Provider + ":" + referral.Driver, Detailed: detailed}
	there, err := pagesFrom[machine.QueriedNode](ctx, s, referral.TaskQueue, queryWorkflow, machine.Cursor{}, query)
	switch {
	case err != nil:
		return nil, err
	case len(there.Failures) > 0:
		return nil, &there.Failures[0]
	case len(there.Asked) == 0:
		return nil, machine.Fail(machine.BadInput, "the workers on the task queue %q do not have it", referral.TaskQueue).
			WithRemedy("Give them the provider, and its line in muster.task_queues.")
	}
	nodes := make([]machine.Node, len(there.Rows))
	for i, row := range there.Rows {
		nodes[i] = row.Node
	}
	return nodes, nil
}

func providerFailure(provider machine.Spec, err error) machine.Failure {
	failure := failureIn(err)
	prefix := "the provider " + provider.Provider + ": "
	failure.Message = prefix + strings.TrimPrefix(failure.Message, prefix)
	return failure
}
