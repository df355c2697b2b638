package guestcontract

import (
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/guest/linux"
	"example.com/muster/machine"
)

const linuxRoot = "/etc/salt"

// CloudInitName is the host name on a cloud-init drive.
const CloudInitName = "from-cloud-init"

// LinuxHarness adapts one kind of Linux guest to the suite.
type LinuxHarness struct {
	// Boot starts a fresh clone of such a template, and discards it when the test
	// ends. Its Runner runs commands as root, and takes any host key.
	Boot func(t *testing.T, template LinuxTemplate) Machine
	// Installers returns the paths of a script and a .deb that install Salt 3006.27
	// and start the minion at once.
	Installers func(t *testing.T) (script, deb string)
	// Poll is the poll interval; 10 ms by default.
	Poll time.Duration
	// Serial runs the scenarios one at a time.
	Serial bool
}

// LinuxTemplate is what a scenario needs of its guest. The host name is "template".
type LinuxTemplate struct {
	// StaleMinion calls MasterHost. With MinionWorks it stays connected.
	StaleMinion, MinionWorks   bool
	Ungeneralized, WantsReboot bool
	InstallerExits             []int
	// MinionCrash is what the minion logs as it dies at each start.
	MinionCrash string
	// BusyBox asks for BusyBox's shell and tools, if the guest runs a real shell.
	BusyBox bool
	// CloudInit asks for a cloud-init drive that gives the host name CloudInitName.
	CloudInit bool
}

// RunLinux runs the suite for Linux guests.
func RunLinux(t *testing.T, h LinuxHarness) {
	const crash = "The specified fingerprint in the master configuration file does not match"
	for _, scenario := range []struct {
		name     string
		template LinuxTemplate
		run      func(d Driver, script, deb machine.InstallFile)
	}{
		{"clean template, a package and a lagging worker", LinuxTemplate{WantsReboot: true}, cleanLinux},
		{"stale minion, a script by URL and BusyBox", LinuxTemplate{StaleMinion: true, Ungeneralized: true, BusyBox: true}, staleLinux},
		{"the template's Salt with the user's files and commands", LinuxTemplate{StaleMinion: true}, userFilesAndCommands},
		{"failed install and a minion that dies", LinuxTemplate{InstallerExits: []int{42}, MinionCrash: crash}, failingLinux},
		{"a power cut, and a name that is not cloud-init's", LinuxTemplate{CloudInit: true}, powerCut},
		{"a reinstall that fails", LinuxTemplate{StaleMinion: true, MinionWorks: true}, failedReinstall},
		{"enrolling a working minion", LinuxTemplate{StaleMinion: true, MinionWorks: true},
			func(d Driver, _, _ machine.InstallFile) { enroll(d, guest.Installation{}) }},
	} {
		t.Run(scenario.name, func(t *testing.T) {
			if !h.Serial {
				t.Parallel()
			}
			script, deb := h.Installers(t)
			d := Driver{T: t, Poll: h.Poll, Machine: h.Boot(t, scenario.template)}
			d.Linux = true
			scenario.run(d, d.InstallFile(script), d.InstallFile(deb))
		})
	}
}

// InstallFile describes the script or package at path.
func (d Driver) InstallFile(path string) machine.InstallFile {
	d.T.Helper()
	return machine.InstallFile{Path: path, SHA256: d.Installation(path).Installer.SHA256}
}

// CommandsStep returns one poll of the user's commands, for Do and Refused. Each step has
// its own run id.
func (d Driver) CommandsStep(stage guest.Stage, lines ...string) func() error {
	commands := guest.Commands{Stage: stage, Lines: lines, Run: rand.Text()}
	return func() error { return d.Guest().RunCommands(d.T.Context(), commands) }
}

// CheckFile checks the content of a file in the guest. A missing file counts as empty.
func (d Driver) CheckFile(path, want string) {
	d.T.Helper()
	if got, _ := d.ReadFile(path); string(got) != want {
		d.T.Errorf("%s holds %q, want %q", path, got, want)
	}
}

func cleanLinux(d Driver, _, deb machine.InstallFile) {
	t := d.T
	first := d.AwaitIdle(nil)
	if !slices.Equal(first.RebootReasons, []string{"packages"}) {
		t.Errorf("after an upgrade the guest is %+v", first)
	}
	second := d.Reboot(first.BootID)
	d.Do("a late Reboot", func() error { return d.Guest().Reboot(t.Context(), first.BootID) })
	checkIdentity(d)
	if diff := cmp.Diff(guest.Inherited{}, d.StopInherited(), cmp.Comparer(slices.Equal[[]string])); diff != "" {
		t.Errorf("a clean template has inherited something:\n%s", diff)
	}

	customize := func(c guest.Customization) func() error {
		return func() error { return d.Guest().Customize(t.Context(), c) }
	}
	d.CheckRefused(machine.CustomizationFailed, "Mars/Olympus", customize(guest.Customization{TimeZone: "Mars/Olympus"}))
	d.Do("Customize", customize(guest.Customization{ComputerName: "web01", TimeZone: "Europe/Zurich"}))
	if s := d.AwaitIdle(nil); s.ComputerName != "web01" || s.TimeZone != "Europe/Zurich" || len(s.RebootReasons) > 0 || s.BootID != second.BootID {
		t.Errorf("on boot %s, after Customize the guest is %+v", second.BootID, s)
	}

	key := d.SeedKey("")
	d.CheckRefused(machine.InstallFailed, "not installed", d.InstallStep(guest.Installation{}))
	i := guest.Installation{Linux: guest.LinuxInstallation{Packages: []machine.InstallFile{deb}}}
	checkInstalled(d, d.Install(i), "3006.27", linuxRoot)
	d.CheckRefused(machine.InstallFailed, "before the minion had its key", func() error {
		_, err := d.Guest().StartMinion(t.Context())
		return err
	})
	c := Configuration(key)
	const shellText = "$(reboot) `id` 'a' \\ \"b\" %s"
	c.Grains += "note: |-\n  " + shellText + "\n"
	if minion := d.Finish(c); minion.Grains["site"] != "Zürich" || minion.Grains["note"] != shellText {
		t.Errorf("the minion has the grains %v", minion.Grains)
	}
	d.CheckFile(linuxRoot+"/minion", c.Config)

	before := checkLaggingWorker(d, i, c)

	d.Do("StopMinion", func() error { return d.Guest().StopMinion(t.Context()) })
	s := d.Reboot(before.BootID)
	if s.Salt == nil || s.Salt.Service.State != guest.ServiceStopped || s.ComputerName != "web01" || !s.InstallBegun || !s.InstallDone {
		t.Errorf("with a stopped minion, after a restart the guest is %+v with %+v", s, s.Salt)
	}
}

func staleLinux(d Driver, script, _ machine.InstallFile) {
	t := d.T
	old := d.AwaitIdle(nil).Salt
	if old == nil {
		t.Fatal("Inspect does not see the template's minion")
	}
	oldKey := d.Fingerprint(old.PublicKey)
	inherited := d.StopInherited()
	if !slices.Contains(inherited.IDs, old.MinionID) || len(inherited.PublicKeys) != 1 || d.Fingerprint(inherited.PublicKeys[0]) != oldKey ||
		!inherited.MachineID || !inherited.HostKeys {
		t.Errorf("inherited %+v from %+v", inherited, old)
	}
	d.AwaitService(guest.ServiceStopped)
	checkSameAnswer := func(when string) {
		if diff := cmp.Diff(inherited, d.StopInherited()); diff != "" {
			t.Errorf("StopInherited changed its answer %s:\n%s", when, diff)
		}
	}
	checkSameAnswer("at once")
	key := d.SeedKey("")
	if key == oldKey {
		t.Fatal("SeedKey returned the template's key")
	}

	server := d.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/bootstrap.sh" {
			http.NotFound(w, r)
			return
		}
		http.ServeFile(w, r, script.Path)
	}))
	byURL := func(path, digest string) guest.Installation {
		return guest.Installation{Linux: guest.LinuxInstallation{
			Script: machine.InstallFile{URL: server.URL + path + "?token=lab-secret", SHA256: digest},
			// With these, a minion that was not held would call the master as "early".
			Args: []string{"-A", MasterHost, "-i", "early"},
		}}
	}
	d.CheckRefused(machine.InstallFailed, "404", d.InstallStep(byURL("/missing.sh", script.SHA256)))
	d.CheckRefused(machine.InstallerRejected, script.SHA256, d.InstallStep(byURL("/bootstrap.sh", strings.Repeat("0", 64))))
	checkInstalled(d, d.Install(byURL("/bootstrap.sh", script.SHA256)), "3006.27", linuxRoot)
	checkSameAnswer("after the install")
	if minion := d.Finish(Configuration(key)); minion.Grains["from_template"] != nil {
		t.Errorf("the template's grains survived: %v", minion.Grains)
	}
	d.CheckOnlyKeys(oldKey, key)
	for _, minion := range d.Master.Presented() {
		if minion.ID != MinionID && d.Fingerprint(minion.PublicKey) == key {
			t.Fatalf("the new key was presented as %s", minion.ID)
		}
	}
}

func userFilesAndCommands(d Driver, _, _ machine.InstallFile) {
	t := d.T
	oldKey := d.Fingerprint(d.AwaitIdle(nil).Salt.PublicKey)
	d.StopInherited()
	key := d.SeedKey("")
	put := func(destination, content string) func() error {
		source := filepath.Join(t.TempDir(), "extra.conf")
		if err := os.WriteFile(source, []byte(content), 0o640); err != nil {
			t.Fatal(err)
		}
		return func() error {
			return d.Guest().PutFiles(t.Context(), []machine.FileCopy{{Source: source, Destination: destination}})
		}
	}
	const odd, extra = "/srv/new folder/it's $HOME", linuxRoot + "/minion.d/extra.conf"
	d.Do("PutFiles", put(odd, "\x00\xff\n\nbytes"))
	d.CheckFile(odd, "\x00\xff\n\nbytes")
	d.CheckRefused(machine.InstallFailed, "file_map", put(odd+"/under a file", "x"))
	d.Do("PutFiles", put("/srv/trace", "copied\n"))

	failing := d.CommandsStep(guest.PreflightCommands,
		"echo first >> /srv/trace", "echo try >> /srv/tries; echo sorry; exit 3", "echo third >> /srv/trace")
	for range 2 { // as if the first reply were lost
		d.CheckRefused(machine.InstallFailed, "entry 2 of preflight_cmds exited with code 3; its log ends:\n  sorry", failing)
	}
	d.CheckFile("/srv/tries", "try\n")
	for range 2 {
		d.Do("PutFiles again", put("/srv/trace", "copied\n"))
		d.Do("RunCommands", d.CommandsStep(guest.PreflightCommands, "echo first >> /srv/trace", "true", "echo third >> /srv/trace"))
		d.Do("RunCommands", d.CommandsStep(guest.InlineScript, "echo first >> /srv/trace"))
	}
	d.CheckFile("/srv/trace", "copied\nfirst\nthird\nfirst\n")

	checkInstalled(d, d.Install(guest.Installation{}), "3006.27", linuxRoot)
	c := Configuration(key)
	d.Do("PutFiles", put(linuxRoot+"/minion.d/", "id: another\n"))
	d.CheckRefused(machine.InstallFailed, extra, func() error {
		_, err := d.Guest().Configure(t.Context(), c)
		return err
	})
	d.Do("PutFiles", put(extra, "log_level: info\n"))
	d.Finish(c)
	d.CheckFile(extra, "log_level: info\n")
	d.CheckInstalls(0)
	d.CheckOnlyKeys(oldKey, key)
}

func failedReinstall(d Driver, _, _ machine.InstallFile) {
	t := d.T
	old := d.AwaitIdle(nil).Salt
	before := d.AwaitService(guest.ServiceRunning)
	key := d.SeedKey(d.Fingerprint(old.PublicKey))
	path := filepath.Join(t.TempDir(), "failing.sh")
	if err := os.WriteFile(path, []byte("exit 7\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	script := d.InstallFile(path)

	missing := machine.InstallFile{URL: d.serve(http.NotFoundHandler()).URL, SHA256: script.SHA256}
	d.CheckRefused(machine.InstallFailed, "404", d.InstallStep(guest.Installation{Linux: guest.LinuxInstallation{Script: missing}}))
	d.Do("RestoreMinion", d.restoreStep(key))
	if after := d.AwaitService(guest.ServiceRunning); after != before {
		t.Errorf("nothing was fetched, yet %+v became %+v", before, after)
	}

	d.CheckRefused(machine.InstallFailed, "exited with code 7", d.InstallStep(guest.Installation{Linux: guest.LinuxInstallation{Script: script}}))
	d.CheckRefused(machine.InstallFailed, "key pair is no longer", d.restoreStep("00"))
	d.AwaitService(guest.ServiceStopped)
	d.Do("RestoreMinion", d.restoreStep(key))
	d.CheckFile(linuxRoot+"/minion.d/zzzz-muster-hold.conf", "")
	d.Reboot(d.AwaitService(guest.ServiceRunning).BootID)
	d.AwaitService(guest.ServiceRunning)
	d.AwaitConnected(old.MinionID, key)
	d.CheckOnlyKeys(key)
}

func failingLinux(d Driver, script, _ machine.InstallFile) {
	t := d.T
	d.AwaitIdle(nil)
	d.StopInherited()
	key := d.SeedKey("")
	i := guest.Installation{Linux: guest.LinuxInstallation{Script: script}}
	for range 2 { // as if the first reply were lost
		d.CheckRefused(machine.InstallFailed, "exited with code 42; its log ends", d.InstallStep(i))
	}
	d.CheckInstalls(1)
	i.Linux.Run = "the next"
	checkInstalled(d, d.Install(i), "3006.27", linuxRoot)
	d.CheckInstalls(2)

	d.Configure(Configuration(key))
	d.Start()
	d.AwaitService(guest.ServicePaused)
	evidence := d.Diagnose(guest.MasterPorts{})
	cause, _, _ := linux.Explain(evidence)
	if !strings.Contains(cause, "master_finger") || evidence.Version != "3006.27" || len(evidence.InstallerLog) == 0 {
		t.Errorf("the cause is %q, from %+v", cause, evidence)
	}
	if !slices.ContainsFunc(evidence.Roots, func(r guest.Root) bool { return r.Active && d.Fingerprint(r.PublicKey) == key }) {
		t.Errorf("no active root has the key: %+v", evidence.Roots)
	}
}
