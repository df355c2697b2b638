package cloudconfig

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"example.com/muster/machine"
)

func mustReadMap(t testing.TB, dir, path string, names ...string) []Entry {
	t.Helper()
	entries, err := ReadMap(dir, path, names)
	if err != nil {
		t.Fatal(err)
	}
	return entries
}

func mustResolve(t testing.TB, dir string, purpose Purpose, entries ...Entry) Resolution {
	t.Helper()
	config, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	resolution, err := config.Resolve(entries, purpose)
	if err != nil {
		t.Fatal(err)
	}
	return resolution
}

func order(entries []Entry) (lines []string) {
	for _, entry := range entries {
		lines = append(lines, fmt.Sprint(entry.Request.Name, entry.Requires, string(entry.Request.Overrides)))
	}
	return lines
}

func TestRequires(t *testing.T) {
	dir := profileWith("requires: [dc]").with("map",
		"win:\n- web: {requires: [APP, app, old]}\n- app: {map_requires: db}\n- db\n- DC: {requires: []}\n- old: {name: new, requires: }").write(t)
	all := mustReadMap(t, dir, "map")
	equal(t, []string{"web[app new]", "app[db]", "db[DC]", "DC[]", "new[]"}, order(all))
	equal(t, []string{}, mustResolve(t, dir, Build, all...).Warnings)

	some := mustReadMap(t, dir, "map", "web", "db")
	equal(t, []string{"web[db]", "db[]"}, order(some))
	mentions(t, mustResolve(t, dir, Build, some...).Warnings, "map:2: web requires app, new, which … map:4: db requires DC, which")
	equal(t, []string{}, mustResolve(t, dir, Destroy, some...).Warnings)

	alone := mustResolve(t, dir, Build, Entries(machine.Request{Profile: "win", Name: "a"})...)
	mentions(t, alone.Warnings, "cloud.profiles:3: requires has no effect without a map")
}

func TestBadRequires(t *testing.T) {
	for text, want := range map[string]string{
		"win:\n- a: {requires: b}\n- b: {requires: c}\n- c: {requires: b}": "map:3: requires makes a loop: b requires c requires b",
		"win:\n- a:\n    requires: [a]":                                    "map:3: requires makes a loop: a requires a",
		"win:\n- a: {requires: {b: 1}}\n- b":                               "map:2: requires must be a single value",
	} {
		oneProblem(t, files{"map": text}, want)
	}
	oneProblem(t, profileWith("requires: gone").with("map", "win: [a, b]"), `cloud.profiles:3: requires names "gone"`)

	var chain strings.Builder
	for i := range maxMachines {
		fmt.Fprintf(&chain, "- v%d: {requires: v%d}\n", i, (i+1)%maxMachines)
	}
	oneProblem(t, files{"map": "win:\n" + chain.String()}, "map:2: requires makes a loop: v0 requires v1 … v7 requires ... requires v0")
}

// Each line of a correct map is moved to every other depth.
func TestNoIndentationMakesASettingAMachine(t *testing.T) {
	dir := files{}.write(t)
	const settings = "    grains:\n      role: db\n    minion:\n      master: m\n    requires:\n      - vm2\n"
	accepted := 0
	for _, text := range []string{"win:\n- vm1:\n" + settings + "- vm2\n", "win:\n  vm1:\n" + settings + "  vm2:\n"} {
		lines := strings.SplitAfter(text, "\n")
		for first := 2; first < 8; first++ {
			for last := first; last < 8; last++ {
				for shift := 1; shift <= 4; shift++ {
					moved := append([]string{}, lines...)
					for i := first; i <= last; i++ {
						moved[i] = moved[i][shift:]
					}
					overwrite(t, dir, files{"map": strings.Join(moved, "")})
					entries, _ := ReadMap(dir, "map", nil)
					for _, entry := range entries {
						accepted++
						if entry.Request.Profile != "win" || !strings.HasPrefix(entry.Request.Name, "vm") {
							t.Errorf("made %+v of:\n%s", entry.Request, strings.Join(moved, ""))
						}
					}
				}
			}
		}
	}
	if accepted == 0 {
		t.Error("even the maps that are still correct were refused")
	}
}

func TestEntryWithItsOwnNameAndProvider(t *testing.T) {
	dir := files{
		"cloud.providers.d/b.conf": strings.NewReplacer("pve", "other", "192.0.2.3", "192.0.2.4").Replace(testProviders),
		"map":                      "win:\n- a: {name: b, provider: 'other:proxmox', win_password: b-hunter2}\n- c: {win_password: c-hunter2}",
	}.write(t)
	equal(t, []string{"b", "b"}, []string{mustReadMap(t, dir, "map", "a")[0].Request.Name, mustReadMap(t, dir, "map", "b")[0].Request.Name})
	entries := mustReadMap(t, dir, "map")
	renamed := entries[0].Request
	plain := entries[1].Request
	machines := mustResolve(t, dir, Build, Entries(renamed, plain)...).Machines
	spec := machines[0].Spec
	password, err := Secrets.Resolve(t.Context(), spec.Guest.Windows.Login.Password)
	equal(t, []any{"b", "b", "other", "https://192.0.2.4:8006", "b-hunter2", nil, "pve"},
		[]any{spec.Minion.ID, spec.Proxmox.VMName, spec.Provider, spec.Proxmox.Endpoint.URL, password, err, machines[1].Spec.Provider})

	config, _ := Load(dir)
	plain.OverrideSecrets = renamed.OverrideSecrets
	_, err = config.Resolve(Entries(plain), Build)
	mentions(t, err, "must refer to the entry for c")

	oneProblem(t, files{"map": "win:\n- a: {provider: 'https://h'}"}, `map:2: unknown provider "https"`)
	oneProblem(t, files{"map": "win:\n- a: {name: b}\n- b"}, "map:3: the machine b is listed twice")
	oneProblem(t, files{"map": "win:\n- a: {name: b}\n- c: {name: a}"}, "map:2: a stands for both")
	oneProblem(t, files{"map": "defaults: {cores: 2}\nwin: [a]"}, "map:1: a map has no defaults")
}

func TestIncludedMaps(t *testing.T) {
	dir := files{
		"map":       "include: parts/*\nwin:\n  a: {requires: c}",
		"parts/one": "win:\n- {{ 'b' }}: {win_password: b-hunter2}\nbase: c",
		"parts/two": "",
	}.write(t)
	entries := mustReadMap(t, dir, "map")
	equal(t, []string{"a[c]", `b[]{"win_password":null}`, "c[]"}, order(entries))
	spec := mustResolve(t, dir, Build, Entries(entries[1].Request)...).Machines[0].Spec
	password, err := Secrets.Resolve(t.Context(), spec.Guest.Windows.Login.Password)
	equal(t, []any{"map", "b-hunter2", nil}, []any{spec.Map, password, err})

	for want, f := range map[string]files{
		"b:1: include makes a loop":                    {"map": "include: b", "b": "include: map"},
		"map:1: include names no file":                 {"map": "include: [gone]\nwin: [a]"},
		"map:1: include must be":                       {"map": "include: {a: b}"},
		"b:1: an included map must":                    {"map": "include: b", "b": "- a"},
		"b:1: the machine a is listed twice … /map:2":  {"map": "include: b\nwin: [a]", "b": "win: a"},
		"b:2: cores must be a whole number from 0 to ": {"map": "include: b", "b": "win:\n- a: {cores: x}"},
	} {
		oneProblem(t, f, want)
	}
}

func TestMapFromTheFileServer(t *testing.T) {
	dir := files{"master.d/roots.conf": "file_roots: {base: [empty, 'srv/b*'], dev: [srv/dev]}", "srv/base/m/a": "win: one", "srv/dev/m/a": "win: two"}.write(t)
	equal(t, []string{"one[]"}, order(mustReadMap(t, dir, "salt://m/a")))
	equal(t, []string{"two[]"}, order(mustReadMap(t, dir, "salt://m/a?saltenv=dev")))
	for address, want := range map[string]string{
		"salt://m/b":       "no such map file under the file_roots that " + filepath.Join(dir, "master"),
		"salt://../../map": "must stay below",
		"https://h/map":    "must be a file on this host",
	} {
		_, err := ReadMap(dir, address, nil)
		mentions(t, err, want)
	}
}

// largeMap has 20,000 machines, each of about size bytes, in one chain of requires.
func largeMap(size int) files {
	var text strings.Builder
	text.WriteString("win:\n  - vm0\n")
	for i := 1; i < 20_000; i++ {
		end := text.Len() + size
		fmt.Fprintf(&text, "  - vm%d:\n      vmid: %d\n      requires: [vm%d]\n      script: x\n      grains:\n", i, 1000+i, i-1)
		for n := 0; text.Len() < end; n++ {
			fmt.Fprintf(&text, "        grain_%d: the value of machine %d\n", n, i)
		}
	}
	return files{"map": text.String()}
}

func TestLargeMap(t *testing.T) {
	dir := largeMap(0).write(t)
	resolution := mustResolve(t, dir, Build, mustReadMap(t, dir, "map")...)
	equal(t, []int{20_000, maxRepeats}, []int{len(resolution.Machines), len(resolution.Warnings)})
	mentions(t, resolution.Warnings, "script has no effect … (and 19996 more like it)")
}

func BenchmarkMapOf10MB(b *testing.B) {
	f := largeMap(500)
	dir := f.write(b)
	b.SetBytes(int64(len(f["map"])))
	for b.Loop() {
		mustResolve(b, dir, Build, mustReadMap(b, dir, "map")...)
	}
}
