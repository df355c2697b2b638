package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// leaveVolume keeps one of a deleted VM's volumes: its cloud-init drive, if it has one.
func (c *Cluster) leaveVolume(t *task, v *vm) {
	disks := v.disks()
	if len(disks) == 0 {
		return
	}
	index := slices.IndexFunc(disks, func(key string) bool { return isCloudInit(v.config[key]) })
	volume := volumeOf(v.config[disks[max(index, 0)]])
	c.leftovers = append(c.leftovers, volume)
	const line = "Could not remove disk '%s', check manually: the volume is in use"
	if c.config.Version >= 9 {
		t.warnf(line, volume)
	} else {
		t.logf(line, volume)
	}
}

// checkLeftovers fails a clone whose cloud-init volume exists already. Other volumes
// cannot collide, because they take the next free number.
func (c *Cluster) checkLeftovers(job cloneJob) error {
	for _, key := range job.source.disks() {
		drive := job.source.config[key]
		volume := volumeOf(cloudInitDrive(cmp.Or(job.storage, storageOf(drive)), job.id))
		if isCloudInit(drive) && slices.Contains(c.leftovers, volume) {
			return fmt.Errorf("disk image '/var/lib/vz/images/%d/vm-%[1]d-cloudinit.qcow2' already exists", job.id)
		}
	}
	return nil
}

// Leftovers lists the volumes that outlived their VM.
func (c *Cluster) Leftovers() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.leftovers)
}

// FreeLeftovers removes the volumes that Leftovers lists, as an operator would.
func (c *Cluster) FreeLeftovers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leftovers = nil
}

// SetVolumeSize resizes a drive's volume on its storage, which the size in the
// VM's configuration does not follow. Clones get the same mismatch.
func (c *Cluster) SetVolumeSize(id int, drive string, bytes int64) error {
	return c.withVM(id, func(v *vm) error {
		if v.volumeSizes == nil {
			v.volumeSizes = map[string]int64{}
		}
		v.volumeSizes[drive] = bytes
		return nil
	})
}

func (v *vm) volumeSize(drive string) int64 {
	if size, ok := v.volumeSizes[drive]; ok {
		return size
	}
	size, _ := parseSize(property(v.config[drive], "size"))
	return size
}

// localISO returns an image in one of v's CD drives that other nodes cannot read, or "".
func (c *Cluster) localISO(v *vm) string {
	for _, key := range slices.Sorted(maps.Keys(v.config)) {
		drive := v.config[key]
		if !driveKey.MatchString(key) || ownsVolume(drive) || !strings.Contains(volumeOf(drive), ":") {
			continue
		}
		if storage, _ := c.storageOn(v.node, storageOf(drive)); !storage.Shared {
			return volumeOf(drive)
		}
	}
	return ""
}
