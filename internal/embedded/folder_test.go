package embedded

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/embedded/join"
)

// usedFolder returns a folder that another process has made and left.
func usedFolder(t *testing.T) (dir, database string) {
	t.Helper()
	dir = stateDir(t)
	spawn(t, dir, "").ready(t).exit(t)
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	s, err := readStamp(root)
	must(t, err)
	return dir, s.databaseName()
}

func copyFolder(t *testing.T, from string) string {
	t.Helper()
	dir := stateDir(t)
	must(t, os.CopyFS(dir, os.DirFS(from)))
	must(t, os.Chmod(dir, 0o700))
	return dir
}

// snapshot maps each name in dir to its mode and content.
func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		must(t, err)
		info, err := e.Info()
		must(t, err)
		data, _ := os.ReadFile(filepath.Join(dir, name)) // a folder has none
		files[name] = fmt.Sprintf("%v %x", info.Mode(), sha256.Sum256(data))
		return nil
	}))
	return files
}

func edit(name string, change func([]byte) []byte) func(string) error {
	return func(dir string) error {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, name), change(data), 0o600)
	}
}

func replace(name, from, to string) func(string) error {
	return edit(name, func(b []byte) []byte { return bytes.Replace(b, []byte(from), []byte(to), 1) })
}

func remove(name string) func(string) error {
	return func(dir string) error { return os.Remove(filepath.Join(dir, name)) }
}

func TestRefusedFolderIsLeftAsItWas(t *testing.T) {
	used, database := usedFolder(t)
	for _, c := range []struct {
		name  string
		spoil func(dir string) error
		want  string
	}{
		{"newer format", replace(stampName, `"format": 2`, `"format": 3`), "a newer Muster"},
		{"other schema", replace(stampName, `"temporal_schema": "`, `"temporal_schema": "9`), "Temporal schema"},
		{"other visibility", replace(stampName, `visibility_schema": "`, `visibility_schema": "9`), "Temporal schema"},
		{"not JSON", replace(stampName, `{`, `<`), "unknown format"},
		{"id is a path", replace(stampName, `"id": "`, `"id": "/../`), "unknown format"},
		{"no stamp", remove(stampName), "format is unknown"},
		{"no database", remove(database), "is missing"},
		{"group can write", func(dir string) error { return os.Chmod(dir, 0o770) }, "other users can write"},
		{"all can write", func(dir string) error { return os.Chmod(dir, 0o707) }, "other users can write"},
		{"someone's files", func(dir string) error {
			must(t, remove(stampName)(dir))
			must(t, remove(database)(dir))
			return os.Chmod(dir, 0o755)
		}, "a folder of its own"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := copyFolder(t, used)
			must(t, c.spoil(dir))
			before := snapshot(t, dir)
			_, err := Open(t.Context(), Options{StateDir: dir})
			wantError(t, err, c.want)
			if diff := cmp.Diff(before, snapshot(t, dir)); diff != "" {
				t.Errorf("the folder changed:\n%s", diff)
			}
		})
	}
}

func TestAnotherUsersFolderIsRefused(t *testing.T) {
	info, err := os.Stat(t.TempDir())
	must(t, err)
	wantError(t, join.CheckTrusted(info, os.Geteuid()+1), "belongs to user")
}

func TestDamagedDatabaseIsKept(t *testing.T) {
	used, database := usedFolder(t)
	for name, spoil := range map[string]func([]byte) []byte{
		"empty":     func([]byte) []byte { return nil },
		"not SQL":   func([]byte) []byte { return bytes.Repeat([]byte("junk"), 4096) },
		"cut short": func(b []byte) []byte { return b[:len(b)/2] },
		"bad pages": func(b []byte) []byte {
			copy(b[len(b)/2:], bytes.Repeat([]byte{0xff}, 16<<10))
			return b
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyFolder(t, used)
			must(t, edit(database, spoil)(dir))
			before := snapshot(t, dir)[database]
			_, err := Open(t.Context(), Options{StateDir: dir})
			wantError(t, err, database+" is damaged")
			if snapshot(t, dir)[database] != before {
				t.Error("the database was changed")
			}
		})
	}
}

func TestCreationCutShort(t *testing.T) {
	t.Run("before the stamp", func(t *testing.T) {
		dir := t.TempDir()
		must(t, os.Chmod(dir, 0o755))
		scrap := filepath.Join(dir, newStamp().databaseName()+tempSuffix)
		must(t, os.WriteFile(scrap, []byte("half a schema"), 0o600))
		must(t, os.WriteFile(filepath.Join(dir, stampName+tempSuffix), []byte("{"), 0o600))
		if Exists(dir) {
			t.Error("scraps count as state")
		}
		open(t, dir)
		if _, err := os.Stat(scrap); err == nil || !Exists(dir) {
			t.Error("the leftovers were not replaced")
		}
		for name, file := range snapshot(t, dir) {
			if !strings.HasPrefix(file, "-rw------- ") && !strings.HasPrefix(file, "drwx------ ") {
				t.Errorf("%s is not private: %s", name, file)
			}
		}
	})
	t.Run("after the stamp", func(t *testing.T) {
		dir, database := usedFolder(t)
		must(t, os.Rename(filepath.Join(dir, database), filepath.Join(dir, database+tempSuffix)))
		if got := filepath.Base(open(t, dir).folder.database()); got != database {
			t.Errorf("opened %s, want %s", got, database)
		}
	})
}

func TestDefaultStateDir(t *testing.T) {
	base := t.TempDir()
	t.Chdir(base)
	t.Setenv("XDG_STATE_HOME", "/xdg")
	must(t, os.MkdirAll("etc/salt", 0o700))
	must(t, os.Symlink("etc/salt", "link"))
	name := func(config string) string {
		dir, err := DefaultStateDir(config)
		must(t, err)
		return dir
	}
	want := name(filepath.Join(base, "etc/salt"))
	if !strings.Contains(want, "etc-salt-") || Exists(want) {
		t.Errorf("%s is unreadable, or was created", want)
	}
	for config, same := range map[string]bool{"etc/salt/": true, "link": true, "etc-salt": false, "etc": false} {
		if got := name(config); (got == want) != same {
			t.Errorf("%s gives %s, and etc/salt gives %s", config, got, want)
		}
	}
}

func TestSharedLogIsBounded(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	defer root.Close()
	const limit = 100
	var writers [2]*logFile
	for i := range writers {
		writers[i], err = openLogFile(root, limit)
		must(t, err)
		defer writers[i].Close()
	}
	for i := range 95 {
		_, err := fmt.Fprintf(writers[i%2], "line %04d\n", i)
		must(t, err)
	}
	for name, lines := range map[string][2]int{logName + ".1": {80, 90}, logName: {90, 95}} {
		var want strings.Builder
		for i := lines[0]; i < lines[1]; i++ {
			fmt.Fprintf(&want, "line %04d\n", i)
		}
		got, err := root.ReadFile(name)
		must(t, err)
		if diff := cmp.Diff(want.String(), string(got)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
