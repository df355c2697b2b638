package qemuguest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"example.com/muster/internal/lab/sim"
)

// family holds a template and all its clones.
type family struct {
	config         Config
	kernelSettings []string
	workDir        string

	mu      sync.Mutex
	members []*Guest
}

// NewTemplate makes a guest that is powered off, in a new folder under workDir.
// Its clones go there too. The caller must Close it.
func NewTemplate(workDir string, config Config) (*Guest, error) {
	if config.Network == nil || config.Violations == nil || config.Port == 0 {
		return nil, errors.New("a real VM needs Config.Network, Config.Violations and Config.Port")
	}
	if err := Available(config.Image); err != nil {
		return nil, err
	}
	var err error
	if config.Image, err = filepath.Abs(config.Image); err != nil {
		return nil, err
	}
	f := &family{config: config}
	if f.kernelSettings, err = config.kernelSettings(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(workDir, 0o700); err != nil {
		return nil, err
	}
	if f.workDir, err = os.MkdirTemp(workDir, "qemu-"); err != nil {
		return nil, err
	}
	g, err := f.add()
	if err == nil {
		_, err = g.run("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", filepath.Join(config.Image, diskFile), overlayFile)
	}
	if err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// add creates a guest with an empty folder. It returns the guest even if it also returns
// an error, so that the caller can close it.
func (f *family) add() (*Guest, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	g := &Guest{
		family: f,
		dir:    filepath.Join(f.workDir, strconv.Itoa(len(f.members))),
		report: sim.Report{Hostname: "template"},
	}
	f.members = append(f.members, g)
	return g, os.Mkdir(g.dir, 0o700)
}

// Close discards the template and every guest that descends from it.
func (g *Guest) Close() {
	g.family.mu.Lock()
	members := g.family.members
	g.family.mu.Unlock()
	for _, member := range members {
		member.Discard()
	}
	os.RemoveAll(g.family.workDir)
}

// Clone copies the overlay disk, which is nearly empty in a template.
func (g *Guest) Clone() sim.Guest {
	g.power.Lock()
	defer g.power.Unlock()
	clone, err := g.family.add()
	if err == nil {
		_, err = g.run("cp", overlayFile, filepath.Join("..", filepath.Base(clone.dir)))
	}
	if err != nil {
		g.family.config.Violations.Addf("the lab could not clone a VM's disk: %v", err)
	}
	return clone
}

// growOverlay makes the disk at least that large. The guest must be off.
func (g *Guest) growOverlay(bytes int64) error {
	output, err := g.run("qemu-img", "info", "--output=json", overlayFile)
	if err != nil {
		return err
	}
	var info struct {
		Size int64 `json:"virtual-size"`
	}
	if err := json.Unmarshal(output, &info); err != nil {
		return fmt.Errorf("reading what qemu-img says of the disk: %w", err)
	}
	if info.Size < bytes {
		_, err = g.run("qemu-img", "resize", overlayFile, strconv.FormatInt(bytes, 10))
	}
	return err
}

// writeCloudInitDrive makes the kind of CD image that Proxmox makes.
func (g *Guest) writeCloudInitDrive(files map[string]string) error {
	if files == nil {
		return nil
	}
	const folder = "cloud-init"
	defer os.RemoveAll(g.path(folder))
	if err := writeFiles(g.path(folder), files); err != nil {
		return err
	}
	_, err := g.run("genisoimage", "-quiet", "-iso-level", "3", "-J", "-R", "-V", "cidata", "-o", driveFile, folder)
	return err
}

// run runs a program in the guest's folder, and returns its standard output.
func (g *Guest) run(program string, arguments ...string) ([]byte, error) {
	var stderr strings.Builder
	command := exec.Command(program, arguments...)
	command.Dir = g.dir
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", program, err, strings.TrimSpace(stderr.String()))
	}
	return output, nil
}
