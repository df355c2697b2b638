package drift

import (
	"cmp"
	"strconv"
	"strings"

	"example.com/muster/machine"
)

func (c collector) vSphereClone(v *machine.VSphere) {
	if v == nil {
		return
	}
	c.text("clonefrom", v.Template)
	c.text("clonefrom_datacenter", v.TemplateDatacenter)
	c.flag("snapshot", v.Linked)
	c.text("datacenter", v.Datacenter)
	c.text("folder", v.Folder)
	c.text("cluster", v.Cluster)
	c.text("resourcepool", v.ResourcePool)
	c.text("host", v.Host)
	c.text("datastore", v.Datastore)
}

func (c collector) vSphereVM(v *machine.VSphere) {
	if v == nil {
		return
	}
	hardware := v.Hardware
	c.number("num_cpus", int64(hardware.CPUs))
	c.number("cores_per_socket", int64(hardware.CoresPerSocket))
	c.text("memory", Megabytes(hardware.MemoryMiB))
	c.number("hardware_version", int64(hardware.Version))
	c.optional("cpu_hot_add", hardware.CPUHotAdd)
	c.optional("cpu_hot_remove", hardware.CPUHotRemove)
	c.optional("mem_hot_add", hardware.MemoryHotAdd)
	c.optional("nested_hv", hardware.NestedHV)
	c.optional("vpmc", hardware.VPMC)
	c.private("annotation", v.Annotation)
	for key, value := range v.ExtraConfig {
		c.values["extra_config."+key] = digest(c.salt, value)
	}
	c.devices(hardware)
}

// Megabytes writes a vCenter profile's memory, or "" for none.
func Megabytes(mib int64) string {
	if mib == 0 {
		return ""
	}
	return strconv.FormatInt(mib, 10) + "MB"
}

// Gigabytes writes a vCenter profile's disk size, or "" for none.
func Gigabytes(kib int64) string {
	if kib == 0 {
		return ""
	}
	return strconv.FormatFloat(float64(kib)/(1<<20), 'f', -1, 64)
}

// DeviceKey is the profile's key for a device, as in "devices.disk.Hard disk 2".
func DeviceKey(kind, label string) string { return "devices." + kind + "." + label }

func nicKey(nic machine.VSphereNIC) string { return DeviceKey("network", nic.Label) }

func (c collector) devices(hardware machine.VSphereHardware) {
	// A controller may be listed with no settings of its own.
	const listed = "(listed)"
	for _, nic := range hardware.NICs {
		key := nicKey(nic)
		c.text(key+".name", nic.Network)
		c.text(key+".adapter_type", nic.Adapter)
		c.text(key+".mac", nic.MAC)
	}
	for _, disk := range hardware.Disks {
		key := DeviceKey("disk", disk.Label)
		c.text(key+".size", Gigabytes(disk.SizeKiB))
		c.text(key+".mode", disk.Mode)
		c.flag(key+".thin_provision", disk.Thin)
		c.flag(key+".eagerly_scrub", disk.EagerlyScrub)
		c.text(key+".controller", disk.Controller)
		c.text(key+".datastore", disk.Datastore)
	}
	for _, controller := range hardware.SCSI {
		key := DeviceKey("scsi", controller.Label)
		c.text(key+".type", cmp.Or(controller.Type, listed))
		c.text(key+".bus_sharing", controller.BusSharing)
	}
	for _, label := range hardware.IDE {
		c.text(DeviceKey("ide", label), listed)
	}
	for _, drive := range hardware.CDs {
		key := DeviceKey("cd", drive.Label)
		// An ISO file and a client device replace each other.
		c.text(key+".iso_path", cmp.Or(drive.ISOPath, "(client device, "+drive.Mode+")"))
		c.text(key+".controller", drive.Controller)
	}
}

func (c collector) customization(spec machine.Spec) {
	if !spec.CustomizedOutside() {
		return
	}
	wanted := spec.VSphere.Customization
	if wanted.Stored != "" {
		c.text("customization_spec", wanted.Stored)
		return
	}
	c.guest(spec.Guest)
	c.text(computerNameKey, strings.ToLower(wanted.HostName))
	c.text("domain", wanted.DNSDomain)
	c.text("dns_servers", join(wanted.DNSServers))
	c.text("win_user_fullname", wanted.FullName)
	c.text("win_organization_name", wanted.Organization)
	c.secret("win_product_key", wanted.ProductKey)
	c.withheld(machine.RunOnceKey)
	for _, nic := range spec.VSphere.Hardware.NICs {
		key := nicKey(nic)
		if nic.Address.IsValid() {
			c.text(key+".ip", nic.Address.String())
			c.text(key+".gateway", join(nic.Gateways))
		}
		c.text(key+".domain", nic.Domain)
	}
}
