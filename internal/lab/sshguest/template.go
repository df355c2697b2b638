package sshguest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/standin"
)

// family holds a template and all its clones.
type family struct {
	config  Config
	workDir string

	members sim.GuestSet
}

// NewTemplate makes a guest that is powered off, in a new folder under workDir.
// Its clones go there too. The caller must Close it.
func NewTemplate(workDir string, config Config) (*Guest, error) {
	if config.Network == nil || config.Violations == nil || config.Port == 0 {
		return nil, errors.New("a real guest needs Config.Network, Config.Violations and Config.Port")
	}
	workDir, err := filepath.Abs(workDir)
	if err != nil {
		return nil, err
	}
	g := (&family{config: config, workDir: workDir}).add()
	maps.Copy(g.users, config.Users)
	g.buildRoot()
	g.installStandIns()
	g.writeAccounts()
	g.makeHostKeys()
	g.makeMachineID()
	if config.StaleMinion {
		g.installStaleMinion()
	}
	// A template is older than its clones.
	made := time.Now().AddDate(0, -1, 0)
	for _, path := range []string{"/etc/machine-id", ed25519HostKey, ecdsaHostKey} {
		g.disk.change(path, func(root *os.Root, name string) error { return root.Chtimes(name, made, made) })
	}
	if err := g.disk.err; err != nil {
		g.Close()
		return nil, fmt.Errorf("making a Linux template in %s: %w", workDir, err)
	}
	return g, nil
}

// add creates a guest with an empty disk. A failure is left in the disk's err.
func (f *family) add() *Guest {
	g := &Guest{family: f, users: map[string]sim.User{}}
	g.disk.err = os.MkdirAll(f.workDir, 0o755)
	if g.disk.err == nil {
		// Only root can enter this folder, so the host's users cannot reach files that have
		// the guest's user ids.
		g.dir, g.disk.err = os.MkdirTemp(f.workDir, "linux-")
	}
	g.disk.root = filepath.Join(cmp.Or(g.dir, f.workDir), "root")
	if g.disk.err == nil {
		g.disk.err = os.Mkdir(g.disk.root, 0o755)
	}
	f.members.Add(g)
	return g
}

// Close discards the template and every guest that descends from it.
func (g *Guest) Close() {
	g.family.members.DiscardAll()
}

// buildRoot makes a small Debian around the host's /usr. From the host's /etc it copies
// only what is needed to find programs and libraries.
func (g *Guest) buildRoot() {
	d := &g.disk
	for _, path := range strings.Fields(`/ /dev /proc /usr /opt /home /local/bin /local/sbin /etc/apt/apt.conf.d /etc/apt/preferences.d
		/etc/apt/sources.list.d /etc/systemd/system /var/log/apt /var/cache/apt/archives/partial /var/lib/apt/lists/partial
		/var/lib/dpkg/updates /var/lib/dpkg/info`) {
		d.folder(path, 0o755)
	}
	d.folder("/tmp", 0o777|os.ModeSticky)
	for _, name := range []string{"bin", "sbin", "lib", "lib64"} {
		d.link("/"+name, "usr/"+name)
	}
	d.link("/var/run", "../run")
	d.link("/etc/localtime", "/usr/share/zoneinfo/Etc/UTC")
	d.link("/etc/os-release", "../usr/lib/os-release")
	d.run(exec.Command("cp", "-a", "/etc/alternatives", "/etc/ld.so.cache", filepath.Join(d.root, "etc")))
	for path, content := range map[string]string{
		"/etc/hostname": "template\n",
		"/etc/hosts":    "127.0.0.1\tlocalhost\n127.0.1.1\ttemplate\n",
		// Without DNS, no name leads off the host.
		"/etc/nsswitch.conf":    "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
		"/etc/pam.d/other":      "auth required pam_unix.so nodelay\naccount required pam_unix.so\nsession required pam_unix.so\n",
		"/etc/dpkg/dpkg.cfg":    "force-unsafe-io\n",
		"/etc/apt/apt.conf":     `DPkg::Path "/usr/local/bin:/usr/sbin:/usr/bin"; DPkg::Use-Pty "false";`,
		"/etc/apt/sources.list": "",
		"/var/lib/dpkg/status":  "",
		"/lab/master.pub":       standin.MasterKey,
		"/lab/minion-crash":     g.family.config.MinionCrash,
		"/lab/cloud-init-error": g.family.config.CloudInitError,
		"/lab/installer-exits":  strings.ReplaceAll(strings.Trim(fmt.Sprint(g.family.config.InstallerExits), "[]"), " ", "\n"),
	} {
		d.write(path, content, 0o644)
	}
}

// installStandIns puts the stand-ins for system commands in what the guest sees as
// /usr/local.
func (g *Guest) installStandIns() {
	models := []string{"boot", "systemctl", "systemd-run", "systemd-notify", "journalctl", "ip", "lab-unmodelled", "lab-report"}
	if g.family.config.CloudInit {
		models = append(models, "cloud-init")
	}
	for _, name := range models {
		g.disk.write("/local/bin/"+name, source(name), 0o755)
	}
	g.disk.write("/local/bin/lab-install", standin.CountInstall(), 0o755)
	if !g.family.config.BusyBox {
		g.disk.write("/local/bin/sync", source("sync"), 0o755)
		return
	}
	g.disk.run(exec.Command("cp", "/usr/bin/busybox", filepath.Join(g.disk.root, "local/bin")))
	for _, name := range strings.Fields(`awk base64 cat chmod chown cp cut date dirname fold grep head hostname id ln ls mkdir mktemp mv
		readlink rm sed sha256sum sleep stat sync tail timeout tr uname`) {
		g.disk.link("/local/bin/"+name, "busybox")
	}
}

// installStaleMinion installs a minion, and leaves its id and keys behind as a badly
// prepared template does.
func (g *Guest) installStaleMinion() {
	d := &g.disk
	config := g.family.config
	installers, err := standin.BuildInstallers(filepath.Join(d.root, "tmp"))
	d.err = cmp.Or(d.err, err)
	g.clearRun()
	d.run(g.command("LAB_COUNTED=1 dpkg -i /tmp/" + filepath.Base(installers.Package)))
	cached := "the key of another master\n"
	if config.MinionWorks {
		cached = standin.MasterKey
	}
	d.write("/etc/salt/minion.d/template.conf", "id: "+standin.StaleID+"\nmaster: "+cmp.Or(config.StaleMaster, "salt")+"\n", 0o644)
	d.write("/etc/salt/minion_id", standin.StaleID, 0o644)
	d.write("/etc/salt/grains", "from_template: true\n", 0o644)
	d.write("/etc/salt/pki/minion/minion_master.pub", cached, 0o644)
}
