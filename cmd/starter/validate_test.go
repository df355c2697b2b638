package main

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/display"
)

func TestValidationWritesTheSameJSONAsOtherDocuments(t *testing.T) {
	settings := encodeSettings(map[string]any{"grains": map[string]any{"a": "<&>", "b": []any{}}, "cores": 2})
	machines := []validatedMachine{{Name: "a", Settings: settings}, {Name: "b", Settings: settings}}
	for count := range len(machines) + 1 {
		document := validation{Machines: machines[:count], Warnings: []string{}, Errors: cloudconfig.Problems{{Message: "[]"}}}
		var want, got bytes.Buffer
		if err := display.JSON.Write(&want, document, nil); err != nil {
			t.Fatal(err)
		}
		if err := document.writeJSON(&got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want.String(), got.String()); diff != "" {
			t.Errorf("%d machines (-want +got):\n%s", count, diff)
		}
	}
}
