package proxmox

import (
	"cmp"
	"context"
	"strings"
	"unicode/utf8"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/drift"
	"example.com/muster/internal/hypervisor"
	"example.com/muster/machine"
)

// A VM's description holds the user's notes and then the marker. The functions here
// share its limited length between the two.
const (
	// maxDescription is Proxmox's limit, in characters.
	maxDescription = 8192
	// maxUserText is the most that a clone gets as notes.
	maxUserText = 6000
	// markerGrowth allows for what a build and a removal add to a marker apart from
	// the settings and the minion id: keys, addresses, flags and times.
	markerGrowth = 900
	// notesSeparator stands between the notes and the marker.
	notesSeparator = "\n\n"
	// shortestNotes is the room below which notes are not worth shortening.
	shortestNotes = 10
)

// describe returns text with marker as its last line, and its only marker.
func describe(text string, marker machine.Marker) (string, error) {
	line, err := encodeMarker(marker)
	if err != nil {
		return "", err
	}
	description := strings.TrimLeft(withoutMarkers(text)+notesSeparator+line, "\n")
	if length := utf8.RuneCountInString(description); length > maxDescription {
		return "", machine.Fail(machine.HypervisorRefused, "with its marker, the description of %s has %d characters, and Proxmox takes %d", marker.Name, length, maxDescription).
			WithRemedy("Shorten the VM's notes, or `clone_description` in the profile.")
	}
	return description, nil
}

// roomForNotes returns how many characters of a description marker leaves free.
func roomForNotes(marker machine.Marker) (int, error) {
	line, err := encodeMarker(marker)
	return maxDescription - len(notesSeparator) - len(line), err
}

// notesForClone returns the notes of a new VM, which leave room for all that its
// marker will come to hold. The template's notes are cut to fit, while a profile's
// description that does not fit is refused.
func notesForClone(spec machine.Spec, template *record, marker machine.Marker) (string, error) {
	marker.MinionID = spec.Minion.ID
	drift.Record(&marker, spec, machine.CloneStage, machine.VMStage, machine.NetworkStage,
		machine.GuestStage, machine.KeyStage, machine.InstallStage, machine.MinionStage)
	room, err := roomForNotes(marker)
	if err != nil {
		return "", err
	}
	room = min(room-markerGrowth, maxUserText)
	if room < shortestNotes {
		return "", machine.Fail(machine.BadInput, "the marker of %s would outgrow the %d characters of a VM's description", spec.Name, maxDescription).
			WithRemedy("Move some of the profile's VM settings into the template.")
	}
	if length := utf8.RuneCountInString(spec.Proxmox.Description); length > room {
		return "", machine.Fail(machine.BadInput, "the description has %d characters, and beside the marker there is room for %d", length, room).
			WithRemedy("Shorten `clone_description` in the profile.")
	}
	notes := withoutMarkers(cmp.Or(spec.Proxmox.Description, template.config["description"]))
	return hypervisor.Truncate(notes, room), nil
}

// updatedDescription returns r's description with r.Marker in it. It cuts the notes to
// fit only for a removal, which must not stop halfway and deletes them anyway.
func updatedDescription(ctx context.Context, r *record) (string, error) {
	notes := withoutMarkers(r.config["description"])
	room, err := roomForNotes(*r.Marker)
	if err != nil {
		return "", err
	}
	if r.Marker.Removal != nil && room >= shortestNotes && utf8.RuneCountInString(notes) > room {
		attempt.Warn(ctx, "the end of the notes of VM %d was cut off, to make room for its marker", r.id)
		notes = hypervisor.Truncate(notes, room)
	}
	return describe(notes, *r.Marker)
}
