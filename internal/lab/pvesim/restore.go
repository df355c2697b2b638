package pvesim

import "fmt"

// Restore says where a backup is restored.
type Restore struct {
	ID int
	// Unprotected lets clients change the VM, as when they are told to adopt it.
	Unprotected bool
}

// RestoreVM backs a VM up and restores it under another id, as an operator would
// without the option "unique". The copy is powered off. It has disks of its own,
// and keeps the name, the description, the SMBIOS UUID and the MACs.
func (c *Cluster) RestoreVM(id int, restore Restore) error {
	return c.byHand(id, func(source *vm) error {
		if c.vms[restore.ID] != nil {
			return fmt.Errorf("pvesim: VM %d already exists", restore.ID)
		}
		v := &vm{id: restore.ID, node: source.node, pool: source.pool, foreign: !restore.Unprotected}
		c.copyInto(v, source, "")
		for key, value := range source.config {
			if key == "smbios1" || netKey.MatchString(key) {
				v.config[key] = value
			}
		}
		c.vms[v.id] = v
		c.stats[v.id] = v.stats()
		return nil
	})
}
