package proxmox

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// scalar is a value that Proxmox sends as a string or a number, by version.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	// A large cluster's list has tens of thousands of these.
	if bytes.IndexByte(data, '\\') < 0 && string(data) != "null" {
		*s = scalar(bytes.Trim(data, `"`))
		return nil
	}
	var text string
	if json.Unmarshal(data, &text) != nil {
		text = string(data)
	}
	*s = scalar(text)
	return nil
}

func (s scalar) truthy() bool { return truthy(string(s)) }

func (s scalar) number() int {
	n, _ := strconv.Atoi(string(s))
	return n
}

func truthy(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(value))
}

// properties is a list such as "local:32,discard=on". The part without a name is
// under the key "".
type properties map[string]string

func parseProperties(list string) properties {
	p := properties{}
	for part := range strings.SplitSeq(list, ",") {
		if name, value, named := strings.Cut(strings.TrimSpace(part), "="); named {
			p[name] = value
		} else if name != "" {
			p[""] = name
		}
	}
	return p
}

// moveToDefaultKey moves the values of those keys to the part without a name.
func (p properties) moveToDefaultKey(keys ...string) properties {
	for _, key := range keys {
		if value, ok := p[key]; ok {
			p[""] = value
			delete(p, key)
		}
	}
	return p
}

// with returns p overlaid by other.
func (p properties) with(other properties) properties {
	merged := maps.Clone(p)
	maps.Copy(merged, other)
	return merged
}

func (p properties) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(p)) {
		parts = append(parts, strings.TrimPrefix(name+"="+p[name], "="))
	}
	return strings.Join(parts, ",")
}

// keyPrefix is a key without its index: "net" for "net0".
func keyPrefix(key string) string { return strings.TrimRight(key, "0123456789") }

func isOneOf(word, words string) bool { return slices.Contains(strings.Fields(words), word) }

func isDrive(key string) bool {
	return isOneOf(keyPrefix(key), "ide sata scsi virtio efidisk tpmstate")
}

// parseDrive puts the volume under the key "".
func parseDrive(list string) properties {
	return parseProperties(list).moveToDefaultKey("file", "volume")
}

func (p properties) isCloudInitDrive() bool {
	volume, _, _ := strings.Cut(p[""][strings.LastIndexAny(p[""], ":/")+1:], ".")
	return volume == "cloudinit" || strings.HasPrefix(volume, "vm-") && strings.HasSuffix(volume, "-cloudinit")
}

// isDisk tells a drive with a volume of its own from an empty slot or a CD.
func (p properties) isDisk() bool { return p[""] != "" && p["media"] != "cdrom" }

func (p properties) storage() string {
	if storage, _, ok := strings.Cut(p[""], ":"); ok && !strings.HasPrefix(storage, "/") {
		return storage
	}
	return ""
}

const nicModels = "e1000 e1000-82540em e1000-82544gc e1000-82545em e1000e i82551 i82557b i82559er ne2k_isa ne2k_pci pcnet rtl8139 virtio vmxnet3"

// parseNIC puts the model under the key "" and the address under "macaddr",
// however they were spelt.
func parseNIC(list string) properties {
	p := parseProperties(list).moveToDefaultKey("model")
	for _, model := range strings.Fields(nicModels) {
		if mac, ok := p[model]; ok {
			p[""] = model
			p["macaddr"] = mac
			delete(p, model)
		}
	}
	p["macaddr"] = strings.ToUpper(p["macaddr"])
	if p["macaddr"] == "" {
		delete(p, "macaddr")
	}
	return p
}

func agentEnabled(list string) bool {
	return truthy(parseProperties(list).moveToDefaultKey("enabled")[""])
}
