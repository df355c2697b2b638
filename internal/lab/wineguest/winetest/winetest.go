// Package winetest finds the Wine guest's kit for a test. Start with [Template].
package winetest

import (
	"os"
	"testing"

	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/wineguest"
)

// Kit returns the kit that MUSTER_WINE_DIR names, or calls needs.Skip if that is not set.
func Kit(t testing.TB) *wineguest.Kit {
	t.Helper()
	dir := os.Getenv("MUSTER_WINE_DIR")
	if dir == "" {
		needs.Skip(t, "MUSTER_WINE_DIR does not name a folder made by scripts/setup-windows-lab.sh")
	}
	kit, err := wineguest.Open(dir)
	if err != nil {
		t.Fatalf("MUSTER_WINE_DIR: %v", err)
	}
	return kit
}

// Template makes a template that is discarded, with its clones, when the test ends.
func Template(t testing.TB, config wineguest.Config) *wineguest.Guest {
	t.Helper()
	template, err := Kit(t).NewTemplate(t.TempDir(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(template.Close)
	return template
}
