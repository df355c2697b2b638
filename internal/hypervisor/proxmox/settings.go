package proxmox

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	pve "github.com/luthermonson/go-proxmox"

	"example.com/muster/machine"
)

var (
	// allocation is a volume written as storage:GiB, which Proxmox makes anew each
	// time that it is sent.
	allocation = regexp.MustCompile(`^[^:/]+:(\d+(?:\.\d+)?)$`)
	diskSize   = regexp.MustCompile(`^(\d+(?:\.\d+)?)([KMGT]?)$`)
	// encodedKeys is text that is percent-encoded already: a plain key has a space.
	encodedKeys = regexp.MustCompile(`^[-%\w.!~*'()]*$`)
)

func words(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' || r == ' ' })
}

// checkSettings refuses what is no setting, or would cost a VM its marker.
func checkSettings(settings map[string]string) error {
	refuse := func(key, why string) error {
		return machine.Fail(machine.BadInput, "`%s` cannot be set from a profile: %s", key, why).WithRemedy("Remove `%s` from the profile.", key)
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		switch {
		case isOneOf(key, "digest force lock node revert skiplock vmid"):
			return refuse(key, "it steers the request rather than describing the VM")
		case isOneOf(key, "cipassword description name"):
			return refuse(key, "Muster sends it by itself")
		case key == "template" && truthy(settings[key]):
			return refuse(key, "a template cannot be started")
		}
	}
	for _, key := range words(settings["delete"]) {
		if _, set := settings[key]; set || isOneOf(key, "description lock name smbios1") {
			return refuse("delete", "it names "+key+", which the VM is to have")
		}
	}
	return nil
}

// checkBalloon refuses settings that would leave a clone of template with a balloon
// above its memory.
func checkBalloon(template, settings map[string]string) error {
	changes := differences(template, settings)
	resulting := func(key string) (value, origin string) {
		switch {
		case slices.Contains(words(changes["delete"]), key), changes[key] == "" && template[key] == "":
			return "", "Proxmox's default"
		case changes[key] != "":
			return changes[key], "the profile"
		}
		return template[key], "the template"
	}
	balloon, balloonOrigin := resulting("balloon")
	memory, memoryOrigin := resulting("memory")
	memory = cmp.Or(parseProperties(memory).moveToDefaultKey("current")[""], "512")
	if limit := scalar(memory).number(); limit == 0 || scalar(balloon).number() <= limit {
		return nil
	}
	return machine.Fail(machine.BadInput, "`balloon` (%s, from %s) is above `memory` (%s, from %s)", balloon, balloonOrigin, memory, memoryOrigin).
		WithRemedy("Set `balloon` in the profile to no more than `memory`, or to 0.")
}

// differences returns what to send so that config comes to have settings.
func differences(config, settings map[string]string) params {
	changes := params{}
	var deletions []string
	for key, want := range settings {
		if key == "cdrom" {
			key = "ide2"
			want = parseDrive(want).with(properties{"media": "cdrom"}).String()
		}
		switch {
		case key == "delete":
			deletions = append(deletions, words(want)...)
		case key == "template":
		case want == "" && key != "smbios1":
			deletions = append(deletions, key)
		default:
			if value, differs := resolve(key, config[key], want); differs {
				changes[key] = value
			}
		}
	}
	deletions = slices.DeleteFunc(deletions, func(key string) bool { return config[key] == "" })
	slices.Sort(deletions)
	if len(deletions) > 0 {
		changes["delete"] = strings.Join(deletions, ",")
	}
	return changes
}

// resolve returns the value that turns have into want, and whether it is needed.
func resolve(key, have, want string) (value string, differs bool) {
	changed := func(from, to properties) (string, bool) { return to.String(), !maps.Equal(from, to) }
	switch {
	case keyPrefix(key) == "net":
		return changed(parseNIC(have), parseNIC(have).with(parseNIC(want)))
	case isDrive(key):
		return changed(parseDrive(have), resolveDrive(key, parseDrive(have), parseDrive(want)))
	case key == "smbios1":
		// The UUID is how the marker knows its VM.
		current := parseProperties(have)
		return changed(current, parseProperties(want).with(properties{"uuid": current["uuid"]}))
	case key == "sshkeys":
		if !encodedKeys.MatchString(want) {
			want = pve.EncodeSSHKeys(want)
		}
		return want, have != want
	case key == "tags":
		return want, !slices.Equal(tagSet(have), tagSet(want))
	case key == "vmgenid" && want == "1":
		return want, have == "" // 1 asks for a new one each time
	}
	return want, have != want
}

func tagSet(list string) []string {
	tags := words(strings.ToLower(list))
	slices.Sort(tags)
	return slices.Compact(tags)
}

func resolveDrive(key string, have, want properties) properties {
	switch {
	case want.isCloudInitDrive() && have.isCloudInitDrive():
		return have
	case have.isDisk() && (allocation.MatchString(want[""]) || want[""] == "" || want[""] == have[""]):
		if isOneOf(keyPrefix(key), "efidisk tpmstate") {
			return have // their options describe how the volume was made
		}
		// The volume that is there stays, and takes on the options that can change.
		for _, fixed := range []string{"", "format", "import-from", "size"} {
			delete(want, fixed)
		}
		return have.with(want)
	case want[""] == have[""]:
		return have.with(want)
	}
	return want
}

// growthTarget is the size in bytes that a setting asks of a disk, or 0.
func growthTarget(key, setting string) int64 {
	drive := parseDrive(setting)
	if !isOneOf(keyPrefix(key), "ide sata scsi virtio") || !drive.isDisk() {
		return 0
	}
	if match := allocation.FindStringSubmatch(drive[""]); match != nil {
		drive["size"] = match[1] + "G"
	}
	// Proxmox allocates whole KiB.
	return sizeOf(drive) &^ 1023
}

func sizeOf(drive properties) int64 {
	match := diskSize.FindStringSubmatch(drive["size"])
	if match == nil {
		return 0
	}
	size, _ := strconv.ParseFloat(match[1], 64)
	if match[2] != "" {
		size *= math.Pow(1024, float64(strings.Index("KMGT", match[2])+1))
	}
	return int64(min(size, 1<<62))
}

func formatSize(bytes int64) string {
	unit := ""
	for _, next := range "KMG" {
		if bytes%1024 != 0 {
			break
		}
		bytes /= 1024
		unit = string(next)
	}
	return strconv.FormatInt(bytes, 10) + unit
}
