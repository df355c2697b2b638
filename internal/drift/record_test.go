package drift_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/drift"
	"example.com/muster/machine"
)

// Markers on users' VMs hold these records. If a spec were recorded in another way, its
// machines would seem to differ from their profiles.
func TestTheRecordOfASpecIsAStoredFormat(t *testing.T) {
	text, err := os.ReadFile("testdata/records.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Spec   machine.Spec     `json:"spec"`
		Record machine.Settings `json:"record"`
	}
	if err := json.Unmarshal(text, &cases); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		marker := machine.Marker{Token: "run"}
		drift.Record(&marker, c.Spec, machine.CloneStage, machine.VMStage, machine.CustomizationStage, machine.NetworkStage,
			machine.GuestStage, machine.KeyStage, machine.InstallStage, machine.MinionStage)
		if diff := cmp.Diff(c.Record, marker.Settings); diff != "" {
			t.Errorf("%s: %s", c.Spec.Name, diff)
		}
	}
}
