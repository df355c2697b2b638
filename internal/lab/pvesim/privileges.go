package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// configPrivileges lists the VM.Config privileges. A configuration call needs at least
// one of them.
func configPrivileges() []string {
	return strings.Fields(`VM.Config.Disk VM.Config.CDROM VM.Config.CPU VM.Config.Memory
		VM.Config.Network VM.Config.HWType VM.Config.Options VM.Config.Cloudinit`)
}

func (r *request) isRoot() bool { return r.caller.id == "root@pam" }

// privilegesFor lists the privileges of which one is needed to set a key. It is
// nil for a key that only root may set, as is any that Proxmox has no rule for.
func (c *Cluster) privilegesFor(key string) []string {
	kind := trailingIndex.ReplaceAllString(key, "")
	among := func(kinds string) bool { return slices.Contains(strings.Fields(kinds), kind) }
	switch {
	case driveKey.MatchString(key), among("cdrom serial usb hostpci virtiofs"):
		return configPrivileges() // checkDevice checks further, depending on the value
	case among("boot bootdisk unused vmstatestorage"):
		return []string{"VM.Config.Disk"}
	case among("cores cpu cpulimit cpuunits numa smp sockets vcpus"):
		return []string{"VM.Config.CPU"}
	case among("memory balloon shares allow-ksm"):
		return []string{"VM.Config.Memory"}
	case among("net"), among("ipconfig") && c.config.Version < 8:
		return []string{"VM.Config.Network"}
	case among("cicustom cipassword citype ciuser ciupgrade ipconfig nameserver searchdomain sshkeys"):
		return []string{"VM.Config.Cloudinit", "VM.Config.Network"}
	case among("acpi audio hotplug kvm machine scsihw smbios tablet vga watchdog"), among("rng") && c.config.Version >= 8:
		return []string{"VM.Config.HWType"}
	case among("freeze"):
		return []string{"VM.PowerMgmt"}
	case among(`agent autostart bios description keyboard localtime migrate_downtime migrate_speed
		name onboot ostype protection reboot startdate startup tags tdf template`):
		return []string{"VM.Config.Options"}
	}
	return nil
}

// checkSetting checks the right to set a key, or with an empty value to delete it.
func (c *Cluster) checkSetting(r *request, key, value string) error {
	privileges := c.privilegesFor(key)
	if privileges == nil {
		if r.isRoot() {
			return nil
		}
		return fmt.Errorf("only root can set '%s' config", key)
	}
	if err := cmp.Or(c.require(r, vmPath(r.number("vmid")), privileges...), c.checkDevice(r, key, value)); err != nil {
		return err
	}
	switch {
	case key == "startup":
		return c.require(r, "/", "Sys.Modify")
	case netKey.MatchString(key):
		return c.requireBridge(r, value)
	case driveKey.MatchString(key) && strings.HasPrefix(volumeOf(value), "/"):
		if !r.isRoot() {
			return errors.New("Only root can pass arbitrary filesystem paths.") //nolint:staticcheck,revive // Proxmox's wording
		}
	case driveKey.MatchString(key) && ownsVolume(value):
		_, err := c.storageOn(r.params["node"], storageOf(value))
		return cmp.Or(c.require(r, "/storage/"+storageOf(value), "Datastore.AllocateSpace"), err)
	}
	return nil
}

// checkDevice checks the rights that depend on what a device is.
func (c *Cluster) checkDevice(r *request, key, value string) error {
	if value == "" || r.isRoot() {
		return nil
	}
	onVM := func(privilege string) error { return c.require(r, vmPath(r.number("vmid")), privilege) }
	switch kind := trailingIndex.ReplaceAllString(key, ""); {
	case driveKey.MatchString(key) && isCloudInit(value):
		return cmp.Or(onVM("VM.Config.Cloudinit"), onVM("VM.Config.CDROM"))
	case kind == "cdrom", driveKey.MatchString(key) && property(value, "media") == "cdrom":
		return onVM("VM.Config.CDROM")
	case driveKey.MatchString(key):
		return onVM("VM.Config.Disk")
	case kind == "serial" && value != "socket":
		return fmt.Errorf("only root can modify '%s' config for real devices", key)
	case kind == "serial", kind == "usb", kind == "hostpci", kind == "rng":
		return cmp.Or(c.checkHostAccess(r, key, value), onVM("VM.Config.HWType"))
	case kind == "virtiofs":
		return cmp.Or(onVM("VM.Config.Disk"), c.checkHostAccess(r, key, value))
	}
	return nil
}

// checkHostAccess checks the right to a device of the host's. From version 8,
// even a clone needs it.
func (c *Cluster) checkHostAccess(r *request, key, value string) error {
	if r.isRoot() {
		return nil
	}
	host := cmp.Or(property(value, "host"), property(value, ""))
	switch kind := trailingIndex.ReplaceAllString(key, ""); {
	case kind == "usb" && strings.EqualFold(host, "spice"):
		return nil
	case kind == "usb" && host != "":
		return fmt.Errorf("only root can set '%s' config for real devices", key)
	case kind == "usb":
		return c.require(r, "/mapping/usb/"+property(value, "mapping"), "Mapping.Use")
	case kind == "hostpci" && host != "":
		return fmt.Errorf("only root can set '%s' config for non-mapped devices", key)
	case kind == "hostpci":
		return c.require(r, "/mapping/pci/"+property(value, "mapping"), "Mapping.Use")
	case kind == "rng" && cmp.Or(property(value, "source"), property(value, "")) == "/dev/hwrng":
		return c.require(r, "/mapping/hwrng", "Mapping.Use")
	case kind == "virtiofs":
		return c.require(r, "/mapping/dir/"+cmp.Or(property(value, "dirid"), property(value, "")), "Mapping.Use")
	}
	return nil
}
