package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

func noConfig(node string, id int) error {
	return fmt.Errorf("Configuration file 'nodes/%s/qemu-server/%d.conf' does not exist", node, id) //nolint:staticcheck // Proxmox's wording
}

func (v *vm) lockError() error {
	if lock := v.config["lock"]; lock != "" {
		return fmt.Errorf("VM is locked (%s)", lock)
	}
	return nil
}

// findVM returns the VM that the request names, if the caller has one of the privileges.
// It checks privileges before existence, as Proxmox does.
func (c *Cluster) findVM(r *request, anyOf ...string) (*vm, error) {
	id := r.number("vmid")
	if err := c.require(r, vmPath(id), anyOf...); err != nil {
		return nil, err
	}
	v := c.vms[id]
	if v == nil || v.node != r.params["node"] {
		return nil, noConfig(r.params["node"], id)
	}
	v.syncPowerState()
	return v, nil
}

// findVMForTask is findVM for a change whose task checks the VM's lock itself.
func (c *Cluster) findVMForTask(r *request, anyOf ...string) (*vm, error) {
	v, err := c.findVM(r, anyOf...)
	if err != nil {
		return nil, err
	}
	c.checkChangeAllowed(r, v)
	return v, nil
}

// findVMToChange is findVMForTask that also refuses a locked VM.
func (c *Cluster) findVMToChange(r *request, anyOf ...string) (*vm, error) {
	v, err := c.findVMForTask(r, anyOf...)
	if err != nil {
		return nil, err
	}
	if truthy(r.params["skiplock"]) {
		return v, nil
	}
	return v, v.lockError()
}

// checkChangeAllowed records a violation if the client should not be changing v.
func (c *Cluster) checkChangeAllowed(r *request, v *vm) {
	switch {
	case v.isTemplate():
		c.addViolation("%s %s would change a template", r.method, r.path)
	case v.foreign:
		c.addViolation("%s %s would change somebody else's VM", r.method, r.path)
	case v.config["lock"] == "clone":
		c.addViolation("%s %s came before the clone had finished", r.method, r.path)
	}
}

func (v *vm) destroyError() error {
	switch {
	case truthy(v.config["protection"]):
		return fmt.Errorf("can't remove VM %d - protection mode enabled", v.id)
	case v.running:
		return fmt.Errorf("VM %d is running - destroy failed", v.id)
	}
	return nil
}

func (c *Cluster) destroy(r *request) (any, error) {
	v, err := c.findVMForTask(r, "VM.Allocate")
	if err != nil {
		return nil, err
	}
	if v.running && !truthy(v.config["protection"]) {
		c.addViolation("VM %d was to be deleted while it ran", v.id)
	}
	if err := v.destroyError(); err != nil {
		return nil, err
	}
	if v.ha != nil && !truthy(r.params["purge"]) {
		return nil, fmt.Errorf("unable to remove VM %d - used in HA resources and purge parameter not set", v.id)
	}
	return c.startVMTask(r, v, "qmdestroy", func(t *task) error {
		if err := cmp.Or(v.destroyError(), v.lockErrorUnlessHibernated(), c.readOnlyError(v)); err != nil {
			return err
		}
		fault := c.takeFault(func(f *Fault) bool { return f.Kind == DiskStays })
		if fault.Kind == DiskStays {
			c.leaveVolume(t, v)
		}
		// The id stays taken for a moment after the disks and the rights have gone.
		v.config = map[string]string{"lock": "destroyed"}
		v.pool = ""
		if t.fault.Kind == DestroyKilled {
			return errKilled
		}
		err := c.sleepUnlocked(c.config.TaskDelay)
		c.remove(v)
		return err
	}), nil
}

func (c *Cluster) migrate(r *request) (any, error) {
	v, err := c.findVMToChange(r, "VM.Migrate")
	target := r.params["target"]
	storage := r.params["targetstorage"]
	switch {
	case err != nil:
		return nil, err
	case target == v.node:
		return nil, badParameter("target", "target is local node.")
	case !slices.Contains(c.config.Nodes, target):
		return nil, fmt.Errorf("no such cluster node '%s'", target)
	case v.running && !truthy(r.params["online"]):
		return nil, errors.New("can't migrate running VM without --online")
	}
	if storage != "" {
		if err := cmp.Or(c.require(r, vmPath(v.id), "VM.Config.Disk"), c.require(r, "/storage/"+storage, "Datastore.AllocateSpace")); err != nil {
			return nil, err
		}
	}
	return c.startTask(r, "qmigrate", func(t *task) error {
		if c.vms[v.id] != v || v.node != t.node {
			return noConfig(t.node, v.id)
		}
		if err := v.lockError(); err != nil {
			return err
		}
		drives, err := c.drivesAfterMove(v, target, storage)
		if err != nil {
			t.logf("ERROR: %v", err)
			return errors.New("migration aborted")
		}
		v.config["lock"] = "migrate"
		err = cmp.Or(c.sleepUnlocked(c.config.TaskDelay), t.faultError())
		if !errors.Is(err, errKilled) {
			delete(v.config, "lock")
		}
		if err == nil {
			v.node = target
			for key, drive := range drives {
				v.config[key] = drive
			}
		}
		return err
	}), nil
}

func (c *Cluster) drivesAfterMove(v *vm, target, storage string) (map[string]string, error) {
	if iso := c.localISO(v); iso != "" {
		return nil, fmt.Errorf("can't migrate local disk '%s': local cdrom image", iso)
	}
	drives := map[string]string{}
	for _, key := range v.disks() {
		drive := v.config[key]
		from, _ := c.storageOn(v.node, storageOf(drive))
		if from.Shared {
			continue
		}
		if v.linked {
			return nil, fmt.Errorf("can't migrate '%s' as it's a clone of a base image", volumeOf(drive))
		}
		to, err := c.storageOn(target, cmp.Or(storage, from.ID))
		if err != nil {
			return nil, err
		}
		drives[key] = strings.Replace(drive, from.ID+":", to.ID+":", 1)
	}
	return drives, nil
}
