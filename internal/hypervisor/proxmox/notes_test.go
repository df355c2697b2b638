package proxmox

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/drift"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

// specWithLargeMarker has so many settings that their record takes over 2,000 characters.
func (l *lab) specWithLargeMarker(name string) machine.Spec {
	spec := l.spec(name)
	spec.Proxmox.Settings = map[string]string{}
	for i := range 30 {
		spec.Proxmox.Settings[fmt.Sprint("ipconfig", i)] = "ip=dhcp,ip6=dhcp"
		spec.Proxmox.Settings[fmt.Sprint("net", i)] = "virtio,bridge=vmbr0"
		spec.Proxmox.Settings[fmt.Sprint("scsi", i+1)] = "local:8,discard=on"
	}
	return spec
}

func startRemoval(m *machine.Marker) {
	m.Removal = &machine.Removal{Reason: machine.Named, By: machine.Person{ID: "root"}, At: time.Now()}
}

func TestDescriptionThatLeavesTheMarkerNoRoomIsRefusedBeforeTheClone(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	spec := l.specWithLargeMarker("web1")
	spec.Proxmox.Description = strings.Repeat("n", maxUserText)
	wantFailure(t, poll(l.run(spec).step), machine.BadInput, "clone_description")
	_, err := l.client.Check(t.Context(), spec)
	wantFailure(t, err, machine.BadInput, "clone_description")
	equal(t, "changing calls", 0, len(l.Calls()))

	small := l.spec("web2")
	small.Proxmox.Description = spec.Proxmox.Description
	l.build(small)
	equal(t, "notes", small.Proxmox.Description, withoutMarkers(l.only("web2").Config["description"]))
}

func TestTemplatesNotesAreCutToLeaveTheMarkerRoom(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	must(t, l.SetConfig(templateID, "description", strings.Repeat("n", maxUserText)))
	spec := l.specWithLargeMarker("web1")
	vm := l.build(spec)
	notes := withoutMarkers(l.only("web1").Config["description"])
	_, err := l.client.Mark(t.Context(), vm, func(m *machine.Marker) {
		drift.Record(m, spec, machine.CloneStage, machine.VMStage, machine.GuestStage, machine.MinionStage)
		m.Key = strings.Repeat("ab:", 32)
		startRemoval(m)
	})
	must(t, err)
	equal(t, "notes", notes, withoutMarkers(l.only("web1").Config["description"]))
}

func TestNotesThatGrewAreCutOnlyForARemoval(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	vm := l.build(l.spec("web1"))
	warnings := 0
	ctx := attempt.WithWarnings(t.Context(), func(string) { warnings++ })
	markFullVM := func(change func(*machine.Marker)) error {
		truth := l.only("web1")
		description := strings.TrimSpace(truth.Config["description"])
		must(t, l.SetConfig(truth.ID, "description", strings.Repeat("n", maxDescription-len(description))+description))
		_, err := l.client.Mark(ctx, vm, change)
		return err
	}

	// Any other change can wait until somebody has shortened the notes.
	err := markFullVM(func(m *machine.Marker) { m.Phase = machine.VerifyPing })
	wantFailure(t, err, machine.HypervisorRefused, "Shorten")
	err = markFullVM(func(m *machine.Marker) { m.Claim("/etc/salt/web.map") })
	wantFailure(t, err, machine.HypervisorRefused, "Shorten")

	must(t, markFullVM(startRemoval))
	equal(t, "warnings with the removal", 1, warnings)
}
