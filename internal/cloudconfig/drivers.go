package cloudconfig

import (
	"maps"
	"slices"
	"strings"

	"example.com/muster/machine"
)

// driverReader reads the keys of one hypervisor driver into a Spec.
type driverReader struct {
	// readProvider sets the driver's settings to the provider's endpoint alone.
	readProvider func(r *resolver, s section, spec *machine.Spec)
	// readMachine sets the driver's settings for one machine, and reports whether
	// that is of a kind that Muster builds.
	readMachine func(r *resolver, m machineConfig, spec *machine.Spec) bool
	// readGuest reads how the machine's guest is reached and set up.
	readGuest func(r *resolver, m machineConfig, spec *machine.Spec)
}

// driverReaders is the table of drivers, by their names in a provider.
func driverReaders() map[string]driverReader {
	return map[string]driverReader{
		machine.ProxmoxDriver: proxmoxReader(),
		machine.VMwareDriver:  vmwareReader(),
	}
}

// driverKeys has, for each driver, the top-level keys that only it reads. It is apart
// from driverReaders because the readers themselves look keys up.
func driverKeys() map[string][]string {
	return map[string][]string{
		machine.ProxmoxDriver: slices.AppendSeq(strings.Fields(proxmoxKeys), maps.Keys(qemuKeys())),
		machine.VMwareDriver:  strings.Fields(vmwareKeys),
	}
}

// Drivers lists the drivers whose providers can be read, in order of name.
func Drivers() []string { return slices.Sorted(maps.Keys(driverReaders())) }

func isSupported(driver string) bool {
	_, supported := driverReaders()[driver]
	return supported
}

func proxmoxReader() driverReader {
	return driverReader{
		readProvider: func(r *resolver, s section, spec *machine.Spec) {
			spec.Proxmox = &machine.Proxmox{Endpoint: readProxmoxEndpoint(s), IDRange: r.muster.idRange}
		},
		readMachine: func(r *resolver, m machineConfig, spec *machine.Spec) bool {
			spec.Proxmox = r.readProxmox(m)
			return spec.Proxmox != nil
		},
		readGuest: (*resolver).readProxmoxGuest,
	}
}

func vmwareReader() driverReader {
	return driverReader{
		readProvider: func(_ *resolver, s section, spec *machine.Spec) {
			spec.VSphere = &machine.VSphere{Endpoint: readVSphereEndpoint(s)}
		},
		readMachine: func(r *resolver, m machineConfig, spec *machine.Spec) bool {
			spec.VSphere = r.readVSphere(m)
			return true
		},
		readGuest: (*resolver).readVSphereGuest,
	}
}
