package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/muster/machine"
)

// view is how much a query shows.
type view int

const (
	briefView view = iota
	fullView
	selectedView
	imageView
)

// cloudQuery is -Q, -F and -S.
func (a *app) cloudQuery(ctx context.Context, v view, names []string) error {
	if a.cloud.mapFile == "" {
		if len(names) > 0 || a.cloud.profile != "" {
			warn("a query without -m shows every VM, so -p and names have no effect")
		}
		return a.queryProviders(ctx, v, "all", nil)
	}
	entries, err := a.entries(a.cloud.selection, names)
	if err != nil {
		return err
	}
	// Empty, but not nil, for an empty map: that selects nothing.
	return a.queryProviders(ctx, v, "all", append([]machine.Request{}, requestsOf(entries)...))
}

// showInstances is -a show_instance.
func (a *app) showInstances(ctx context.Context, names []string) error {
	selected := a.cloud.selection
	selected.byName = true
	entries, err := a.entries(selected, names)
	if err != nil {
		return err
	}
	return a.queryProviders(ctx, fullView, "all", append([]machine.Request{}, requestsOf(entries)...))
}

// cloudFunction is -f, for those of the drivers' functions that are queries.
func (a *app) cloudFunction(ctx context.Context, args []string) error {
	views := map[string]view{"list_nodes": briefView, "list_nodes_full": fullView, "list_nodes_select": selectedView, "avail_images": imageView}
	v, known := views[a.cloud.function]
	if !known {
		return badInputf("-f %.100s is refused: of the drivers' functions, Muster has only %s", a.cloud.function, strings.Join(slices.Sorted(maps.Keys(views)), ", "))
	}
	if len(args) != 1 {
		return badInputf("-f %s takes one provider, and nothing else", a.cloud.function)
	}
	return a.queryProviders(ctx, v, args[0], nil)
}

// queryProviders shows the wanted machines, or every VM if wanted is nil.
func (a *app) queryProviders(ctx context.Context, v view, lookup string, wanted []machine.Request) error {
	catalog, err := a.lookUp(ctx, lookup)
	if err != nil {
		return err
	}
	if v == selectedView && len(catalog.QuerySelection) == 0 {
		return badInputf("-S shows the fields that query.selection lists, and the cloud file has none: add it, or use -Q or -F")
	}
	for _, request := range wanted {
		if _, found := homeOf(catalog, request); !found && request.Profile != "" {
			return badInputf("%s has the profile %q, which does not exist or has no provider", request.Name, request.Profile)
		}
	}
	var answer machine.Page[machine.QueriedNode]
	err = a.withTemporal(ctx, func(ctx context.Context, c connection) error {
		answer, err = c.Query(ctx, machine.Query{Providers: lookup, Detailed: v == fullView || v == selectedView, OnlyTemplates: v == imageView})
		return err
	})
	if err != nil {
		return err
	}
	warn(answer.Warnings...)
	var problems []error
	for _, failure := range answer.Failures {
		problems = append(problems, fmt.Errorf("%s: %s\n%s", failure.Code, failure.Message, failure.Remedy))
	}
	nodes, missing := pick(answer.Rows, wanted)
	document := nodeTree(nodes, func(node machine.QueriedNode) fields { return v.show(node, catalog.QuerySelection) })
	for _, request := range missing {
		// A script creates what is Absent, so that is said only where it is known.
		switch home, found := homeOf(catalog, request); {
		case !found:
			problems = append(problems, fmt.Errorf("no VM called %s was found", request.Name))
		case slices.Contains(answer.Asked, home.Alias+":"+home.Driver):
			document.branch(home.Alias, home.Driver)[request.Name] = "Absent"
		}
	}
	return errors.Join(append(problems, a.writeTree(document))...)
}

// homeOf is the provider on which a request's machine would be built.
func homeOf(catalog machine.Catalog, request machine.Request) (machine.Provider, bool) {
	i := slices.IndexFunc(catalog.Providers, func(p machine.Provider) bool {
		if request.Provider != "" {
			return request.Provider == p.Alias || request.Provider == p.Alias+":"+p.Driver
		}
		return slices.Contains(p.Profiles, request.Profile)
	})
	if i < 0 {
		return machine.Provider{}, false
	}
	return catalog.Providers[i], true
}

// pick returns the nodes of the wanted machines, each under the name that was
// asked for, and the machines that have none.
func pick(nodes []machine.QueriedNode, wanted []machine.Request) (picked []machine.QueriedNode, missing []machine.Request) {
	if wanted == nil {
		return nodes, nil
	}
	named := map[string][]machine.QueriedNode{}
	for _, node := range nodes {
		named[strings.ToLower(node.Name)] = append(named[strings.ToLower(node.Name)], node)
		if node.Machine != "" && !strings.EqualFold(node.Machine, node.Name) {
			named[strings.ToLower(node.Machine)] = append(named[strings.ToLower(node.Machine)], node)
		}
	}
	for _, request := range wanted {
		found := named[strings.ToLower(request.Name)]
		if len(found) == 0 {
			missing = append(missing, request)
		}
		for _, node := range found {
			node.Name = request.Name
			picked = append(picked, node)
		}
	}
	return picked, missing
}

// nodeTree keys nodes by name. salt-cloud hides all but one of the VMs that share
// a name; here the others have their id added to it.
func nodeTree(nodes []machine.QueriedNode, show func(machine.QueriedNode) fields) tree {
	document := tree{}
	for _, node := range nodes {
		branch := document.branch(node.Provider, node.Driver)
		key := cmp.Or(node.Name, node.ID)
		if _, taken := branch[key]; taken {
			key = fmt.Sprintf("%s (%s)", key, node.ID)
		}
		branch[key] = show(node)
	}
	return document
}

func (v view) show(node machine.QueriedNode, selection []string) fields {
	if v == imageView {
		image := fields{"name": node.Name, "id": node.ID}
		if node.Driver == vmwareDriver {
			image["guest_fullname"] = strings.TrimSuffix(node.Image, " (Detected)")
		}
		return image
	}
	shown := fields{
		"id": node.ID, "image": node.Image, "size": node.Size, "state": node.State,
		"private_ips": append([]string{}, node.PrivateIPs...), "public_ips": append([]string{}, node.PublicIPs...),
	}
	if node.Driver == vmwareDriver {
		shown["id"] = node.Name
	}
	maps.Copy(shown, node.Details)
	if v == selectedView {
		maps.DeleteFunc(shown, func(key string, _ any) bool { return !slices.Contains(selection, key) })
	}
	return shown
}
