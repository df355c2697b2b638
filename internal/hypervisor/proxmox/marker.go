package proxmox

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf16"

	"example.com/muster/machine"
)

var (
	// markerText is an HTML comment, which the Notes panel does not show. One
	// that has lost its end runs to the end of its line.
	markerText  = regexp.MustCompile(`(?m)<!--\s*muster-marker\b(?:([^<>]*)-->|.*$)`)
	percentCode = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
)

// encodeMarker writes one line of ASCII with no <, > or %, which is what comes
// back unchanged from a description.
func encodeMarker(marker machine.Marker) (string, error) {
	marker.Version = machine.MarkerVersion
	data, err := json.Marshal(marker)
	if err != nil {
		return "", fmt.Errorf("encoding the marker: %w", err)
	}
	var text strings.Builder
	for _, unit := range utf16.Encode([]rune(string(data))) {
		if unit > '~' || unit == '%' {
			fmt.Fprintf(&text, `\u%04x`, unit)
		} else {
			text.WriteByte(byte(unit))
		}
	}
	return "<!-- muster-marker " + text.String() + " -->", nil
}

// withoutMarkers returns text with every marker removed. It repeats until nothing changes,
// because removing one marker, or Proxmox's decoding of percent signs, can join the parts
// of another.
func withoutMarkers(text string) string {
	for {
		decoded := percentCode.ReplaceAllStringFunc(text, func(code string) string {
			character, _ := url.PathUnescape(code)
			return character
		})
		switch {
		case markerText.MatchString(text):
			text = markerText.ReplaceAllString(text, "")
		case markerText.MatchString(decoded):
			text = decoded
		default:
			return strings.TrimRight(text, " \t\r\n")
		}
	}
}

// unreadableMarker is a marker that this release must not act on or replace.
type unreadableMarker struct {
	// name is the machine that it is for, if that much can be read.
	name    string
	failure *machine.Failure
}

// findMarker returns vm's marker, or nil. Where notes were pasted from another
// VM, the marker written for this one wins over the others.
func findMarker(description string, vm machine.VM) (*machine.Marker, *unreadableMarker) {
	var found *machine.Marker
	var damaged *unreadableMarker
	isOwn := func(m *machine.Marker) bool {
		vm.Marker = m
		return m != nil && vm.Marked(m.Name)
	}
	for _, match := range markerText.FindAllStringSubmatch(description, -1) {
		marker, err := machine.ParseMarker([]byte(match[1]))
		switch {
		case marker.Version > machine.MarkerVersion:
			return nil, &unreadableMarker{marker.Name, machine.Fail(machine.MarkerUnreadable,
				"VM %s has a marker of version %d, and this release knows version %d", vm.ID, marker.Version, machine.MarkerVersion).
				WithRemedy("Upgrade Muster to the release that made the VM.")}
		case err != nil || marker.Version < 1 || marker.Name == "":
			damaged = &unreadableMarker{marker.Name, machine.Fail(machine.MarkerUnreadable, "the marker in the notes of VM %s is damaged", vm.ID).
				WithRemedy("Restore the muster-marker line in the VM's notes, or delete it to disown the VM.")}
		case isOwn(&marker) || !isOwn(found):
			found = &marker
		}
	}
	if damaged != nil && !isOwn(found) {
		return nil, damaged
	}
	return found, nil
}
