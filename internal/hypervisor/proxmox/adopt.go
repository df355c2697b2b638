package proxmox

import (
	"context"

	"example.com/muster/machine"
)

// Adopt adds marker to the notes of a VM that Muster did not build. A marker that
// was copied from another VM counts as none.
func (c *Client) Adopt(ctx context.Context, vm machine.VM, marker machine.Marker) (machine.VM, error) {
	for conflicts := 0; ; conflicts++ {
		r, err := c.readOrdinaryVM(ctx, vm)
		switch {
		case err != nil:
			return machine.VM{}, err
		case r.OwnedBy(marker.Owner, marker.Name):
			return r.VM, nil
		case r.Marker != nil && r.Marked(r.Marker.Name):
			return machine.VM{}, machine.Fail(machine.NameTaken, "VM %d (%s) is already the machine %s of the site %q", r.id, r.Name, r.Marker.Name, r.Marker.Owner).
				WithRemedy("To take it over, first delete the muster-marker line in the VM's notes.")
		case r.unlocked() != nil:
			return machine.VM{}, r.unlocked()
		}
		marker.Version = machine.MarkerVersion
		marker.VMID = r.ID
		marker.UUID = r.Identity.UUID
		marker.Adopted = true
		description, err := describe(r.config["description"], marker)
		if err != nil {
			return machine.VM{}, err
		}
		switch err := c.write(ctx, r, params{"description": description}); {
		case err == nil:
			r.Marker = &marker
			return r.VM, nil
		case !saysStaleDigest.MatchString(textOf(err)) || conflicts == maxConflicts:
			return machine.VM{}, err
		}
	}
}
