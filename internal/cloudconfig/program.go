package cloudconfig

import (
	"cmp"
	"slices"
)

// Program is what the cloud file says about the command rather than a machine.
type Program struct {
	// PoolSize is how many machines -P builds at once, or 0 if it is not set.
	PoolSize int
	// HardMaps permits -H.
	HardMaps bool
	// QuerySelection names the fields that -S shows.
	QuerySelection []string
}

// Program leaves out a value that is invalid. Resolve and ProviderSpecs report it.
func (c *Config) Program() Program {
	program := c.program
	program.QuerySelection = slices.Clone(program.QuerySelection)
	return program
}

func readProgram(s section) Program {
	return Program{
		PoolSize:       s.integer("pool_size", 0, 1, maxMachines),
		HardMaps:       s.boolean("enable_hard_maps", false),
		QuerySelection: s.words("query.selection"),
	}
}

// CatalogEntry is one driver of a provider, with the profiles that use it.
type CatalogEntry struct {
	Alias, Driver string
	Profiles      []string
}

// Catalog lists the providers of every driver, and their profiles, in order of
// name. It reports no problems: a profile whose provider cannot be found is left out.
func (c *Config) Catalog() []CatalogEntry {
	r := c.newResolver(Destroy)
	profiles := map[[2]string][]string{}
	for alias, definition := range c.providers {
		for _, entry := range providerEntries(definition.Value) {
			if p, found := r.findProvider(alias+":"+driverOf(entry), definition.At, 0); found && p.driver != "" {
				profiles[[2]string{alias, p.driver}] = nil
			}
		}
	}
	for _, name := range c.Profiles() {
		var entry Entry
		entry.Request.Profile = name
		if p := r.profile(entry); p != nil && p.provider.driver != "" {
			key := [2]string{p.provider.alias, p.provider.driver}
			profiles[key] = append(profiles[key], name)
		}
	}
	var catalog []CatalogEntry
	for key, names := range profiles {
		catalog = append(catalog, CatalogEntry{Alias: key[0], Driver: key[1], Profiles: names})
	}
	slices.SortFunc(catalog, func(a, b CatalogEntry) int {
		return cmp.Or(cmp.Compare(a.Alias, b.Alias), cmp.Compare(a.Driver, b.Driver))
	})
	return catalog
}
