package proxmox

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// rootOnlyKeys are the settings that Proxmox has no privilege for.
const rootOnlyKeys = `affinity amd-sev arch args hookscript hugepages intel-tdx ivshmem keephugepages parallel
	spice_enhancements vmgenid`

// rights is what it takes to clone a template and give the clone its settings.
type rights struct {
	version int
	// onVM are privileges on the new VM, and elsewhere those on other paths.
	onVM      []string
	elsewhere []need
	// rootOnly names the settings that no privilege allows.
	rootOnly []string
}

func rightsFor(version int, template, settings map[string]string) rights {
	r := rights{version: version}
	for _, key := range slices.Sorted(maps.Keys(template)) {
		// From version 8, a clone takes the rights to the host's devices that it inherits.
		if version >= 8 && !r.addHostDevice(key, template[key]) {
			r.rootOnly = append(r.rootOnly, "the template's `"+key+"`")
		}
	}
	changes := differences(template, settings)
	for _, key := range words(changes["delete"]) {
		changes[key] = ""
	}
	delete(changes, "delete")
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		// A device that is replaced or removed takes the same rights as a new one.
		if !r.addKey(key) || !r.addDevice(key, template[key]) || !r.addDevice(key, changes[key]) || !r.addVolume(key, changes[key]) {
			r.rootOnly = append(r.rootOnly, "`"+key+"`")
		}
	}
	for key, value := range settings {
		if growthTarget(key, value) > sizeOf(parseDrive(template[key])) {
			r.onVM = append(r.onVM, "VM.Config.Disk")
		}
	}
	return r
}

func (r *rights) addOn(path, privilege string) {
	r.elsewhere = append(r.elsewhere, need{[]string{path}, []string{privilege}})
}

// addKey adds what a key takes whatever its value. Like the other add methods, it
// reports false if only root will do.
func (r *rights) addKey(key string) bool {
	switch kind := keyPrefix(key); {
	case isOneOf(kind, rootOnlyKeys), kind == "rng" && r.version < 8:
		return false
	case kind == "startup":
		r.addOn("/", "Sys.Modify")
	case isOneOf(kind, "boot bootdisk unused virtiofs vmstatestorage"):
		r.onVM = append(r.onVM, "VM.Config.Disk")
	case isOneOf(kind, "cores cpu cpulimit cpuunits numa smp sockets vcpus"):
		r.onVM = append(r.onVM, "VM.Config.CPU")
	case isOneOf(kind, "allow-ksm balloon memory shares"):
		r.onVM = append(r.onVM, "VM.Config.Memory")
	case kind == "net", kind == "ipconfig" && r.version < 8:
		r.onVM = append(r.onVM, "VM.Config.Network")
	case isOneOf(kind, "cicustom cipassword citype ciupgrade ciuser ipconfig nameserver searchdomain sshkeys"):
		r.onVM = append(r.onVM, "VM.Config.Cloudinit or VM.Config.Network")
	case isOneOf(kind, "acpi audio hostpci hotplug kvm machine rng scsihw serial smbios tablet usb vga watchdog"):
		r.onVM = append(r.onVM, "VM.Config.HWType")
	}
	return true
}

// addDevice adds what depends on the kind of device.
func (r *rights) addDevice(key, value string) bool {
	switch drive := parseDrive(value); {
	case value == "":
		return true
	case keyPrefix(key) == "serial":
		return value == "socket"
	case !isDrive(key):
		return r.addHostDevice(key, value)
	case drive.isCloudInitDrive():
		r.onVM = append(r.onVM, "VM.Config.Cloudinit", "VM.Config.CDROM")
	case drive["media"] == "cdrom":
		r.onVM = append(r.onVM, "VM.Config.CDROM")
	default:
		r.onVM = append(r.onVM, "VM.Config.Disk")
	}
	return true
}

// addVolume adds what it takes to put a volume into a drive.
func (r *rights) addVolume(key, value string) bool {
	switch drive := parseDrive(value); {
	case !isDrive(key):
	case strings.HasPrefix(drive[""], "/"):
		return false
	case drive[""] == "cdrom":
		r.addOn("/", "Sys.Console")
	case allocation.MatchString(drive[""]):
		r.addOn("/storage/"+drive.storage(), "Datastore.AllocateSpace")
	}
	return true
}

// addHostDevice adds the right to use one of the host's devices. Anybody but root
// can have that only through a mapping.
func (r *rights) addHostDevice(key, value string) bool {
	device := parseProperties(value)
	host := cmp.Or(device["host"], device[""])
	switch kind := keyPrefix(key); {
	case kind == "usb" && strings.EqualFold(host, "spice"):
	case isOneOf(kind, "usb hostpci") && (host != "" || device["romfile"] != ""):
		return false
	case kind == "usb":
		r.addOn("/mapping/usb/"+device["mapping"], "Mapping.Use")
	case kind == "hostpci":
		r.addOn("/mapping/pci/"+device["mapping"], "Mapping.Use")
	case kind == "virtiofs":
		r.addOn("/mapping/dir/"+cmp.Or(device["dirid"], device[""]), "Mapping.Use")
	case kind == "rng" && cmp.Or(device["source"], device[""]) == "/dev/hwrng":
		r.addOn("/mapping/hwrng", "Mapping.Use")
	}
	return true
}
