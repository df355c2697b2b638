package vcsim

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

const (
	maxPage       = 1000
	maxCollectors = 32
)

// post records an event about m and returns its key. With chain 0 it starts a chain.
func (v *VCenter) post(event types.BaseEvent, m *vm, chain int32, format string, args ...any) int32 {
	v.lastID++
	e := event.GetEvent()
	e.Key = int32(v.lastID)
	e.CreatedTime = time.Now()
	e.UserName = v.config.Username
	e.ChainId = cmp.Or(chain, e.Key)
	e.FullFormattedMessage = fmt.Sprintf(format, args...)
	e.Vm = new(vmArgument(m))
	e.Host = new(v.hostArgument(m.host))
	e.Datacenter = &types.DatacenterEventArgument{EntityEventArgument: types.EntityEventArgument{Name: m.dc.Name}, Datacenter: m.dc.Self}
	v.events = append(v.events, event)
	v.eventsOn[m.self] = append(v.eventsOn[m.self], event)
	v.eventsIn[e.ChainId] = append(v.eventsIn[e.ChainId], event)
	return e.Key
}

func vmArgument(m *vm) types.VmEventArgument {
	return types.VmEventArgument{EntityEventArgument: types.EntityEventArgument{Name: m.name}, Vm: m.self}
}

func (v *VCenter) hostArgument(host ref) types.HostEventArgument {
	return types.HostEventArgument{EntityEventArgument: types.EntityEventArgument{Name: v.nameOf(host)}, Host: host}
}

// ExpireEvents forgets every event, as vCenter's retention policy would.
func (v *VCenter) ExpireEvents() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.events = nil
	clear(v.eventsOn)
	clear(v.eventsIn)
}

func (v *VCenter) eventsMatching(filter types.EventFilterSpec) []types.BaseEvent {
	var found []types.BaseEvent
	kinds := slices.Concat(filter.EventTypeId, filter.Type)
	candidates := v.events
	if filter.EventChainId != 0 {
		candidates = v.eventsIn[filter.EventChainId]
	} else if scope := filter.Entity; scope != nil && scope.Entity.Type == "VirtualMachine" {
		candidates = v.eventsOn[scope.Entity]
	}
	for _, event := range candidates {
		e := event.GetEvent()
		switch scope, period := filter.Entity, filter.Time; {
		case filter.EventChainId != 0 && filter.EventChainId != e.ChainId:
		case scope != nil && !v.inScope(e.Vm.Vm, scope.Entity, string(scope.Recursion)) && scope.Entity != e.Datacenter.Datacenter:
		case period != nil && !within(e.CreatedTime, period.BeginTime, period.EndTime):
		case len(kinds) > 0 && !slices.ContainsFunc(kinds, func(kind string) bool { return isKind(event, kind) }):
		default:
			found = append(found, event)
		}
	}
	return found
}

func isKind(event types.BaseEvent, kind string) bool {
	base, ok := reflect.TypeOf(event).Elem().FieldByName(kind)
	return typeName(event) == kind || ok && base.Anonymous
}

func (v *VCenter) queryEvents(r *types.QueryEvents) (any, *fault) {
	if r.Filter.MaxCount < 0 || r.Filter.MaxCount > maxPage {
		return nil, badArgument("maxCount")
	}
	return types.QueryEventsResponse{Returnval: newest(v.eventsMatching(r.Filter), cmp.Or(int(r.Filter.MaxCount), maxPage))}, nil
}

// newest returns the last n items, last first.
func newest[T any](all []T, n int) []T {
	page := all[max(0, len(all)-n):]
	slices.Reverse(page)
	return page
}

// collector is a cursor over tasks or events, which dies with its login.
type collector struct {
	session        string
	shown          mo.Reference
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
		return nil, refuse(&types.InvalidState{}, "The operation is not allowed in the current state.")
	}
	created := &collector{session: c.session, pageSize: 10}
	switch r := c.Body.(type) {
	case *types.CreateCollectorForTasks:
		created.shown = &mo.TaskHistoryCollector{HistoryCollector: mo.HistoryCollector{Self: v.newRef("TaskHistoryCollector", "session-"), Filter: r.Filter}}
	case *types.CreateCollectorForEvents:
		created.shown = &mo.EventHistoryCollector{HistoryCollector: mo.HistoryCollector{Self: v.newRef("EventHistoryCollector", "session-"), Filter: r.Filter}}
	}
	v.collectors[created.shown.Reference()] = created
	v.registry.Put(created.shown)
	return returned[ref]{created.shown.Reference()}, nil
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
	if shown, ok := c.shown.(*mo.TaskHistoryCollector); ok {
		return v.tasksMatching(shown.Filter.(types.TaskFilterSpec)), nil
	}
	return nil, v.eventsMatching(c.shown.(*mo.EventHistoryCollector).Filter.(types.EventFilterSpec))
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
			switch shown := c.shown.(type) {
			case *mo.TaskHistoryCollector:
				shown.LatestPage = newest(tasks, c.pageSize)
			case *mo.EventHistoryCollector:
				shown.LatestPage = newest(events, c.pageSize)
			}
		})
	}
}

func (v *VCenter) destroyCollector(id ref) {
	delete(v.collectors, id)
	v.registry.Remove(v.simulatorContext(), id)
}
