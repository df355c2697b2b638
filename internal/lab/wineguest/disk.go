package wineguest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func (g *Guest) prefix() string { return filepath.Join(g.dir, "prefix") }
func (g *Guest) drive() string  { return filepath.Join(g.prefix(), "drive_c") }

// ReadFile reads a file such as C:\salt\conf\minion, whether the guest is on or off.
func (g *Guest) ReadFile(path string) ([]byte, error) {
	local, err := g.locate(path)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(local)
}

// WriteFile replaces a file, and makes its folders.
func (g *Guest) WriteFile(path string, content []byte) error {
	local, err := g.prepareNewFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(local, content, 0o644)
}

// Files lists, in order, the files that are neither Wine's nor the lab's.
func (g *Guest) Files() []string {
	var files []string
	// A running guest may delete a folder during the walk, which then goes on without it.
	_ = filepath.WalkDir(g.drive(), func(local string, entry fs.DirEntry, _ error) error {
		relative := strings.TrimPrefix(local, g.drive())
		switch {
		case relative == "/lab":
			return fs.SkipDir
		case entry != nil && !entry.IsDir() && !exists(g.family.kit.path("prefix/drive_c"+relative)):
			files = append(files, "C:"+strings.ReplaceAll(relative, "/", `\`))
		}
		return nil
	})
	return slices.DeleteFunc(files, func(path string) bool { return strings.HasSuffix(path, `\bcryptprimitives.dll`) })
}

// locate maps a path on drive C to the host's, ignoring case as Windows does.
func (g *Guest) locate(path string) (string, error) {
	parts := strings.FieldsFunc(path, func(r rune) bool { return r == '\\' || r == '/' })
	if len(parts) < 2 || !strings.EqualFold(parts[0], "C:") || slices.Contains(parts, "..") {
		return "", fmt.Errorf(`%q is not a plain path under C:\`, path)
	}
	if g.dir == "" {
		return "", errors.New("the guest has no disk")
	}
	local := g.drive()
	for _, part := range parts[1:] {
		entries, _ := os.ReadDir(local) // A missing folder has no entry to match.
		if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), part) }); i >= 0 {
			part = entries[i].Name()
		}
		local = filepath.Join(local, part)
	}
	return local, nil
}

// prepareNewFile removes any file at path, makes its folders, and returns its path on the
// host. An old file may be a hard link into the kit, so it must never be written to.
func (g *Guest) prepareNewFile(path string) (string, error) {
	local, err := g.locate(path)
	if err != nil {
		return "", err
	}
	if err := os.Remove(local); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return local, os.MkdirAll(filepath.Dir(local), 0o755)
}

// copyPrefix shares the programs that came from the kit, and copies everything
// that a guest might write to.
func (k *Kit) copyPrefix(from, to string) error {
	return filepath.WalkDir(from, func(source string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relative := strings.TrimPrefix(source, from)
		target := to + relative
		switch {
		case entry.IsDir():
			return os.Mkdir(target, 0o755)
		case relative == "/wineserver":
			return nil // Debian's Wine notes here where this prefix's server listens.
		case entry.Type() == fs.ModeSymlink:
			destination, err := os.Readlink(source)
			if err != nil {
				return err
			}
			return os.Symlink(destination, target)
		case k.isProgram(relative):
			return share(source, target)
		}
		content, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		return os.WriteFile(target, content, 0o644)
	})
}

func (k *Kit) isProgram(relative string) bool {
	if relative == "/drive_c/lab/launcher.exe" {
		return true
	}
	editable := []string{"", ".ini", ".reg", ".log", ".txt", ".bat", ".update-timestamp"}
	return !slices.Contains(editable, filepath.Ext(relative)) && exists(k.path("prefix"+relative))
}

// share makes target a hard link to source, or a symbolic link if source is a folder or
// on another file system.
func share(source, target string) error {
	if os.Link(source, target) == nil {
		return nil
	}
	return os.Symlink(source, target)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// DriveFolder is the folder that the guest sees as C:, for a file server to share.
func (g *Guest) DriveFolder() string { return g.drive() }
