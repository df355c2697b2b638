package sshguest

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// disk is a guest's root folder on the host. It keeps its first error, after
// which it changes nothing more.
type disk struct {
	root string
	err  error
}

// change calls work with an os.Root, so that no symbolic link in the guest can lead to
// the host's files.
func (d *disk) change(path string, work func(root *os.Root, name string) error) {
	if d.err != nil {
		return
	}
	var root *os.Root
	root, d.err = os.OpenRoot(d.root)
	if d.err == nil {
		defer root.Close()
		d.err = work(root, filepath.Clean("./"+path))
	}
}

func (d *disk) folder(path string, mode fs.FileMode) {
	if parent := filepath.Dir(path); parent != path && !d.exists(parent) {
		d.folder(parent, 0o755)
	}
	d.change(path, func(root *os.Root, name string) error {
		if err := root.MkdirAll(name, 0o755); err != nil {
			return err
		}
		return root.Chmod(name, mode)
	})
}

func (d *disk) write(path, content string, mode fs.FileMode) {
	if parent := filepath.Dir(path); !d.exists(parent) {
		d.folder(parent, 0o755)
	}
	d.change(path, func(root *os.Root, name string) error {
		if err := root.WriteFile(name, []byte(content), mode); err != nil {
			return err
		}
		return root.Chmod(name, mode)
	})
}

func (d *disk) link(path, target string) {
	d.change(path, func(root *os.Root, name string) error { return root.Symlink(target, name) })
}

func (d *disk) remove(path string) {
	d.change(path, func(root *os.Root, name string) error { return root.RemoveAll(name) })
}

func (d *disk) run(command *exec.Cmd) {
	if d.err == nil {
		d.err = run(command)
	}
}

func (d *disk) exists(path string) bool {
	_, err := os.Lstat(filepath.Join(d.root, path))
	return err == nil
}

// read returns a file's content, or "" if it is missing.
func (d *disk) read(path string) string {
	content, _ := os.ReadFile(filepath.Join(d.root, path))
	return string(content)
}

func (d *disk) lines(path string) []string {
	return strings.FieldsFunc(d.read(path), func(r rune) bool { return r == '\n' })
}
