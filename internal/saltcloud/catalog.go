package saltcloud

import (
	"slices"
	"strings"

	"example.com/muster/internal/badinput"
	"example.com/muster/machine"
)

// MatchProviders returns the catalog with only the providers that lookup matches: "all",
// an alias, a driver, or both. It is bad input if none does.
func MatchProviders(catalog machine.Catalog, lookup string) (machine.Catalog, error) {
	if len(catalog.Providers) == 0 {
		return catalog, badinput.Errorf("no provider is configured: check the configuration folder (-c)")
	}
	var known []string
	for _, provider := range catalog.Providers {
		known = append(known, provider.Alias+":"+provider.Driver)
	}
	catalog.Providers = slices.DeleteFunc(catalog.Providers, func(p machine.Provider) bool { return !p.Matches(lookup) })
	if len(catalog.Providers) == 0 {
		return catalog, badinput.Errorf("no provider matches %q: give all, or an alias or driver of %s", lookup, strings.Join(known, ", "))
	}
	return catalog, nil
}

// ProvidersDocument returns the document of --list-providers.
func ProvidersDocument(catalog machine.Catalog) Tree {
	document := Tree{}
	for _, provider := range catalog.Providers {
		document.branch(provider.Alias, provider.Driver)
	}
	return document
}

// ProfilesDocument returns the document of --list-profiles. Each profile has its provider's
// alias under it, or, as in salt-cloud, its driver if lookup named that.
func ProfilesDocument(catalog machine.Catalog, lookup string) Tree {
	document := Tree{}
	for _, provider := range catalog.Providers {
		under := provider.Alias
		if lookup == provider.Driver {
			under = provider.Driver
		}
		for _, profile := range provider.Profiles {
			document.branch(profile, under)
		}
	}
	return document
}
