package machine_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/machine"
)

// constantsOf returns the values of the package's constants of a string type.
func constantsOf(t *testing.T, typeName string) []string {
	t.Helper()
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	declaration := regexp.MustCompile(`\w +` + typeName + ` = "([a-z-]+)"`)
	var values []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
			values = append(values, match[1])
		}
	}
	if len(values) == 0 {
		t.Fatalf("found no constant of the type %s", typeName)
	}
	return values
}

func TestRightsOfEachOrigin(t *testing.T) {
	type rights struct{ Valid, Admin, Chat, AnyField, Decides bool }
	admin := rights{Valid: true, Admin: true, AnyField: true, Decides: true}
	chat := rights{Valid: true, Chat: true, Decides: true}
	wanted := map[machine.Origin]rights{
		"":         admin,
		"temporal": admin,
		"cli":      admin,
		"slack":    chat,
		"api":      chat,
		"lease":    {Valid: true, AnyField: true},
		"teams":    {},
		"CLI":      {},
	}
	for _, origin := range constantsOf(t, "Origin") {
		if !wanted[machine.Origin(origin)].Valid {
			t.Errorf("the origin %s is missing from this test", origin)
		}
	}
	now := time.Now()
	run := machine.Status{Approval: &machine.Approval{State: machine.ApprovalPending, Digest: "d", Expires: now.Add(time.Hour)}}
	for origin, want := range wanted {
		person := machine.Person{ID: "me", Origin: origin}
		got := rights{
			Valid:    person.Check() == nil,
			Admin:    origin.IsAdmin(),
			Chat:     origin.IsChat(),
			AnyField: origin.MaySetAnyField(),
			Decides:  run.CheckDecision(machine.ApprovalGranted, machine.Decision{By: person, Digest: "d"}, now) == nil,
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q: %s", origin, diff)
		}
	}
}

func TestAnUnknownOriginOnRecordIsReadButIsNoAdministrator(t *testing.T) {
	marker, err := machine.ParseMarker([]byte(`{"v":2,"name":"web","built":{"by":{"origin":"teams"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	if got := marker.Built.By.String(); got != "somebody (teams, unverified)" {
		t.Errorf("got %q", got)
	}
}

func TestEveryPhaseIsInTheTable(t *testing.T) {
	for _, phase := range constantsOf(t, "Phase") {
		if !machine.Phase(phase).IsKnown() {
			t.Errorf("the phase %s has no row", phase)
		}
	}
	limits := machine.DefaultPolicy().Phases
	for _, phase := range machine.ProvisionPhases() {
		if limits[phase].Timeout == 0 {
			t.Errorf("the phase %s has no timeout", phase)
		}
	}
}

func TestPhaseSymbols(t *testing.T) {
	var symbols []byte
	for _, phase := range append(machine.ConfigurablePhases(), machine.AwaitApproval, "unknown") {
		symbols = append(symbols, phase.Symbol())
	}
	if string(symbols) != "123456789cd**" {
		t.Errorf("got %s", symbols)
	}
}

func TestReached(t *testing.T) {
	for _, test := range []struct {
		at, goal machine.Phase
		want     bool
	}{
		{machine.Install, machine.Install, true},
		{machine.Install, machine.Clone, true},
		{machine.Clone, machine.Install, false},
		{"", machine.Preflight, false},
		{"unknown", machine.Clone, false},
		{machine.VerifyPing, "unknown", false},
		{"", "unknown", false},
		{machine.Clone, machine.StartAction, false},
		{machine.Destroy, machine.Clone, false},
	} {
		if got := test.at.Reached(test.goal); got != test.want {
			t.Errorf("%q.Reached(%q) = %t", test.at, test.goal, got)
		}
	}
}

func TestABuildDoesNotGoOnFromAnUnknownPhase(t *testing.T) {
	for phase, want := range map[machine.Phase]machine.Code{"": "", machine.Clone: "", machine.Destroy: "", "warm-up": machine.MarkerUnreadable} {
		if got := machine.CodeOf(machine.Marker{Phase: phase}.CheckPhase()); got != want {
			t.Errorf("%q: got %q, want %q", phase, got, want)
		}
	}
}
