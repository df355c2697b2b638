package vcsim

import (
	"slices"
	"strings"
)

// lookup is something by which VMs are found, so that no call searches them all.
type lookup struct{ by, value string }

func byUUID(uuid string) lookup         { return lookup{"uuid", strings.ToLower(uuid)} }
func byInstanceUUID(uuid string) lookup { return lookup{"instance", strings.ToLower(uuid)} }
func byMAC(mac string) lookup           { return lookup{"mac", mac} }
func byName(folder ref, name string) lookup {
	return lookup{folder.Value, strings.ToLower(name)}
}

// reindex files m as it is now.
func (v *VCenter) reindex(m *vm) {
	v.unindex(m)
	m.lookups = []lookup{byUUID(m.uuid), byInstanceUUID(m.instanceUUID), byName(m.folder, m.name)}
	for _, mac := range m.macs() {
		m.lookups = append(m.lookups, byMAC(mac))
	}
	for _, key := range m.lookups {
		v.index[key] = append(v.index[key], m)
	}
}

func (v *VCenter) unindex(m *vm) {
	for _, key := range m.lookups {
		v.index[key] = slices.DeleteFunc(v.index[key], func(other *vm) bool { return other == m })
		if len(v.index[key]) == 0 {
			delete(v.index, key)
		}
	}
	m.lookups = nil
	v.touch(m.self)
}
