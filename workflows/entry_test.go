package workflows_test

import (
	"strings"
	"testing"

	commonpb "go.temporal.io/api/common/v1"

	"example.com/muster/machine"
	"example.com/muster/workflows"
)

func typed(text string) *commonpb.Payload {
	return &commonpb.Payload{Metadata: map[string][]byte{"encoding": []byte("json/plain")}, Data: []byte(text)}
}

// An open run is restarted from its input after an upgrade, and users' programs send
// these too. So no field that a release has had may go.
func TestEveryFieldOfTheFirstReleaseIsAccepted(t *testing.T) {
	const request = `"profile": "p", "name": "web", "map": "a.map", "map_path": "/a.map", "overrides": {"cores": 2},
		"override_secrets": [{"path": ["x"], "ref": {"dir": "/etc/salt", "file": "a.map", "map": true, "key": ["x"], "indirect": true}}],
		"provider": "pve", "no_deploy": true, "on_failure": "keep", "replace_key": true, "requester": {"id": "me", "origin": "cli"},
		"ttl": "8h", "only_from": "/a.map", "only_vm": {"uuid": "u", "token": "t"}, "host": "h", "reinstall": true, "set_service_account": true`
	const fleet = `"workflow": "Destroy", "parallel": 2, "max_failures": 1, "more_pages": 1,
		"machines": [{` + request + `, "requires": ["db"], "awaited": true}]`
	for text, target := range map[string]any{
		`{` + request + `}`: new(machine.Request),
		`{` + fleet + `}`:   new(workflows.FleetInput),
		`{` + fleet + `, "fleet": "f", "number": 1, "dropped": ["a"]}`:        new(workflows.PageInput),
		`{"by": {"id": "me", "origin": "cli"}, "digest": "d", "reason": "r"}`: new(machine.Decision),
		`{"by": {}, "ttl": "4h", "id": "click"}`:                              new(machine.Extension),
	} {
		if failure := workflows.DecodeInput(typed(text), target); failure != nil {
			t.Errorf("%T: %v", target, failure)
		}
	}
}

func TestAnInputInAnotherEncodingIsRefused(t *testing.T) {
	payload := typed(`{}`)
	payload.Metadata["encoding"] = []byte("binary/plain")
	if failure := workflows.DecodeInput(payload, new(machine.Request)); failure == nil || !strings.Contains(failure.Remedy, "json/plain") {
		t.Errorf("got %v", failure)
	}
}
