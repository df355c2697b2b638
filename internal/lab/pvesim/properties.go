package pvesim

import (
	"slices"
	"strings"

	"github.com/google/uuid"
)

// property returns one value of a property list such as "a,b=c". The key "" selects the
// part that has no key.
func property(list, key string) string {
	for part := range strings.SplitSeq(list, ",") {
		name, value, named := strings.Cut(part, "=")
		if !named && key == "" {
			return part
		}
		if named && name == key {
			return value
		}
	}
	return ""
}

// rewriteProperties returns a property list with first in front, without the keys in
// drop, and with the rest sorted, as Proxmox prints it.
func rewriteProperties(list, first string, drop ...string) string {
	var rest []string
	for part := range strings.SplitSeq(list, ",") {
		name, _, named := strings.Cut(part, "=")
		if named && !slices.Contains(drop, name) {
			rest = append(rest, part)
		}
	}
	slices.Sort(rest)
	return strings.Join(append([]string{first}, rest...), ",")
}

func withNewUUID(smbios string) string {
	return rewriteProperties(smbios, "uuid="+uuid.NewString(), "uuid")
}
