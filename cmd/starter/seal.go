package main

import (
	"context"
	"slices"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/secrets/seal"
	"example.com/muster/machine"
)

// sealForWorkers adds a map's private settings to its requests, encrypted, where the
// workers are remote and so cannot read the map. Finding a machine needs none.
func sealForWorkers(ctx context.Context, c connection, entries []cloudconfig.Entry, purpose machine.Purpose) error {
	withholds := func(entry cloudconfig.Entry) bool { return entry.Request.Withheld != nil }
	if c.server != nil || purpose == machine.ToFind || !slices.ContainsFunc(entries, withholds) {
		return nil
	}
	key, err := c.SealingKey(ctx)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !withholds(entry) {
			continue
		}
		if entry.Request.Withheld.Sealed, err = seal.Seal(key, entry.Request, entry.Withheld()); err != nil {
			return err
		}
	}
	return nil
}
