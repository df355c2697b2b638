package minionkey

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

func TestWhichKeysStandInTheWay(t *testing.T) {
	const accepted, pending, rejected, denied = saltmaster.Accepted, saltmaster.Pending, saltmaster.Rejected, saltmaster.Denied
	for situation, test := range map[string]struct {
		keys    saltmaster.Keys
		replace []string
		code    machine.Code
		stale   []string
	}{
		"no key":                     {},
		"ours accepted":              {keys: saltmaster.Keys{accepted: "ours"}},
		"ours beside an old denial":  {keys: saltmaster.Keys{accepted: "ours", denied: "old"}},
		"only an old denial":         {keys: saltmaster.Keys{denied: "old"}},
		"only our own denial":        {keys: saltmaster.Keys{denied: "ours"}, stale: []string{"ours"}},
		"ours pending, once denied":  {keys: saltmaster.Keys{pending: "ours", denied: "ours"}},
		"another accepted":           {keys: saltmaster.Keys{accepted: "old"}, code: machine.KeyConflict},
		"another rejected":           {keys: saltmaster.Keys{accepted: "ours", rejected: "old"}, code: machine.KeyConflict},
		"ours rejected":              {keys: saltmaster.Keys{rejected: "ours"}, replace: []string{"ours"}, code: machine.KeyRejected},
		"stuck, and to be replaced":  {keys: saltmaster.Keys{accepted: "old", denied: "ours"}, replace: []string{"old"}, stale: []string{"old", "ours"}},
		"not the one to be replaced": {keys: saltmaster.Keys{pending: "new"}, replace: []string{"old"}, code: machine.KeyConflict},
	} {
		if code := machine.CodeOf(CheckKeys("salt", "web", test.keys, "ours", test.replace)); code != test.code {
			t.Errorf("%s: got %q, want %q", situation, code, test.code)
		}
		if diff := cmp.Diff(test.stale, StaleKeys(test.keys, "ours", test.replace)); diff != "" {
			t.Errorf("%s: stale keys: %s", situation, diff)
		}
	}
}

func TestIDFilterNeverForgetsAnEntry(t *testing.T) {
	var entries []string
	for i := range 5000 {
		entries = append(entries, entryName("salt", saltmaster.Pending, fmt.Sprint("old", i)))
	}
	filter := newIDFilter(entries)
	mistaken := 0
	for i := range entries {
		if !filter.mayHave(entryName("salt", saltmaster.Accepted, fmt.Sprint("old", i))) {
			t.Fatalf("old%d counts as new once it is accepted", i)
		}
		if filter.mayHave(entryName("salt", saltmaster.Accepted, fmt.Sprint("new", i))) {
			mistaken++
		}
	}
	if mistaken > 5 {
		t.Errorf("%d of 5000 new ids count as old", mistaken)
	}
	if newIDFilter(nil).mayHave("a") || !IDFilter(nil).mayHave("a") {
		t.Error("an empty master has no entry, and an unknown one may have any")
	}
}
