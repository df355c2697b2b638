package machine

import (
	"strings"
	"time"
)

// VM is a virtual machine as it was when it was read from its hypervisor.
type VM struct {
	// ID is the hypervisor's handle. Proxmox reuses ids, so it is no identity.
	ID       string   `json:"id"`
	Name     string   `json:"name"`
	Identity Identity `json:"identity"`
	// Running is set while the guest executes, so not for a VM that is Suspended.
	Running   bool       `json:"running,omitempty"`
	Suspended Suspension `json:"suspended,omitempty"`
	// Starting is set while the task that starts the VM may yet fail, though the
	// VM may show as Running. PowerOn waits for that task's result.
	Starting bool `json:"starting,omitempty"`
	Template bool `json:"template,omitempty"`
	// CloudInit is set when the VM has a cloud-init drive.
	CloudInit bool `json:"cloud_init,omitempty"`
	// Protected is the hypervisor's own guard against deletion.
	Protected bool `json:"protected,omitempty"`
	// Marker is nil on a VM that Muster never marked.
	Marker *Marker `json:"marker,omitempty"`
}

// Identity is what a guest can show to prove which VM it runs in.
type Identity struct {
	UUID string `json:"uuid,omitempty"`
	// MACs are in NIC order, in lower case with colons.
	MACs []string `json:"macs,omitempty"`
}

// Marked reports whether vm carries a marker for that machine which was written
// for this very VM, whoever the owner is. A copy of a marked VM does not: a clone
// has another UUID, and a replica or a restored backup has another id.
func (vm VM) Marked(name string) bool {
	m := vm.Marker
	if m == nil || vm.Template && !m.Template || !strings.EqualFold(m.Name, name) {
		return false
	}
	if m.UUID != "" && !strings.EqualFold(m.UUID, vm.Identity.UUID) {
		return false
	}
	return m.VMID == "" || m.VMID == vm.ID
}

// IsReplica reports whether vm has the marker and the UUID of another VM, as a
// replica does, or a backup that was restored under a new id.
func (vm VM) IsReplica() bool {
	m := vm.Marker
	if m == nil || m.UUID == "" || m.VMID == "" {
		return false
	}
	return strings.EqualFold(m.UUID, vm.Identity.UUID) && m.VMID != vm.ID
}

// OwnedBy reports whether vm is owner's machine of that name.
func (vm VM) OwnedBy(owner, name string) bool {
	return vm.Marked(name) && vm.Marker.Owner == owner
}

// CloneProgress is the state that one poll of a clone passes to the next. It is a hint
// that a crash may lose, so a clone must be findable without it.
type CloneProgress struct {
	// Task is the hypervisor's task, while its outcome is unknown.
	Task string `json:"task,omitempty"`
	// VMID is the id that Task is cloning to.
	VMID string `json:"vmid,omitempty"`
	// FailedTasks counts tasks of this clone that ended in an error.
	FailedTasks int `json:"failed_tasks,omitempty"`
	// IdleLockSince is when a lock was first seen with no task behind it.
	IdleLockSince time.Time `json:"idle_lock_since,omitzero"`
}
