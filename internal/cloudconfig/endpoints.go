package cloudconfig

import (
	"reflect"
	"slices"

	"example.com/muster/machine"
)

// HasServer reports whether some provider is now configured with exactly that server.
// Only then may its credential be sent to that address, for that account and with that
// certificate check.
func (c *Config) HasServer(server machine.Server) bool {
	return slices.ContainsFunc(c.providersWith(server.Credentials()...), func(spec machine.Spec) bool {
		driver := spec.DriverSettings()
		return driver != nil && reflect.DeepEqual(driver.Server(), server)
	})
}

// HasMaster is HasServer for a master's salt-api.
func (c *Config) HasMaster(master machine.Master) bool {
	return slices.ContainsFunc(c.muster.masters, func(listed machine.Master) bool {
		listed.MinimumAuthVersion = master.MinimumAuthVersion // it has no bearing on the login
		return reflect.DeepEqual(listed, master)
	})
}

// providersWith reads only the providers that have one of secrets, since the
// references of another may be for another site's workers.
func (c *Config) providersWith(secrets ...machine.SecretRef) []machine.Spec {
	isWanted := func(placed machine.PlacedSecret) bool {
		return slices.ContainsFunc(secrets, func(ref machine.SecretRef) bool { return ref.String() == placed.Ref.String() })
	}
	var specs []machine.Spec
	for alias, definition := range c.providers {
		for _, reference := range c.providerReferences(alias) {
			r := &resolver{Config: c}
			p, _ := r.findProvider(reference, definition.At, 0)
			if slices.ContainsFunc(p.settings.Without().Secrets(), isWanted) {
				spec, _ := r.providerSpec(reference, definition.At)
				specs = append(specs, spec)
			}
		}
	}
	return specs
}
