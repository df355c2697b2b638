package vcsim

import (
	"reflect"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
)

// retrieve answers the common request, for some properties of given VMs and tasks.
// govmomi would encode and decode each of them once more, to have a copy.
func (v *VCenter) retrieve(c call) (any, *fault) {
	r := c.Body.(*types.RetrievePropertiesEx)
	if len(r.SpecSet) != 1 || r.Options.MaxObjects != 0 || !isPlain(r.SpecSet[0]) {
		return nil, nil
	}
	spec := r.SpecSet[0]
	result := &types.RetrieveResult{}
	for _, wanted := range spec.ObjectSet {
		if m := v.byID[wanted.Obj]; m != nil {
			v.catchUp(m)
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
				return nil, refuse(&types.InvalidProperty{Name: path}, "There is no property %s.", path)
			} else if value != nil {
				content.PropSet = append(content.PropSet, types.DynamicProperty{Name: path, Val: value})
			}
		}
		result.Objects = append(result.Objects, content)
	}
	return types.RetrievePropertiesExResponse{Returnval: result}, nil
}

func isPlain(spec types.PropertyFilterSpec) bool {
	return !slices.ContainsFunc(spec.ObjectSet, func(o types.ObjectSpec) bool {
		return len(o.SelectSet) > 0 || o.Obj.Type != "VirtualMachine" && o.Obj.Type != "Task"
	}) && !slices.ContainsFunc(spec.PropSet, func(p types.PropertySpec) bool {
		return len(p.PathSet) == 0 || strings.Contains(strings.Join(p.PathSet, ""), "[")
	})
}

func pathsFor(object ref, wanted []types.PropertySpec) (paths []string) {
	for _, spec := range wanted {
		if isA(object, spec.Type) {
			paths = append(paths, spec.PathSet...)
		}
	}
	return paths
}

// valueAt gives nil for a property that is unset.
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
	// A list travels in a type that is named for its items.
	item := strings.TrimPrefix(at.Type().Elem().Name(), "Base")
	kind, known := types.TypeFunc()("ArrayOf" + strings.ToUpper(item[:1]) + item[1:])
	if !known {
		return nil, false
	}
	list := reflect.New(kind).Elem()
	list.Field(0).Set(at)
	return list.Interface(), true
}
