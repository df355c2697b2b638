package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/batch"
	"example.com/muster/internal/control"
	"example.com/muster/internal/saltcloud"
	"example.com/muster/machine"
)

// This file has those of salt-cloud's verbs that only list.

// runQuery is -Q, -F and -S.
func (c *saltCloudCommand) runQuery(ctx context.Context, view saltcloud.View, names []string) error {
	if c.selection.mapFile != "" {
		return c.querySelected(ctx, view, names)
	}
	if len(names) > 0 || c.selection.profile != "" {
		warn("a query without -m shows every VM, so -p and names have no effect")
	}
	return c.queryProviders(ctx, saltcloud.Query{View: view, Providers: "all"})
}

// querySelected shows only the machines that the selection and names give.
func (c *saltCloudCommand) querySelected(ctx context.Context, view saltcloud.View, names []string) error {
	entries, err := c.selection.entries(c.site, names)
	if err != nil {
		return err
	}
	// Requests never returns nil, so an empty map selects nothing.
	return c.queryProviders(ctx, saltcloud.Query{View: view, Providers: "all", Wanted: batch.Requests(entries)})
}

// runFunction is -f, for those of the drivers' functions that are queries.
func (c *saltCloudCommand) runFunction(ctx context.Context, args []string) error {
	views := map[string]saltcloud.View{
		"list_nodes":        saltcloud.BriefView,
		"list_nodes_full":   saltcloud.FullView,
		"list_nodes_select": saltcloud.SelectedView,
		"avail_images":      saltcloud.ImageView,
	}
	view, known := views[c.function]
	if !known {
		return badinput.Errorf("-f %.100s is refused: of the drivers' functions, Muster has only %s",
			c.function, strings.Join(slices.Sorted(maps.Keys(views)), ", "))
	}
	if len(args) != 1 {
		return badinput.Errorf("-f %s takes one provider, and nothing else", c.function)
	}
	return c.queryProviders(ctx, saltcloud.Query{View: view, Providers: args[0]})
}

func (c *saltCloudCommand) queryProviders(ctx context.Context, query saltcloud.Query) error {
	catalog, err := c.matchingCatalog(ctx, query.Providers)
	if err != nil {
		return err
	}
	if err := query.Check(catalog); err != nil {
		return err
	}
	var answer machine.Page[machine.QueriedNode]
	err = c.site.Connect(ctx, func(ctx context.Context, ctl *control.Controller) error {
		answer, err = ctl.Query(ctx, query.Input())
		return err
	})
	if err != nil {
		return err
	}
	warn(answer.Warnings...)
	document, problems := query.Document(catalog, answer)
	return errors.Join(problems, c.out.writeTree(document))
}

func (c *saltCloudCommand) runListProviders(ctx context.Context) error {
	catalog, err := c.matchingCatalog(ctx, "all")
	if err != nil {
		return err
	}
	return c.out.writeTree(saltcloud.ProvidersDocument(catalog))
}

func (c *saltCloudCommand) runListProfiles(ctx context.Context) error {
	catalog, err := c.matchingCatalog(ctx, c.listProfiles)
	if err != nil {
		return err
	}
	return c.out.writeTree(saltcloud.ProfilesDocument(catalog, c.listProfiles))
}

// matchingCatalog returns the catalog with only the providers that lookup matches.
func (c *saltCloudCommand) matchingCatalog(ctx context.Context, lookup string) (machine.Catalog, error) {
	catalog, err := c.site.catalog(ctx)
	if err != nil {
		return catalog, err
	}
	return saltcloud.MatchProviders(catalog, lookup)
}
