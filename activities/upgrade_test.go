package activities

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"

	"example.com/muster/machine"
)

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

func TestASpecThatSpelledOutItsPrivateSettingsIsComparedByThem(t *testing.T) {
	const stored = `{"name": "web", "profile": "linux", "minion": {"id": "web", "config": {"yaml": "id: web\n"}},
		"guest": {"linux": {"install": {"args": ["stable"]}, "inline_script": ["approved"]}}}`
	for command, want := range map[string]bool{"approved": true, "edited": false} {
		private := machine.Private{MinionConfig: machine.Document{YAML: "id: web\n"}, ScriptArgs: []string{"stable"}, InlineScript: []string{command}}
		now := machine.Spec{
			Name: "web", Profile: "linux", Minion: machine.Minion{ID: "web"}, Guest: machine.Guest{Linux: &machine.Linux{Commands: 1}},
			Source: machine.Source{Dir: "/etc/salt", Digests: private.Digests("web")},
		}
		if got := sameSettings([]byte(stored), now); got != want {
			t.Errorf("with the command %q: %v, want %v", command, got, want)
		}
	}
}

func TestOnlyAnInputWithTheJobIsStoredLikeOne(t *testing.T) {
	all := reflect.TypeFor[*Activities]()
	for i := range all.NumMethod() {
		method := all.Method(i)
		// The receiver and the context come first.
		inputs := method.Type.NumIn() - 2
		if inputs == 0 {
			continue
		}
		input := method.Type.In(2)
		if inputs > 1 || input.Kind() != reflect.Struct {
			t.Errorf("%s does not take one struct", method.Name)
			continue
		}
		stored, err := json.Marshal(reflect.Zero(input).Interface())
		var fields map[string]json.RawMessage
		if err := errors.Join(err, json.Unmarshal(stored, &fields)); err != nil {
			t.Fatalf("%s: %v", method.Name, err)
		}
		_, embedsJob := input.FieldByName("Job")
		hasJob := embedsJob || input == reflect.TypeFor[Job]()
		if _, hasSpec := fields["spec"]; hasSpec != hasJob {
			t.Errorf("%s: has the job is %t, but is stored as %s", method.Name, hasJob, stored)
		}
	}
}
