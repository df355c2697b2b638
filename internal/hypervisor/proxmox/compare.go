package proxmox

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"example.com/muster/internal/drift"
	"example.com/muster/machine"
)

// Compare returns how a half-built VM's settings differ from spec, going by the VM
// itself and by its marker's record. It changes nothing.
func (c *Client) Compare(ctx context.Context, vm machine.VM, spec machine.Spec) ([]machine.Change, error) {
	p, err := proxmoxOf(spec)
	if err != nil {
		return nil, err
	}
	if err := checkSettings(p.Settings); err != nil {
		return nil, err
	}
	r, err := c.readOwned(ctx, vm)
	if err != nil {
		return nil, err
	}
	// The record also shows what Proxmox keeps pending, and what has left the profile.
	edited := drift.Compare(*r.Marker, spec, machine.VMStage)
	for i, change := range edited {
		edited[i].Needs = r.needOf(change.Key, spec)
		if cannotUndo(change, p.Settings) {
			edited[i].Needs = machine.NeedRebuild
		}
	}
	live := r.liveChanges(p.Settings)
	_, onRecord := r.Marker.Settings[machine.VMStage]
	for i, change := range live {
		live[i].Needs = r.needOf(change.Key, spec)
		wasEdited := slices.ContainsFunc(edited, func(other machine.Change) bool { return other.Key == change.Key })
		if live[i].Needs == machine.NeedRebuild && onRecord && !wasEdited {
			// The guest was built with the profile's value, and the VM's was changed since.
			live[i].Needs = machine.NeedRestart
		}
	}
	if p.VMID != 0 && p.VMID != r.id {
		live = append(live, machine.Change{Key: "vmid", From: r.ID, To: strconv.Itoa(p.VMID), Needs: machine.NeedRebuild})
	}
	return drift.Merge(live, edited), nil
}

// liveChanges are those that Configure would make.
func (r *record) liveChanges(settings map[string]string) []machine.Change {
	var changes []machine.Change
	for key, want := range settings {
		have := r.config[key]
		grows := growthTarget(key, want) > sizeOf(parseDrive(have))
		if !grows && len(differences(r.config, map[string]string{key: want})) == 0 {
			continue
		}
		if machine.IsPrivateOnProxmox(key) || key == "sshkeys" {
			have = "one value"
			want = "another"
		}
		changes = append(changes, machine.Change{Key: key, From: have, To: want})
	}
	return changes
}

// hasBooted reports whether the guest is known to have run.
func (r *record) hasBooted() bool {
	return r.Running || r.Suspended != "" || r.Marker.Address != "" || r.Marker.Created || r.Marker.Phase.Reached(machine.Customize)
}

// needOf says what it takes to give a key of a half-built VM another value. Proxmox
// silently keeps many changes to a running VM pending, so a restart is the rule.
func (r *record) needOf(key string, spec machine.Spec) machine.Need {
	switch {
	case isOneOf(key, "hookscript onboot protection startup tags"):
		return machine.NeedNothing
	case spec.Guest.Windows != nil && isOneOf(key, "ipconfig0 nameserver searchdomain"):
		// Muster sets these inside the guest, during the customize phase.
		if r.Marker.Phase.Reached(machine.Customize) {
			return machine.NeedRebuild
		}
		return machine.NeedNothing
	case isOneOf(keyPrefix(key), "cicustom cipassword citype ciupgrade ciuser ipconfig nameserver searchdomain sshkeys"):
		if r.CloudInit && r.hasBooted() {
			return machine.NeedRebuild
		}
		return machine.NeedNothing
	case keyPrefix(key) == "net" && r.hasBooted() && replacesNIC(r.config[key], spec.Proxmox.Settings[key]):
		return machine.NeedRebuild
	}
	return machine.NeedRestart
}

// replacesNIC reports whether the guest would see a new adapter, which has none of the
// old one's settings.
func replacesNIC(have, want string) bool {
	if have == "" {
		return false
	}
	before := parseNIC(have)
	after := before.with(parseNIC(want))
	return before[""] != after[""] || before["macaddr"] != after["macaddr"]
}

// cannotUndo reports whether part of a value that was applied would stay on the VM,
// where a new clone would have the template's or the profile's.
func cannotUndo(change machine.Change, settings map[string]string) bool {
	key := change.Key
	want, inProfile := settings[key]
	switch {
	case change.From == "" || slices.Contains(words(settings["delete"]), key):
		return false
	case change.To == "":
		return true
	case key == "smbios1":
		return true // its fields are merged, and only their digest is on record
	case inProfile && want == "":
		return false
	case key != "delete" && keyPrefix(key) != "net" && !isDrive(key):
		return false
	case drift.IsDigest(change.From):
		return true
	case key == "delete":
		return slices.ContainsFunc(words(change.From), func(deleted string) bool {
			return !slices.Contains(words(want), deleted) && settings[deleted] == ""
		})
	case isDrive(key):
		return keepsDisk(key, change.From, want)
	}
	return dropsOption(parseNIC(change.From), parseNIC(want))
}

// keepsDisk reports whether the volume that one setting made is not what another asks for.
func keepsDisk(key, from, to string) bool {
	before := parseDrive(from)
	after := parseDrive(to)
	if before["media"] == "cdrom" || before.isCloudInitDrive() {
		return false
	}
	if isOneOf(keyPrefix(key), "efidisk tpmstate") || dropsOption(before, after) {
		return true
	}
	for _, option := range strings.Fields("format import-from") {
		if before[option] != after[option] {
			return true
		}
	}
	sameStorage := cmp.Or(before.storage(), after.storage()) == after.storage()
	return !sameStorage || growthTarget(key, to) < growthTarget(key, from)
}

func dropsOption(before, after properties) bool {
	for option := range before {
		if _, kept := after[option]; !kept {
			return true
		}
	}
	return false
}
