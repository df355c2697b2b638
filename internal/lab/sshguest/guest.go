package sshguest

import (
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"example.com/muster/internal/lab/sim"
)

// Guest is one root folder, and the namespaces that it runs in while it is on.
// Errors in the lab itself are recorded as violations.
type Guest struct {
	family *family
	dir    string

	mu       sync.Mutex
	disk     disk
	users    map[string]sim.User
	hardware sim.Hardware
	// address is static, or else the lease.
	address netip.Prefix
	// bootedAs is the UUID of the last boot.
	bootedAs      string
	customization sim.Customization
	reboots       int
	// boot is nil while the guest is off.
	boot *boot
}

var _ sim.Guest = (*Guest)(nil)

// Clone copies the disk.
func (g *Guest) Clone() sim.Guest {
	g.mu.Lock()
	defer g.mu.Unlock()
	clone := g.family.add()
	maps.Copy(clone.users, g.users)
	clone.disk.run(exec.Command("cp", "-a", g.disk.root+"/.", clone.disk.root))
	clone.disk.remove("/lab/installs")
	return clone
}

// PowerOn starts a boot, unless the guest is on.
func (g *Guest) PowerOn(hardware sim.Hardware) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.boot == nil {
		g.hardware = hardware
		g.startBoot()
	}
}

// PowerOff ends every process of the guest.
func (g *Guest) PowerOff() {
	g.mu.Lock()
	b := g.boot
	g.boot = nil
	g.mu.Unlock()
	if b != nil {
		b.power.Close()
		<-b.ended
	}
}

// Discard powers off and deletes the disk.
func (g *Guest) Discard() {
	g.PowerOff()
	if g.dir != "" {
		os.RemoveAll(g.dir)
	}
}

// Report returns the guest's current state.
func (g *Guest) Report() sim.Report {
	g.mu.Lock()
	defer g.mu.Unlock()
	name, _, _ := strings.Cut(g.hostname(), ".")
	report := sim.Report{Hostname: name, Installs: len(g.disk.lines("/lab/installs")), Reboots: g.reboots, Customization: g.customization}
	report.AgentUp = g.boot != nil && g.disk.exists("/run/sshd.pid")
	if !report.AgentUp {
		return report
	}
	for i, mac := range g.hardware.MACs {
		nic := sim.Interface{Name: nicName(i), MAC: mac}
		if i == 0 {
			nic.Addresses = []netip.Prefix{g.address}
		}
		report.Interfaces = append(report.Interfaces, nic)
	}
	return report
}

func (g *Guest) hostname() string { return strings.TrimSpace(g.disk.read("/etc/hostname")) }

// Address is where sshd listens, once the guest has been powered on.
func (g *Guest) Address() netip.Addr {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.address.Addr()
}

// ReadFile reads a file of the guest.
func (g *Guest) ReadFile(path string) ([]byte, error) {
	root, err := os.OpenRoot(g.disk.root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.ReadFile(filepath.Clean("./" + path))
}

// Files lists the regular files of the guest, those in /run among them,
// but not the lab's copies of what a minion read.
func (g *Guest) Files() []string {
	var paths []string
	// Files come and go while the guest runs.
	_ = fs.WalkDir(os.DirFS(g.disk.root), ".", func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() && !strings.HasPrefix(path, "run/minions/") {
			paths = append(paths, "/"+path)
		}
		return nil
	})
	return paths
}
