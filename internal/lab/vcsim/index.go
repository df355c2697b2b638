package vcsim

import (
	"slices"
	"strings"
)

// indexKey is a key in the index of VMs, which spares lookups a scan of every VM.
type indexKey struct{ by, value string }

func byUUID(uuid string) indexKey         { return indexKey{"uuid", strings.ToLower(uuid)} }
func byInstanceUUID(uuid string) indexKey { return indexKey{"instance", strings.ToLower(uuid)} }
func byMAC(mac string) indexKey           { return indexKey{"mac", mac} }
func byName(folder ref, name string) indexKey {
	return indexKey{folder.Value, strings.ToLower(name)}
}

// reindex updates m's entries in the index.
func (v *VCenter) reindex(m *vm) {
	v.unindex(m)
	m.indexKeys = []indexKey{byUUID(m.uuid), byInstanceUUID(m.instanceUUID), byName(m.folder, m.name)}
	for _, mac := range m.macs() {
		m.indexKeys = append(m.indexKeys, byMAC(mac))
	}
	for _, key := range m.indexKeys {
		v.index[key] = append(v.index[key], m)
	}
}

func (v *VCenter) unindex(m *vm) {
	for _, key := range m.indexKeys {
		v.index[key] = slices.DeleteFunc(v.index[key], func(other *vm) bool { return other == m })
		if len(v.index[key]) == 0 {
			delete(v.index, key)
		}
	}
	m.indexKeys = nil
	v.markChanged(m.self)
}
