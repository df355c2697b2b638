package vcsim

import (
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// collector is a history collector: a cursor over tasks or events, which is destroyed
// when its session ends.
type collector struct {
	session        string
	published      mo.Reference
	read, pageSize int
}

func (v *VCenter) createCollector(c call) (any, *fault) {
	open := 0
	for _, other := range v.collectors {
		if other.session == c.session {
			open++
		}
	}
	if open >= maxCollectors {
		v.config.Violations.Addf("one login left %d history collectors open, which is vCenter's limit", open)
		return nil, newFault(&types.InvalidState{}, "The operation is not allowed in the current state.")
	}
	created := &collector{session: c.session, pageSize: 10}
	switch r := c.Body.(type) {
	case *types.CreateCollectorForTasks:
		created.published = &mo.TaskHistoryCollector{
			HistoryCollector: mo.HistoryCollector{Self: v.newRef("TaskHistoryCollector", "session-"), Filter: r.Filter},
		}
	case *types.CreateCollectorForEvents:
		created.published = &mo.EventHistoryCollector{
			HistoryCollector: mo.HistoryCollector{Self: v.newRef("EventHistoryCollector", "session-"), Filter: r.Filter},
		}
	}
	v.collectors[created.published.Reference()] = created
	v.registry.Put(created.published)
	return returned[ref]{created.published.Reference()}, nil
}

func (v *VCenter) useCollector(c call) (any, *fault) {
	used := v.collectors[c.This]
	if used == nil || used.session != c.session {
		return nil, notFound(c.This)
	}
	tasks, events := v.collect(used)
	switch r := c.Body.(type) {
	case *types.ReadNextTasks:
		page, failure := nextPage(used, tasks, r.MaxCount)
		return types.ReadNextTasksResponse{Returnval: page}, failure
	case *types.ReadNextEvents:
		page, failure := nextPage(used, events, r.MaxCount)
		return types.ReadNextEventsResponse{Returnval: page}, failure
	case *types.SetCollectorPageSize:
		if r.MaxCount < 0 || r.MaxCount > maxPage {
			return nil, badArgument("maxCount")
		}
		used.pageSize = int(r.MaxCount)
	case *types.RewindCollector:
		used.read = 0
	case *types.DestroyCollector:
		v.destroyCollector(c.This)
	}
	return nil, nil
}

func (v *VCenter) collect(c *collector) ([]types.TaskInfo, []types.BaseEvent) {
	if published, ok := c.published.(*mo.TaskHistoryCollector); ok {
		return v.tasksMatching(published.Filter.(types.TaskFilterSpec)), nil
	}
	return nil, v.eventsMatching(c.published.(*mo.EventHistoryCollector).Filter.(types.EventFilterSpec))
}

func nextPage[T any](c *collector, all []T, count int32) ([]T, *fault) {
	if count <= 0 || count > maxPage {
		return nil, badArgument("maxCount")
	}
	rest := all[min(c.read, len(all)):]
	page := rest[:min(int(count), len(rest))]
	c.read += len(page)
	return page, nil
}

func (v *VCenter) refreshLatestPages() {
	for id, c := range v.collectors {
		tasks, events := v.collect(c)
		v.update(id, func() {
			switch published := c.published.(type) {
			case *mo.TaskHistoryCollector:
				published.LatestPage = newest(tasks, c.pageSize)
			case *mo.EventHistoryCollector:
				published.LatestPage = newest(events, c.pageSize)
			}
		})
	}
}

func (v *VCenter) destroyCollector(id ref) {
	delete(v.collectors, id)
	v.registry.Remove(v.simulatorContext(), id)
}
