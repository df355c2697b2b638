package sim

import (
	"bytes"
	"slices"
	"strings"
)

// SameUUID reports whether a and b are the same UUID in either byte order. SMBIOS
// versions differ on the order of the bytes in the first three fields.
func SameUUID(a, b string) bool {
	fields := strings.Split(b, "-")
	for i, field := range fields[:min(3, len(fields))] {
		pairs := slices.Collect(slices.Chunk([]byte(field), 2))
		slices.Reverse(pairs)
		fields[i] = string(bytes.Join(pairs, nil))
	}
	return strings.EqualFold(a, b) || strings.EqualFold(a, strings.Join(fields, "-"))
}
