package cloudconfig

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// Every secret in these tests contains this.
const secret = "hunter2"

const (
	testProviders = "pve:\n  driver: proxmox\n  url: 192.0.2.3\n  user: builder@pam\n  password: api-hunter2\n"
	baseProfile   = "base: {provider: pve, clone: True, clone_from: 910, use_winrm: True, win_password: hunter2, win_installer: salt.exe}\n"
)

// files maps paths in a configuration folder to their text.
type files map[string]string

// profileWith gives the profile "win" these lines, the first being line 3.
func profileWith(lines string) files {
	return files{"cloud.profiles": "win:\n  extends: base\n  " + strings.ReplaceAll(lines, "\n", "\n  ") + "\n" + baseProfile}
}

func (f files) with(path, text string) files {
	f[path] = text
	return f
}

// write makes a working folder, with a map of one machine, and lays f over it.
func (f files) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for _, layer := range []files{profileWith(""), {"cloud.providers": testProviders, "salt.exe": "MZ", "map": "win: [vm1]"}, f} {
		layer.writeTo(t, dir)
	}
	return dir
}

func (f files) writeTo(t testing.TB, dir string) {
	t.Helper()
	for path, text := range f {
		path = filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func settingsOf(resolution Resolution) (settings []map[string]any) {
	for _, m := range resolution.Machines {
		settings = append(settings, m.Settings())
	}
	return settings
}

// resolveMap does what a command does, and checks that no secret comes out.
func resolveMap(t testing.TB, dir, path string, purpose Purpose) (resolution Resolution, err error) {
	t.Helper()
	var entries []Entry
	config, err := Load(dir)
	if err == nil {
		entries, err = ReadMap(dir, path, nil)
	}
	if err == nil {
		for i := range entries {
			entries[i].Request.Host = "192.0.2.99"
		}
		resolution, err = config.Resolve(entries, purpose)
	}
	all, encodeErr := json.Marshal([]any{entries, resolution, settingsOf(resolution), fmt.Sprint(err)})
	if encodeErr != nil || strings.Contains(string(all), secret) {
		t.Errorf("a secret came out, or encoding failed (%v): %s", encodeErr, all)
	}
	return resolution, err
}

func (f files) machine(t *testing.T, purpose Purpose) Machine {
	t.Helper()
	resolution, err := resolveMap(t, f.write(t), "map", purpose)
	if err != nil {
		t.Fatal(err)
	}
	return resolution.Machines[0]
}

func equal(t *testing.T, want, got any) {
	t.Helper()
	asShown := cmp.Transformer("shown", func(m Machine) []any { return []any{m.Spec, m.Settings()} })
	if diff := cmp.Diff(want, got, asShown, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// mentions checks that got has each part of want, which " … " separates.
func mentions(t *testing.T, got any, want string) {
	t.Helper()
	for part := range strings.SplitSeq(want, " … ") {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("no %q in: %v", part, got)
		}
	}
}
