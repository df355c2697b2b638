package vcsim

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/vmware/govmomi/vim25/types"
)

const (
	maxPage       = 1000
	maxCollectors = 32
)

// postEvent records an event about m and returns its key. A chain of 0 starts a new event
// chain.
func (v *VCenter) postEvent(event types.BaseEvent, m *vm, chain int32, format string, args ...any) int32 {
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
	candidates := v.events
	if filter.EventChainId != 0 {
		candidates = v.eventsIn[filter.EventChainId]
	} else if scope := filter.Entity; scope != nil && scope.Entity.Type == "VirtualMachine" {
		candidates = v.eventsOn[scope.Entity]
	}
	for _, event := range candidates {
		if v.eventMatches(event, filter) {
			found = append(found, event)
		}
	}
	return found
}

func (v *VCenter) eventMatches(event types.BaseEvent, filter types.EventFilterSpec) bool {
	e := event.GetEvent()
	if filter.EventChainId != 0 && filter.EventChainId != e.ChainId {
		return false
	}
	if scope := filter.Entity; scope != nil {
		if !v.inScope(e.Vm.Vm, scope.Entity, string(scope.Recursion)) && scope.Entity != e.Datacenter.Datacenter {
			return false
		}
	}
	if period := filter.Time; period != nil && !within(e.CreatedTime, period.BeginTime, period.EndTime) {
		return false
	}
	kinds := slices.Concat(filter.EventTypeId, filter.Type)
	return len(kinds) == 0 || slices.ContainsFunc(kinds, func(kind string) bool { return isKind(event, kind) })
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
