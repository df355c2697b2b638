package qemuguest

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/muster/internal/lab/standin"
)

// The files of an image folder.
const (
	diskFile   = "disk.qcow2"
	kernelFile = "vmlinuz"
	initrdFile = "initrd.img"
	// stampFile holds the hash of the recipe, and is written last.
	stampFile   = "image.stamp"
	lockFile    = "image.lock"
	buildFolder = "build"
)

//go:embed image
var recipe embed.FS

// recipeHash returns a hash of the files that the image is built from.
func recipeHash() string {
	hash := sha256.New()
	for _, files := range []fs.FS{recipe, standin.Sources()} {
		// Reading embedded files cannot fail.
		_ = fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, _ error) error {
			content, _ := fs.ReadFile(files, path)
			fmt.Fprintf(hash, "%q %q\n", path, content)
			return nil
		})
	}
	return fmt.Sprintf("%x\n", hash.Sum(nil))
}

// CheckImage returns an error unless dir has an image that this program can boot.
func CheckImage(dir string) error {
	remedy := fmt.Sprintf("build it with `starter lab image --dir %s`", dir)
	for _, name := range []string{stampFile, diskFile, kernelFile, initrdFile} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("%s has no whole VM image (%w): %s", dir, err, remedy)
		}
	}
	stamp, err := os.ReadFile(filepath.Join(dir, stampFile))
	if err != nil {
		return err
	}
	if string(stamp) != recipeHash() {
		return fmt.Errorf("the VM image in %s is from another version of Muster: %s", dir, remedy)
	}
	return nil
}

// BuildImage makes a Debian 12 template in dir, from the Debian mirror that this
// host's apt uses, and writes its progress to log. If dir is up to date it does
// nothing and returns false.
func BuildImage(ctx context.Context, dir string, log io.Writer) (built bool, err error) {
	if CheckImage(dir) == nil {
		return false, nil
	}
	lock, err := lockImageFolder(dir)
	if err != nil {
		return false, err
	}
	defer lock.Close()
	if err := canBuild(); err != nil {
		return false, err
	}
	work := filepath.Join(dir, buildFolder)
	if err := os.RemoveAll(work); err != nil {
		return false, err
	}
	defer os.RemoveAll(work)
	if err := writeRecipe(ctx, work); err != nil {
		return false, err
	}

	command := exec.CommandContext(ctx, "unshare", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child", "sh", "build.sh")
	command.Dir = work
	// The caller's PATH may lack sbin, and its TMPDIR and locale do not exist in the new root.
	command.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin", "TMPDIR=/tmp", "LC_ALL=C.UTF-8")
	command.Stdout = log
	command.Stderr = log
	command.SysProcAttr = childAttributes()
	if err := command.Run(); err != nil {
		return false, fmt.Errorf("building the VM image in %s: %w", dir, err)
	}
	return true, publish(work, dir)
}

func canBuild() error {
	if os.Geteuid() != 0 {
		return errors.New("building the VM image needs root")
	}
	return requirePrograms("building the VM image needs Debian with mmdebstrap, e2fsprogs and qemu-utils",
		"apt-get", "dpkg-deb", "mmdebstrap", "/sbin/mke2fs", "qemu-img", "unshare")
}

// lockImageFolder locks dir against a second build. It refuses a folder that has other
// files, which a build might overwrite.
func lockImageFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, lockFile)
	if _, err := os.Stat(path); err != nil {
		if entries, _ := os.ReadDir(dir); len(entries) > 0 {
			return nil, fmt.Errorf("%s has files that are no part of a VM image: choose an empty folder", dir)
		}
	}
	lock, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		lock.Close()
		return nil, fmt.Errorf("another build is running in %s: %w", dir, err)
	}
	return lock, nil
}

// writeRecipe writes the files that build.sh reads.
func writeRecipe(ctx context.Context, work string) error {
	sources, err := hostSources(ctx)
	if err != nil {
		return err
	}
	settings, err := hostAptSettings(ctx)
	if err != nil {
		return err
	}
	files := map[string]string{
		"sources.list":               sources,
		"apt.conf":                   settings,
		"rootfs/lab/master.pub":      standin.MasterKey,
		"rootfs/usr/bin/lab-install": standin.CountInstall(),
	}
	// Reading embedded files cannot fail.
	_ = fs.WalkDir(recipe, "image", func(path string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			content, _ := recipe.ReadFile(path)
			files[strings.TrimPrefix(path, "image/")] = string(content)
		}
		return nil
	})
	if err := writeFiles(work, files); err != nil {
		return err
	}
	installers, err := standin.BuildInstallers(filepath.Join(work, "installers"))
	if err != nil {
		return err
	}
	return os.Rename(installers.Package, filepath.Join(work, "rootfs/lab/salt-minion.deb"))
}

// writeFiles writes files that only their owner can read. Scripts are executable.
func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		mode := fs.FileMode(0o600)
		if strings.HasPrefix(content, "#!") {
			mode = 0o700
		}
		if err := os.WriteFile(path, []byte(content), mode); err != nil {
			return err
		}
	}
	return nil
}

// publish moves a finished image into place. It removes the stamp first, so that a mix of
// old and new files is never mistaken for an image.
func publish(work, dir string) error {
	stamp := filepath.Join(dir, stampFile)
	if err := os.RemoveAll(stamp); err != nil {
		return err
	}
	for _, name := range []string{diskFile, kernelFile, initrdFile} {
		if err := os.Rename(filepath.Join(work, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return os.WriteFile(stamp, []byte(recipeHash()), 0o644)
}
