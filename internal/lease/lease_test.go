package lease

import (
	"testing"
	"time"

	"example.com/muster/machine"
)

func TestALeaseIsNotChangedOnceItsRemovalHasBegun(t *testing.T) {
	now := time.Now()
	term := &machine.LeaseTerm{WarnAt: now.Add(-time.Hour), Ends: now}
	for name, test := range map[string]struct {
		edit    Edit
		refused bool
	}{
		"extension": {Edit{Extend: &machine.Extension{TTL: "1h"}}, true},
		"lift":      {Edit{LiftedBy: &machine.Person{}}, true},
		"warning":   {Edit{Warn: true, Lease: machine.Lease{WarnAt: term.WarnAt}}, false},
	} {
		marker := machine.Marker{Lease: term, Removal: &machine.Removal{Reason: machine.LeaseOver}}
		if refusal := test.edit.apply(&marker, now); marker.Lease != term || (refusal != nil) != test.refused {
			t.Errorf("%s: got %+v and %v", name, marker.Lease, refusal)
		}
		marker.Removal = nil
		if refusal := test.edit.apply(&marker, now); refusal != nil || marker.Lease != nil && !marker.Lease.Ends.After(now) {
			t.Errorf("%s, with no removal: got %+v and %v", name, marker.Lease, refusal)
		}
	}
}

func TestAnUnusedCloneTakesNoAlarmFromItsMachine(t *testing.T) {
	now := time.Now()
	unused := machine.Listed{Name: "web", Status: machine.Unfinished, Lease: &machine.Lease{UUID: "unused", Ends: now}}
	used := machine.Listed{Name: "Web", Status: machine.Ready, Phase: machine.VerifyPing, Lease: &machine.Lease{UUID: "used", Ends: now.Add(time.Hour)}}
	if got := firstToEnd([]machine.Listed{unused, used})["web"].UUID; got != "used" {
		t.Errorf("beside the machine: got %q", got)
	}
	if got := firstToEnd([]machine.Listed{unused})["web"].UUID; got != "unused" {
		t.Errorf("alone: got %q", got)
	}
}
