package cloudconfig

import (
	"reflect"
	"slices"

	"example.com/muster/machine"
)

// HasProxmox reports whether some provider now has exactly that endpoint, and so gives
// its credential to that address, account and certificate check.
func (c *Config) HasProxmox(endpoint machine.ProxmoxEndpoint) bool {
	return slices.ContainsFunc(c.providersWith(endpoint.Login.Password, endpoint.Token), func(spec machine.Spec) bool {
		return spec.Proxmox != nil && reflect.DeepEqual(spec.Proxmox.Endpoint, endpoint)
	})
}

// HasVSphere is HasProxmox for a vCenter.
func (c *Config) HasVSphere(endpoint machine.VSphereEndpoint) bool {
	return slices.ContainsFunc(c.providersWith(endpoint.Login.Password), func(spec machine.Spec) bool {
		return spec.VSphere != nil && reflect.DeepEqual(spec.VSphere.Endpoint, endpoint)
	})
}

// HasMaster is HasProxmox for a master's salt-api.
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
