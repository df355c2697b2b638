package wineguest_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/lab/wineguest"
)

const (
	legacyRoot = `C:\salt`
	modernRoot = `C:\ProgramData\Salt Project\Salt`
	modernHome = `C:\Program Files\Salt Project\Salt`
	saltKey    = `HKLM\SOFTWARE\Salt Project\Salt`
	serviceKey = `HKLM\SYSTEM\CurrentControlSet\Services\salt-minion`
)

// registered returns a value's type and text, or "" if there is none.
func (vm *testVM) registered(key, name string) string {
	output, _ := vm.run(`reg.exe query "` + key + `" /v ` + name)
	_, value, _ := strings.Cut(output, "    "+name+"    ")
	return strings.Replace(value, "    ", " ", 1)
}

func (vm *testVM) serviceIs(state string) bool {
	output, _ := vm.run("sc.exe query salt-minion")
	return strings.Contains(output, state)
}

func TestInstallersChooseTheRoot(t *testing.T) {
	t.Parallel()
	const (
		uninstall   = `HKLM\SOFTWARE\Microsoft\Windows\CurrentVersion\Uninstall\`
		uninstall32 = `HKLM\SOFTWARE\WOW6432Node\Microsoft\Windows\CurrentVersion\Uninstall\`
		expandable  = `REG_EXPAND_SZ %ProgramData%\Salt Project\Salt`
	)
	for _, c := range []struct {
		version, hold, saltCall, entry string
		// The registry's root_dir on a clean and on a legacy template.
		clean, legacy string
	}{
		{"3003.3", "/start-minion=0", legacyRoot + `\salt-call.bat`, uninstall32 + "Salt Minion", "", ""},
		{"3004-2", "/start-minion=0", modernHome + `\salt-call.bat`, uninstall32 + "Salt Minion", expandable, `REG_EXPAND_SZ C:\salt`},
		{"3006.27", "/start-service=0", modernHome + `\salt-call.exe`, uninstall + "Salt Minion", expandable, `REG_EXPAND_SZ C:\salt`},
		{"3006.27-msi", `START_MINION=""`, modernHome + `\salt-call.exe`, uninstall + "{6D0B5C1E-3006-4027-9A41-5E7A11D0C0DE}", `REG_SZ ` + modernRoot + `\`, `REG_SZ C:\salt\`},
	} {
		for template, legacy := range map[string]bool{"clean": false, "legacy": true} {
			t.Run(c.version+"/"+template, func(t *testing.T) {
				t.Parallel()
				vm := startVM(t, wineguest.Config{LegacyRoot: legacy})
				before := vm.text(legacyRoot + `\conf\minion`)
				vm.mustRun(vm.stage(c.version) + " " + c.hold)
				root := modernRoot
				rootDir := c.clean
				if legacy || c.version == "3003.3" {
					root = legacyRoot
					rootDir = c.legacy
				}
				version := strings.TrimSuffix(c.version, "-msi")
				want := map[string]any{
					"root_dir": rootDir, "version": "REG_SZ " + version, "salt-call": "salt-call " + strings.TrimSuffix(version, "-2"),
					"-c": true, "config": true, "start": "REG_DWORD 0x2", "stopped": true, "installs": 1,
				}
				got := map[string]any{
					"root_dir":  vm.registered(saltKey, "root_dir"),
					"version":   vm.registered(c.entry, "DisplayVersion"),
					"salt-call": vm.mustRun(`call "` + c.saltCall + `" --version`),
					"-c":        strings.Contains(vm.registered(serviceKey+`\Parameters`, "AppParameters"), `-c "`+root+`\conf"`),
					"config":    vm.has(root+`\conf\minion`) && (!legacy || vm.text(root+`\conf\minion`) == before),
					"start":     vm.registered(serviceKey, "Start"),
					"stopped":   vm.serviceIs("STOPPED"),
					"installs":  vm.Report().Installs,
				}
				if diff := cmp.Diff(want, got); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		}
	}
}

func TestOneInstallerOverAnother(t *testing.T) {
	t.Parallel()
	vm := startVM(t, wineguest.Config{})
	vm.mustRun(vm.stage("3003.3") + " /master=salt /minion-name=first")
	first := vm.awaitMinion("first")

	// The MSI keeps a configuration that it finds, and "0" starts the minion.
	vm.mustRun(vm.stage("3006.27-msi") + " START_MINION=0 MINION_ID=ignored")
	vm.await("the upgraded minion", func() bool {
		m, _ := vm.lan.minion("first")
		return m.AuthVersion == 3
	})

	// The exe sets minion and minion.d aside, and keeps the key.
	vm.write(legacyRoot+`\conf\minion.d\id.conf`, "id: leftover")
	vm.mustRun(vm.stage("3004-2") + ` /minion-name=second /install-dir="C:\Other Place\" /move-config`)
	if second := vm.awaitMinion("second"); second.PublicKey != first.PublicKey || second.AuthVersion != 2 {
		t.Errorf("after two more installers the minion is %+v, want the first key and version 2", second)
	}
	setAside := slices.ContainsFunc(vm.Files(), func(path string) bool {
		return strings.HasPrefix(path, modernRoot+`\conf\minion.d-`) && strings.HasSuffix(path, `.bak\id.conf`)
	})
	if !setAside || !vm.has(`C:\Other Place\bin\ssm.exe`) || vm.has(modernHome+`\ssm.exe`) || vm.Report().Installs != 3 {
		t.Errorf("after %d installs the guest has %q", vm.Report().Installs, vm.Files())
	}
}

func TestInstallerExitCodes(t *testing.T) {
	t.Parallel()
	vm := startVM(t, wineguest.Config{InstallerExits: []int{1618, 1603, 3010, 2}})
	for _, c := range []struct {
		version   string
		code      int
		installed bool
	}{{"3006.27", 1618, false}, {"3006.27-msi", 1627, false}, {"3006.27", 3010, true}, {"3006.27", 2, true}, {"3006.27", 0, true}} {
		_, code := vm.run(vm.stage(c.version))
		if installed := vm.has(modernHome + `\ssm.exe`); code != c.code || installed != c.installed {
			t.Errorf("%s gave %d, installed %v; want %d, %v", c.version, code, installed, c.code, c.installed)
		}
	}
}

func TestInstallerHangsAfterItsWork(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"3004-2", "3006.27-msi"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			vm := startVM(t, wineguest.Config{InstallerHangs: true})
			line := vm.stage(version)
			shell, deleteShell := context.WithCancel(t.Context())
			result := make(chan int)
			go func() { result <- vm.Execute(shell, line, nil, io.Discard, io.Discard) }()
			vm.awaitMinion("TEMPLATE")
			deleteShell()
			if code := <-result; code != 1067 {
				t.Errorf("the installer exited by itself, with %d", code)
			}
			if !vm.serviceIs("RUNNING") {
				t.Error("the service died with the installer")
			}
		})
	}
}

func TestInstallerRestartsTheGuest(t *testing.T) {
	t.Parallel()
	vm := startVM(t, wineguest.Config{RebootMidInstall: true, InstallerExits: []int{0, 1641}})
	for run, want := range []int{1067, 1641} {
		if _, code := vm.run(vm.stage("3006.27") + " /start-minion=0"); code != want {
			t.Errorf("run %d gave %d, want %d", run+1, code, want)
		}
		vm.await("the restart", func() bool {
			report := vm.Report()
			return report.AgentUp && report.Reboots == run+1
		})
		// The service is Automatic despite /start-minion=0.
		vm.awaitMinion("TEMPLATE")
	}
}
