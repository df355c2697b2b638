package vsphere

import (
	"fmt"
	"slices"
	"strings"

	"example.com/muster/internal/hypervisor"
	"example.com/muster/internal/suggest"
	"example.com/muster/machine"
)

// maxListed bounds how many names a message offers.
const maxListed = 5

// vCenter stores these three characters of a name escaped.
func escape(name string) string {
	return strings.NewReplacer("%", "%25", "/", "%2f", `\`, "%5c").Replace(name)
}

func unescape(stored string) string {
	if !strings.Contains(stored, "%") {
		return stored
	}
	return strings.NewReplacer("%25", "%", "%2f", "/", "%2F", "/", "%5c", `\`, "%5C", `\`).Replace(stored)
}

// entity is an object in the inventory.
type entity struct {
	ref ref
	// stored is the name as vCenter has it, and name as people see it.
	stored, name string
	parent       *entity
}

func (e *entity) is(kinds ...string) bool { return slices.Contains(kinds, e.ref.Type) }

// above returns e or its nearest ancestor of one of those kinds, or nil.
func (e *entity) above(kinds ...string) *entity {
	for e != nil && !e.is(kinds...) {
		e = e.parent
	}
	return e
}

func (e *entity) datacenter() *entity { return e.above("Datacenter") }

// compute is the cluster or standalone host that a pool or host is part of.
func (e *entity) compute() *entity { return e.above("ClusterComputeResource", "ComputeResource") }

// within is true of everything when ancestor is nil.
func (e *entity) within(ancestor *entity) bool {
	for e != nil && e != ancestor {
		e = e.parent
	}
	return e == ancestor
}

// path is such as "/North/vm/Servers".
func (e *entity) path() string {
	if e == nil {
		return ""
	}
	return e.parent.path() + "/" + e.stored
}

// inventory is the tree of names. Names are compared here, as govmomi's finder
// would read them as patterns and paths.
type inventory struct {
	all  []*entity
	byID map[string]*entity
	// vmFolders has the top VM folder of each datacenter.
	vmFolders map[*entity]*entity
}

func (inv *inventory) get(object *ref) *entity {
	if object == nil {
		return nil
	}
	return inv.byID[object.Value]
}

func (inv *inventory) where(keep func(*entity) bool) []*entity { return filter(inv.all, keep) }

func filter(entities []*entity, keep func(*entity) bool) []*entity {
	return slices.DeleteFunc(slices.Clone(entities), func(e *entity) bool { return !keep(e) })
}

// query is a search for the one object that a profile key names.
type query struct {
	// what is the kind of object in words, and key the profile's key.
	what, key, typed string
	accept           func(*entity) bool
	// datacenter confines the search, unless it is nil.
	datacenter *entity
	// nested permits the end of a path, such as "Servers/Windows".
	nested bool
	// prefer, if set, chooses among several of one name.
	prefer func(*entity) bool
}

func ofKind(kinds ...string) func(*entity) bool {
	return func(e *entity) bool { return e.is(kinds...) }
}

// matches reads the text as a name first, and only then as a path.
func (q query) matches(candidates []*entity) []*entity {
	for _, reading := range []func(*entity) bool{
		func(e *entity) bool { return e.name == q.typed },
		// salt-cloud needs the stored form.
		func(e *entity) bool { return e.stored == q.typed },
		func(e *entity) bool { return strings.HasPrefix(q.typed, "/") && e.path() == q.typed },
		func(e *entity) bool { return q.nested && strings.HasSuffix(e.path(), "/"+strings.Trim(q.typed, "/")) },
	} {
		if found := filter(candidates, reading); len(found) > 0 {
			return found
		}
	}
	return nil
}

// find returns nil and no error when the profile names nothing.
func (inv *inventory) find(q query) (*entity, error) {
	if q.typed == "" {
		return nil, nil
	}
	everywhere := inv.where(q.accept)
	candidates := filter(everywhere, func(e *entity) bool { return e.within(q.datacenter) })
	found := q.matches(candidates)
	if len(found) > 1 && q.prefer != nil {
		if preferred := filter(found, q.prefer); len(preferred) > 0 {
			found = preferred
		}
	}
	switch len(found) {
	case 0:
		return nil, q.unknown(candidates, q.matches(everywhere))
	case 1:
		return found[0], nil
	}
	return nil, machine.Fail(machine.PlacementInvalid, "the %s %q is ambiguous: it may be %s", q.what, q.typed, listed(pathsOf(found))).
		WithRemedy("Set `%s` in the profile to one of those paths.", q.key)
}

func (q query) unknown(candidates, elsewhere []*entity) *machine.Failure {
	failure := machine.Fail(machine.PlacementInvalid, "vCenter has no %s %q", q.what, hypervisor.Truncate(q.typed, 200)).
		WithRemedy("Correct `%s` in the profile, or give the provider's `user` access to that %s.", q.key, q.what)
	if q.datacenter != nil {
		failure.Message += fmt.Sprintf(" in the datacenter %q", q.datacenter.name)
	}
	var names []string
	depth := strings.Count(strings.Trim(q.typed, "/"), "/") + 1
	for _, e := range candidates {
		if q.nested && depth > 1 {
			segments := strings.Split(e.path(), "/")
			names = append(names, strings.Join(segments[max(len(segments)-depth, 1):], "/"))
		} else {
			names = append(names, e.name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	switch near := nearMatches(q.typed, names); {
	case len(elsewhere) > 0:
		failure.Message += "; there is " + listed(pathsOf(elsewhere))
	case len(near) > 0:
		failure.Message += "; did you mean " + listed(near) + "?"
	case len(names) > 0:
		failure.Message += "; it could be " + listed(names)
	}
	return failure
}

// nearMatches returns the names that may have been mistyped, nearest first, and then those
// that contain the text.
func nearMatches(typed string, names []string) []string {
	var near []string
	rest := slices.Clone(names)
	for range maxListed {
		nearest, ok := suggest.Nearest(typed, rest)
		if !ok {
			break
		}
		near = append(near, nearest)
		rest = slices.DeleteFunc(rest, func(name string) bool { return name == nearest })
	}
	for _, name := range rest {
		if strings.Contains(strings.ToLower(name), strings.ToLower(typed)) {
			near = append(near, name)
		}
	}
	return near
}

func pathsOf(entities []*entity) []string {
	var paths []string
	for _, e := range entities {
		paths = append(paths, e.path())
	}
	slices.Sort(paths)
	return paths
}

func listed(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), maxListed)] {
		quoted = append(quoted, fmt.Sprintf("%q", name))
	}
	if more := len(names) - maxListed; more > 0 {
		quoted = append(quoted, fmt.Sprintf("one of %d more", more))
	}
	return strings.Join(quoted, " or ")
}
