package activities

import (
	"testing"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"

	"example.com/muster/machine"
)

func TestALeaseIsNotChangedOnceItsRemovalHasBegun(t *testing.T) {
	now := time.Now()
	term := &machine.LeaseTerm{WarnAt: now.Add(-time.Hour), Ends: now}
	for name, test := range map[string]struct {
		edit    LeaseEdit
		refused bool
	}{
		"extension": {LeaseEdit{Extend: &machine.Extension{TTL: "1h"}}, true},
		"lift":      {LeaseEdit{LiftedBy: &machine.Person{}}, true},
		"warning":   {LeaseEdit{Warn: true, Lease: machine.Lease{WarnAt: term.WarnAt}}, false},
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

func TestACarriedLeaseCountsWhatItsRunHadNotRead(t *testing.T) {
	signal := func(id int64, input string) *historypb.HistoryEvent {
		return &historypb.HistoryEvent{EventId: id, Attributes: &historypb.HistoryEvent_WorkflowExecutionSignaledEventAttributes{
			WorkflowExecutionSignaledEventAttributes: &historypb.WorkflowExecutionSignaledEventAttributes{
				SignalName: "extend", Input: &commonpb.Payloads{Payloads: []*commonpb.Payload{{Data: []byte(input)}}},
			},
		}}
	}
	events := []*historypb.HistoryEvent{
		signal(2, `{"ttl": "1h", "id": "read"}`),
		{EventId: 4, Attributes: &historypb.HistoryEvent_WorkflowTaskCompletedEventAttributes{
			WorkflowTaskCompletedEventAttributes: &historypb.WorkflowTaskCompletedEventAttributes{StartedEventId: 3},
		}},
		signal(5, `{"ttl": "1h", "id": "read"}`),
		signal(6, `{"ttl": "2h", "id": "new"}`),
		signal(7, `{"ttl": "2h", "id": "new"}`),
		signal(8, `{"ttl": "4h"}`),
		signal(9, `{"ttl": "4h"}`),
		signal(10, `"soon"`),
	}
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	lease := machine.Lease{State: machine.LeaseEnding, WarnAt: now, Ends: now.Add(time.Hour)}
	if got := withUnreadMessages(lease, events, now); got.Ends.Sub(lease.Ends) != 10*time.Hour || got.State != machine.LeaseRunning {
		t.Errorf("got %+v", got)
	}
	events = append(events, &historypb.HistoryEvent{EventId: 11, EventType: enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED})
	if got := withUnreadMessages(lease, events, now); got.State != machine.LeaseEnded {
		t.Errorf("cancelled: got %+v", got)
	}
}
