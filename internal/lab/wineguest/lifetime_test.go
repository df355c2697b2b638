package wineguest_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/wineguest"
	"example.com/muster/internal/lab/wineguest/winetest"
)

// processesUnder lists the programs of the Wine prefixes under dir.
func processesUnder(dir string) []string {
	return procFilesUnder(dir, "comm")
}

// procFilesUnder reads one file of /proc for each process of the Wine prefixes under dir.
func procFilesUnder(dir, file string) []string {
	var found []string
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range environments {
		if environment, _ := os.ReadFile(path); bytes.Contains(environment, []byte("WINEPREFIX="+dir+"/")) {
			if text, err := os.ReadFile(filepath.Join(filepath.Dir(path), file)); err == nil {
				found = append(found, strings.TrimSpace(string(text)))
			}
		}
	}
	return found
}

func awaitNoProcesses(t *testing.T, dir string) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); len(processesUnder(dir)) > 0; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still running: %q", processesUnder(dir))
		}
	}
}

func TestPowerAffectsOnePrefix(t *testing.T) {
	t.Parallel()
	vm := startVM(t, wineguest.Config{CloudbaseInit: true, Generalized: true})
	if name := vm.mustRun("echo %COMPUTERNAME%"); !strings.HasPrefix(name, "WIN-") {
		t.Errorf("a generalized clone is called %s", name)
	}
	vm.write(`C:\own.txt`, "first")
	vm.mustRun(`echo edited>> C:\Windows\win.ini`)

	sibling := &testVM{Guest: vm.template.Clone().(*wineguest.Guest), t: t}
	for range 3 { // The power may be cut at any point of a boot.
		sibling.PowerOn(testHardware())
		time.Sleep(150 * time.Millisecond)
		sibling.PowerOff()
	}
	hardware := testHardware()
	hardware.CloudInit = &sim.CloudInit{Hostname: "from-cloud-init", Password: "new", Address: netip.MustParsePrefix("127.0.9.8/24")}
	sibling.PowerOn(hardware)
	if err := sibling.WaitUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	password, _ := sibling.Password("", "administrator")
	if name := sibling.mustRun("echo %COMPUTERNAME%"); name != "FROM-CLOUD-INIT" || password != "new" {
		t.Errorf("the sibling is %s with the password %q", name, password)
	}
	if sibling.has(`C:\own.txt`) || strings.Contains(sibling.text(`C:\Windows\win.ini`), "edited") {
		t.Error("one clone sees another's files")
	}
	sibling.Restart()
	if err := sibling.WaitUp(t.Context()); err != nil || sibling.Report().Reboots != 1 {
		t.Errorf("after a restart: %v, %+v", err, sibling.Report())
	}
	sibling.Discard()
	if _, code := sibling.run("exit 0"); code == 0 || sibling.Report().AgentUp {
		t.Error("a discarded guest runs commands")
	}
	if got := vm.mustRun(`type C:\own.txt`); got != "first" {
		t.Errorf("the other guest printed %q", got)
	}
}

// The test runs itself as a lab that exits without closing anything.
func TestNothingOutlivesTheLab(t *testing.T) {
	const variable = "MUSTER_TEST_DYING_LAB"
	t.Parallel()
	kit := winetest.Kit(t)
	if dir := os.Getenv(variable); dir != "" {
		vm := &testVM{t: t, lan: newLAN()}
		var err error
		vm.Guest, err = kit.NewTemplate(dir, wineguest.Config{Network: vm.lan, Violations: &sim.Violations{}, InstallerHangs: true})
		if err != nil {
			t.Fatal(err)
		}
		vm.powerOn()
		go vm.run(vm.stage("3006.27"))
		vm.awaitMinion("TEMPLATE")
		t.Log(processesUnder(dir))
		os.Exit(3)
	}
	dir := t.TempDir()
	lab := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	lab.Env = append(os.Environ(), variable+"="+dir)
	if output, _ := lab.CombinedOutput(); !bytes.Contains(output, []byte("ssm.exe")) {
		t.Fatalf("the lab did not get as far as a running service:\n%s", output)
	}
	awaitNoProcesses(t, dir)
}

// A randomized heap kills a process too rarely to test for directly, so this checks the
// cause.
func TestNoProcessOfAGuestHasRandomAddresses(t *testing.T) {
	const addrNoRandomize = 0x0040000
	t.Parallel()
	kit := winetest.Kit(t)
	dir := t.TempDir()
	if output, err := exec.CommandContext(t.Context(), "setarch", "-R", "true").CombinedOutput(); err != nil {
		needs.Skip(t, fmt.Sprintf("setarch -R does not work on this host: %v: %s", err, output))
	}
	vm := &testVM{t: t, lan: newLAN()}
	var err error
	if vm.Guest, err = kit.NewTemplate(dir, wineguest.Config{Network: vm.lan, Violations: &sim.Violations{}}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(vm.Close)
	vm.powerOn()
	go vm.run(encodedCommand("Start-Sleep 600"))
	vm.await("a command's grandchild", func() bool { return slices.Contains(processesUnder(dir), "pwsh.exe") })

	personalities := procFilesUnder(dir, "personality")
	random := func(text string) bool {
		flags, err := strconv.ParseUint(text, 16, 32)
		return err != nil || flags&addrNoRandomize == 0
	}
	if len(personalities) == 0 || slices.ContainsFunc(personalities, random) {
		t.Errorf("%q have the personalities %q, want ADDR_NO_RANDOMIZE in each", processesUnder(dir), personalities)
	}
}

func TestSecretsOnCommandLines(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{
		"plain":   "echo hunter2",
		"encoded": encodedCommand("'hunter2'"),
		"nested":  encodedCommand(`powershell.exe -Command "'hunter$(1+1)'"`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			vm := startVM(t, wineguest.Config{Secrets: []string{"hunter2"}})
			vm.expected = []string{"a secret was on a command line in TEMPLATE"}
			vm.mustRun(line)
		})
	}
}

func TestOpenNamesTheRemedy(t *testing.T) {
	t.Parallel()
	kit := winetest.Kit(t)
	if _, err := wineguest.Open(t.TempDir()); err == nil || !strings.Contains(err.Error(), "scripts/setup-windows-lab.sh") {
		t.Errorf("opening an empty folder: %v", err)
	}
	if _, err := kit.Installer("3005"); err == nil || !strings.Contains(err.Error(), "3006.27-msi") {
		t.Errorf("asking for an unknown installer: %v", err)
	}
}
