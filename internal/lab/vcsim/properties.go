package vcsim

import (
	"reflect"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
)

// retrieve is a fast path for the most common request, which asks for some properties of
// given VMs and tasks. govmomi's simulator would copy each value by encoding and decoding
// it.
func (v *VCenter) retrieve(c call) (any, *fault) {
	r := c.Body.(*types.RetrievePropertiesEx)
	if len(r.SpecSet) != 1 || r.Options.MaxObjects != 0 || !isSimpleFilter(r.SpecSet[0]) {
		return nil, nil
	}
	spec := r.SpecSet[0]
	result := &types.RetrieveResult{}
	for _, wanted := range spec.ObjectSet {
		if m := v.byID[wanted.Obj]; m != nil {
			v.refreshIfLagging(m)
		}
		object := v.registry.Get(wanted.Obj)
		content := types.ObjectContent{Obj: wanted.Obj}
		if report := spec.ReportMissingObjectsInResults; object == nil && (report == nil || !*report) {
			return nil, notFound(wanted.Obj)
		}
		for _, path := range pathsFor(wanted.Obj, spec.PropSet) {
			if object == nil {
				gone := types.LocalizedMethodFault{Fault: &types.ManagedObjectNotFound{Obj: wanted.Obj}}
				content.MissingSet = append(content.MissingSet, types.MissingProperty{Path: path, Fault: gone})
			} else if value, valid := valueAt(object, path); !valid {
				return nil, newFault(&types.InvalidProperty{Name: path}, "There is no property %s.", path)
			} else if value != nil {
				content.PropSet = append(content.PropSet, types.DynamicProperty{Name: path, Val: value})
			}
		}
		result.Objects = append(result.Objects, content)
	}
	return types.RetrievePropertiesExResponse{Returnval: result}, nil
}

// isSimpleFilter reports whether spec only names VMs or tasks and plain property paths.
func isSimpleFilter(spec types.PropertyFilterSpec) bool {
	for _, o := range spec.ObjectSet {
		if len(o.SelectSet) > 0 || o.Obj.Type != "VirtualMachine" && o.Obj.Type != "Task" {
			return false
		}
	}
	for _, p := range spec.PropSet {
		if len(p.PathSet) == 0 || strings.Contains(strings.Join(p.PathSet, ""), "[") {
			return false
		}
	}
	return true
}

func pathsFor(object ref, wanted []types.PropertySpec) (paths []string) {
	for _, spec := range wanted {
		if isA(object, spec.Type) {
			paths = append(paths, spec.PathSet...)
		}
	}
	return paths
}

// valueAt returns the property at a dotted path, or nil if it is unset. valid is false if
// there is no such property.
func valueAt(object any, path string) (value any, valid bool) {
	at := reflect.ValueOf(object).Elem()
	for name := range strings.SplitSeq(path, ".") {
		if at.Kind() != reflect.Struct || name == "" {
			return nil, false
		}
		at = at.FieldByName(strings.ToUpper(name[:1]) + name[1:])
		if !at.IsValid() {
			return nil, false
		}
		for at.Kind() == reflect.Pointer || at.Kind() == reflect.Interface {
			if at.IsNil() {
				return nil, true
			}
			at = at.Elem()
		}
	}
	switch {
	case at.Kind() == reflect.String && at.Len() == 0:
		return nil, true
	case at.Kind() != reflect.Slice:
		return at.Interface(), true
	}
	// On the wire, a list has the type ArrayOfX, where X is the type of its items.
	item := strings.TrimPrefix(at.Type().Elem().Name(), "Base")
	kind, known := types.TypeFunc()("ArrayOf" + strings.ToUpper(item[:1]) + item[1:])
	if !known {
		return nil, false
	}
	list := reflect.New(kind).Elem()
	list.Field(0).Set(at)
	return list.Interface(), true
}
