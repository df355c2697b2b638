package vcsim

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// maxUpdates is vCenter's own limit on the objects in one set of updates.
const maxUpdates = 100

// container is a recursive view of the whole inventory. Such views and their filters are
// modelled here, because govmomi's simulator rereads the whole inventory at each change.
type container struct {
	session   string
	published *mo.ContainerView
}

// watcher is a property collector's filter on a container.
type watcher struct {
	session string
	filter  ref
	view    *container
	wanted  []types.PropertySpec
	version int
	// sent holds the property values that the client has received, and changed the objects
	// that may have changed since.
	sent    map[ref]map[string]any
	changed map[ref]bool
}

func (v *VCenter) createContainerView(c call) (any, *fault) {
	r := c.Body.(*types.CreateContainerView)
	if r.Container != v.content.RootFolder || !r.Recursive {
		return nil, nil
	}
	published := &mo.ContainerView{Container: r.Container, Type: r.Type, Recursive: true}
	published.Self = v.newRef("ContainerView", "session-")
	v.containers[published.Self] = &container{c.session, published}
	v.registry.Put(published)
	return returned[ref]{published.Self}, nil
}

func (v *VCenter) destroyView(c call) (any, *fault) {
	if view := v.containers[c.This]; view == nil || view.session != c.session {
		return nil, nil
	}
	v.removeContainer(c.This)
	return struct{}{}, nil
}

func (v *VCenter) removeContainer(id ref) {
	delete(v.containers, id)
	v.registry.Remove(v.simulatorContext(), id)
}

func isA(object ref, kind string) bool {
	parent := map[string]string{
		"ClusterComputeResource": "ComputeResource", "StoragePod": "Folder",
		"DistributedVirtualPortgroup": "Network", "VmwareDistributedVirtualSwitch": "DistributedVirtualSwitch",
	}
	return object.Type == kind || kind == "ManagedEntity" || parent[object.Type] == kind
}

func (c *container) shows(object ref) bool {
	return len(c.published.Type) == 0 || slices.ContainsFunc(c.published.Type, func(kind string) bool { return isA(object, kind) })
}

func (v *VCenter) contents(c *container) []ref {
	all := slices.SortedFunc(maps.Keys(v.inventory.home), func(a, b ref) int { return cmp.Compare(a.Value, b.Value) })
	for _, m := range v.vms {
		all = append(all, m.self)
	}
	return slices.DeleteFunc(all, func(object ref) bool { return !c.shows(object) })
}

// fillContainers gets the views in a retrieval ready for govmomi to walk.
func (v *VCenter) fillContainers(filters []types.PropertyFilterSpec) {
	for _, filter := range filters {
		for _, object := range filter.ObjectSet {
			if c := v.containers[object.Obj]; c != nil {
				for _, m := range v.vms {
					v.refreshIfLagging(m)
				}
				v.counters.Listings++
				v.update(object.Obj, func() { c.published.View = v.contents(c) })
			}
		}
	}
}

func (v *VCenter) createFilter(c call) (any, *fault) {
	spec := c.Body.(*types.CreateFilter).Spec
	if len(spec.ObjectSet) != 1 || v.containers[spec.ObjectSet[0].Obj] == nil {
		return nil, nil
	}
	view := v.containers[spec.ObjectSet[0].Obj]
	if view.session != c.session {
		return nil, notFound(view.published.Self)
	}
	w := &watcher{
		session: c.session, filter: v.newRef("PropertyFilter", "session-"), view: view, wanted: spec.PropSet,
		sent: map[ref]map[string]any{}, changed: map[ref]bool{},
	}
	for _, object := range v.contents(view) {
		w.changed[object] = true
	}
	v.counters.Listings++
	v.watchers[c.This] = w
	return returned[ref]{w.filter}, nil
}

// markChanged tells every watcher that an object was added, changed or removed.
func (v *VCenter) markChanged(object ref) {
	for _, w := range v.watchers {
		w.changed[object] = true
	}
}

// waitForUpdates answers at once. Like vCenter, it reports each change only once.
func (v *VCenter) waitForUpdates(c call) (any, *fault) {
	w := v.watchers[c.This]
	r := c.Body.(*types.WaitForUpdatesEx)
	if w == nil || w.session != c.session {
		return nil, nil
	}
	if cmp.Or(r.Version, "0") != strconv.Itoa(w.version) {
		return nil, newFault(&types.InvalidCollectorVersion{}, "The collector's version is not valid.")
	}
	var updates []types.ObjectUpdate
	changed := slices.Collect(maps.Keys(w.changed))
	for len(changed) > 0 && len(updates) < maxUpdates {
		if update, ok := v.updateOf(w, dequeue(&changed)); ok {
			updates = append(updates, update)
		}
	}
	if len(changed) == 0 {
		w.changed = map[ref]bool{}
	}
	if len(updates) == 0 {
		return types.WaitForUpdatesExResponse{}, nil
	}
	w.version++
	return types.WaitForUpdatesExResponse{Returnval: &types.UpdateSet{
		Version: strconv.Itoa(w.version), Truncated: new(len(changed) > 0),
		FilterSet: []types.PropertyFilterUpdate{{Filter: w.filter, ObjectSet: updates}},
	}}, nil
}

func (v *VCenter) updateOf(w *watcher, id ref) (update types.ObjectUpdate, ok bool) {
	delete(w.changed, id)
	sent, known := w.sent[id]
	object := v.registry.Get(id)
	if object == nil || !w.view.shows(id) {
		delete(w.sent, id)
		return types.ObjectUpdate{Kind: types.ObjectUpdateKindLeave, Obj: id}, known
	}
	update = types.ObjectUpdate{Kind: types.ObjectUpdateKindModify, Obj: id}
	if !known {
		update.Kind = types.ObjectUpdateKindEnter
		sent = map[string]any{}
		w.sent[id] = sent
	}
	for _, path := range pathsFor(id, w.wanted) {
		if value, _ := valueAt(object, path); !reflect.DeepEqual(value, sent[path]) {
			sent[path] = value
			update.ChangeSet = append(update.ChangeSet, types.PropertyChange{Name: path, Op: types.PropertyChangeOpAssign, Val: value})
		}
	}
	return update, !known || len(update.ChangeSet) > 0
}
