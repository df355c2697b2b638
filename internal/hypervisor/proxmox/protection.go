package proxmox

import (
	"context"
	"slices"

	"example.com/muster/machine"
)

// Unprotect lifts vm's protection, so that Destroy will take it. It changes
// nothing on a VM that has none. A hibernated VM takes no change, so it is resumed.
func (c *Client) Unprotect(ctx context.Context, vm machine.VM) error {
	r, err := c.readOwned(ctx, vm)
	if err != nil {
		return err
	}
	if r.Protected && r.Suspended == machine.Hibernated {
		return c.ensureTask(ctx, r, goalStart)
	}
	return c.setProtection(ctx, vm, false)
}

func (c *Client) setProtection(ctx context.Context, vm machine.VM, protect bool) error {
	_, err := c.edit(ctx, vm, func(r *record) (params, error) {
		switch {
		case r.Protected == protect:
			return nil, nil
		case protect:
			return params{"protection": "1"}, nil
		}
		return params{"protection": "0"}, nil
	})
	return err
}

// deletable refuses a protected VM.
func (r *record) deletable() error {
	if !r.Protected {
		return nil
	}
	return machine.Fail(machine.Protected, "VM %d (%s) is protected against removal", r.id, r.Name).
		WithRemedy("To remove it all the same, name it in `starter destroy --unprotect`. Clones inherit protection from their template unless the profile has `protection: 0`.")
}

// wantedProtection reports whether settings turn protection on, and whether they
// mention it at all.
func wantedProtection(settings map[string]string) (protect, stated bool) {
	value, stated := settings["protection"]
	return truthy(value), stated || slices.Contains(words(settings["delete"]), "protection")
}

// removesDrive reports whether changes take a drive or a volume away, which
// Proxmox refuses on a protected VM.
func removesDrive(changes params) bool {
	return slices.ContainsFunc(words(changes["delete"]), func(key string) bool {
		return isDrive(key) || keyPrefix(key) == "unused"
	})
}

// unprotectToRemoveDrives lifts the protection that would stop p's settings from
// removing a drive. It reports whether the call that removes the drive must put
// the protection back, because the profile will not.
func (c *Client) unprotectToRemoveDrives(ctx context.Context, vm machine.VM, p *machine.Proxmox) (restore bool, err error) {
	r, err := c.readOwned(ctx, vm)
	if err != nil || !removesDrive(differences(r.config, p.Settings)) {
		return false, err
	}
	_, stated := wantedProtection(p.Settings)
	restore = r.Protected && !stated
	if !r.Protected && !stated {
		// An attempt that was killed may have lifted what the clone inherited.
		listed, err := c.resources(ctx)
		if err != nil {
			return false, err
		}
		template, err := c.template(ctx, p, listed)
		if err != nil {
			return false, err
		}
		restore = template.Protected
	}
	return restore, c.setProtection(ctx, vm, false)
}
