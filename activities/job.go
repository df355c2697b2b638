package activities

import "example.com/muster/machine"

// Job is what a workflow knows about its machine. It is the input of most steps.
type Job struct {
	Spec machine.Spec `json:"spec"`
	// Owner and Token go into the marker of a new clone.
	Owner string `json:"owner,omitempty"`
	Token string `json:"token,omitempty"`
	// Requester goes there too.
	Requester machine.Person `json:"requester,omitzero"`
	// VM is the latest look at the machine; it has no marker until there is one.
	// An enrolled machine has no VM, so its marker lives only here.
	VM machine.VM `json:"vm,omitzero"`

	// Bottleneck names the storage or host that the clone contends for, if one is
	// still to be made.
	Bottleneck string `json:"bottleneck,omitempty"`
	// Replace lists the fingerprints that the user has permitted to be removed.
	Replace []string `json:"replace,omitempty"`
	// IDWasFree goes into the marker of a new clone.
	IDWasFree bool `json:"id_was_free,omitempty"`
	// Lease goes into the marker of a new clone.
	Lease LeaseOrder `json:"lease,omitzero"`
	// LocalSystem is set once the profile's service account has been given up.
	LocalSystem bool `json:"local_system,omitempty"`
	// Existing is set for a machine that Muster did not clone.
	Existing *Existing `json:"existing,omitempty"`
}

// Existing is what Enroll found on a machine, and is to leave as it is.
type Existing struct {
	KeepInstall bool `json:"keep_install,omitempty"`
	KeepAccount bool `json:"keep_account,omitempty"`
	// KeyAccepted and MinionRunning are not undone by a failure.
	KeyAccepted   bool `json:"key_accepted,omitempty"`
	MinionRunning bool `json:"minion_running,omitempty"`
	// OwnVM is set if the guest runs in a VM of ours, whose marker must follow its key.
	OwnVM *OwnVM `json:"own_vm,omitempty"`
}

// Report is the result of most steps.
type Report struct {
	VM       machine.VM `json:"vm,omitzero"`
	Warnings []string   `json:"warnings,omitempty"`
	// RestartFrom is the guest's boot, when it must restart before going on.
	RestartFrom string `json:"restart_from,omitempty"`
	// Skipped is set when another run had already made the machine ready.
	Skipped bool `json:"skipped,omitempty"`
}

// Readdresses reports whether the guest first answers on the template's address,
// which all its clones share, and has yet to move to its own.
func (j Job) Readdresses() bool {
	final := finalAddress(j.Spec)
	moved := j.VM.Marker != nil && j.VM.Marker.Address == final
	return j.Spec.Deploy && !j.Spec.CustomizedOutside() && final != "" && j.Spec.Guest.Address != "" && j.Spec.Guest.Address != final && !moved
}

// finalAddress is the static address that the guest is to be given, or "".
func finalAddress(spec machine.Spec) string {
	if prefix := spec.Guest.Network.Address; prefix.IsValid() {
		return prefix.Addr().String()
	}
	return ""
}
