package sshguest_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/lab/guestcontract"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/sshguest"
	"example.com/muster/machine"
)

// awaitWait polls a step until it returns a machine.Wait that mentions what.
func (f fixture) awaitWait(what string, step func() error) {
	f.T.Helper()
	f.Do("waiting for "+what, func() error {
		err := step()
		wait, ok := errors.AsType[*machine.Wait](err)
		switch {
		case ok && strings.Contains(wait.For, what):
			return nil
		case err == nil:
			f.T.Fatalf("it ended without waiting for %s", what)
		}
		return err
	})
}

func TestInstallOutlastsALockAndAPowerCut(t *testing.T) {
	t.Parallel()
	script, _ := installers(t)
	f := boot(t, sshguest.Config{}, nil)
	f.StopInherited()
	key := f.SeedKey("")

	// With curl hidden, the script falls back to wget.
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(script))))
	defer server.Close()
	f.shell("mount --bind /dev/null /usr/bin/curl")
	byURL := func(name string) func() error {
		file := machine.InstallFile{URL: server.URL + "/" + name + "?lab-secret", SHA256: strings.Repeat("0", 64)}
		return f.InstallStep(guest.Installation{Linux: guest.LinuxInstallation{Script: file}})
	}
	f.CheckRefused(machine.InstallFailed, "404", byURL("missing"))
	f.CheckRefused(machine.InstallerRejected, f.InstallFile(script).SHA256, byURL(filepath.Base(script)))

	arguments := []string{"-A", guestcontract.MasterHost, "", "two words", "$(touch /run/evaluated)", "*", "line\n", "--"}
	i := guest.Installation{Linux: guest.LinuxInstallation{
		Script: f.InstallFile(script), Args: arguments, TmpDir: "/var/salt tmp",
		Env: map[string]string{"LAB_VARIABLE": password + "\n", "record": "/elsewhere"},
	}}

	// dpkg holds its lock while it waits for stdin.
	f.shell(`touch /lab/pause-install /run/hold
		systemd-run /bin/sh -c 'while [ -e /run/hold ]; do sleep 0.1; done | dpkg --set-selections'
		until grep -q POSIX /proc/locks; do sleep 0.1; done`)
	f.awaitWait("the package lock", f.InstallStep(i))
	f.CheckInstalls(0)
	f.shell("rm /run/hold")

	// The install goes on without being polled. The package has started its minion, and
	// dpkg has not finished.
	f.awaitFile("/lab/install-paused")
	bootID := f.AwaitService(guest.ServiceRunning).BootID
	f.CheckFile("/etc/salt/minion.d/zzzz-muster-hold.conf", "master: 127.0.0.1\nmaster_port: 1\nmaster_type: str\nipv6: False\n")
	f.awaitWait("other work", func() error { return f.Guest().Reboot(t.Context(), bootID) })
	f.shell("rm /lab/install-paused; mv /lab/pause-install /run; ln -s /run/pause-install /lab/pause-install")
	f.guest.PowerOff()
	f.guest.PowerOn(f.hardware)
	f.awaitWait("cut off", f.InstallStep(i))

	// Two workers at once start one run.
	var workers sync.WaitGroup
	for range 2 {
		workers.Go(func() {
			if err := f.Try(f.InstallStep(i)); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	f.CheckInstalls(2)
	f.CheckFile("/lab/script-arguments", strings.Join(arguments, "\x00")+"\x00")
	f.CheckFile("/lab/script-variable", fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(password+"\n"))))
	if presented := f.Master.Presented(); len(presented) > 0 {
		t.Errorf("before it was configured, the minion presented itself as %s", presented[0].ID)
	}
	if public, _ := f.ReadFile("/etc/salt/pki/minion/minion.pub"); f.Fingerprint(string(public)) != key {
		t.Error("the package's minion made a key of its own")
	}

	f.Finish(guestcontract.Configuration(key))
	got := f.shell("stat -c '%a %n' /etc/salt /etc/salt/minion /etc/salt/pki/minion/minion.pem /var/lib/muster '/var/salt tmp'")
	if want := "755 /etc/salt\n600 /etc/salt/minion\n400 /etc/salt/pki/minion/minion.pem\n700 /var/lib/muster\n700 /var/salt tmp\n"; got != want {
		t.Errorf("the modes are\n%swant\n%s", got, want)
	}
	paths := f.Diagnose(guest.MasterPorts{Hosts: []string{"127.0.0.1", "no-such-name.invalid"}, Ports: []int{f.login.Port}}).Paths
	if len(paths) != 2 || !paths[0].Reached || paths[1].Resolved {
		t.Errorf("the paths are %+v", paths)
	}
}

func TestTheWrongGuestIsLeftAlone(t *testing.T) {
	t.Parallel()
	script, _ := installers(t)
	f := boot(t, sshguest.Config{StaleMinion: true, MinionWorks: true}, nil)
	before := f.AwaitService(guest.ServiceRunning)
	wrongGuest := f.Driver
	wrongGuest.Identity.UUID = "00000000-1111-2222-3333-444444444444"
	g := wrongGuest.Guest()
	ctx := t.Context()
	failed := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"Inspect":       failed(g.Inspect(ctx)),
		"StopInherited": failed(g.StopInherited(ctx)),
		"Customize":     g.Customize(ctx, guest.Customization{ComputerName: "other"}),
		"Reboot":        g.Reboot(ctx, before.BootID),
		"SeedKey":       failed(g.SeedKey(ctx, guest.KeyRequest{Bits: 2048})),
		"Install":       failed(g.Install(ctx, guest.Installation{Linux: guest.LinuxInstallation{Script: f.InstallFile(script)}})),
		"Configure":     failed(g.Configure(ctx, guestcontract.Configuration("00"))),
		"read-config":   failed(g.Configure(ctx, guest.Configuration{Preserve: true})),
		"RemoveStaging": g.RemoveStaging(ctx),
		"PutFiles":      g.PutFiles(ctx, []machine.FileCopy{{Source: script, Destination: "/srv/x"}}),
		"RunCommands":   wrongGuest.CommandsStep(guest.InlineScript, "true")(),
		"StartMinion":   failed(g.StartMinion(ctx)),
		"RestoreMinion": failed(g.RestoreMinion(ctx, "00")),
		"StopMinion":    g.StopMinion(ctx),
		"MinionService": failed(g.MinionService(ctx)),
		"SetupLog":      failed(g.SetupLog(ctx)),
		"Diagnose":      failed(g.Diagnose(ctx, guest.MasterPorts{})),
	} {
		if machine.CodeOf(err) != machine.WrongGuest || !strings.Contains(err.Error(), f.Identity.UUID) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if after := f.AwaitService(guest.ServiceRunning); after != before || slices.ContainsFunc(f.Files(), func(path string) bool { return strings.Contains(path, "muster") }) {
		t.Errorf("%+v became %+v, with the files %v", before, after, f.Files())
	}
}

func TestCloudInitAndABuiltMachineAsTemplate(t *testing.T) {
	t.Parallel()
	_, deb := installers(t)
	drive := &sim.CloudInit{Hostname: "web01.example.com", Address: netip.MustParsePrefix("127.78.0.9/24")}
	f := boot(t, sshguest.Config{CloudInit: true, CloudInitError: `('users', "no \ such group")`, Ungeneralized: true}, drive)
	if state, err := f.Guest().Inspect(t.Context()); err != nil || state.Busy != "cloud-init" {
		t.Errorf("at first the guest is %+v, %v", state, err)
	}
	state := f.AwaitIdle(nil)
	if state.ComputerName != "web01" || state.Domain != "example.com" || !strings.Contains(state.SetupError, `"no \ such group"`) ||
		!slices.Equal(state.Addresses, []netip.Addr{drive.Address.Addr()}) || !slices.Equal(state.Identity.MACs, f.Identity.MACs) {
		t.Errorf("then it is %+v", state)
	}
	if inherited := f.StopInherited(); !inherited.MachineID || inherited.HostKeys {
		t.Errorf("with new host keys and the old machine-id, it has inherited %+v", inherited)
	}
	f.CheckRefused(machine.CustomizationFailed, "127.78.0.10", func() error {
		return f.Guest().SetNetwork(t.Context(), machine.Network{Address: netip.MustParsePrefix("127.78.0.10/24")})
	})
	f.shell(`echo '10.0.0.5 web01.example.com web01 web011' >>/etc/hosts`)
	f.Do("Customize", func() error { return f.Guest().Customize(t.Context(), guest.Customization{ComputerName: "db02"}) })
	f.CheckFile("/etc/hosts", "127.0.0.1\tlocalhost\n127.0.1.1\tdb02\n10.0.0.5 db02.example.com db02 web011\n")

	c := guestcontract.Configuration(f.SeedKey(""))
	c.Config += "user: admin\n"
	f.Install(guest.Installation{Linux: guest.LinuxInstallation{Packages: []machine.InstallFile{f.InstallFile(deb)}}})
	f.Finish(c)
	if owners := f.shell("stat -c %U /etc/salt/minion /etc/salt/pki/minion/minion.pem"); owners != "admin\nadmin\n" {
		t.Errorf("the files of a minion that runs as admin belong to %q", owners)
	}

	// The same disk in another VM has Muster's record of the first.
	f.shell("echo 11111111-2222-3333-4444-555555555555 >/sys/class/dmi/id/product_uuid")
	f.Identity.UUID = "11111111-2222-3333-4444-555555555555"
	if state := f.AwaitIdle(nil); state.InstallBegun || state.InstallDone {
		t.Errorf("the copy is %+v", state)
	}
	if inherited := f.StopInherited(); len(inherited.PublicKeys) != 1 || f.Fingerprint(inherited.PublicKeys[0]) != c.Key || f.SeedKey("") == c.Key {
		t.Errorf("the copy has inherited %+v, or keeps that key", inherited)
	}
}

func TestFilesAndCommandsThatGoWrong(t *testing.T) {
	t.Parallel()
	f := boot(t, sshguest.Config{BusyBox: true}, nil)
	source := filepath.Join(t.TempDir(), "install.sh")
	content := strings.Repeat("\x00\x01\r\n\xfe", 1<<20)
	if err := os.WriteFile(source, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	f.Do("PutFiles", func() error {
		return f.Guest().PutFiles(t.Context(), []machine.FileCopy{{Source: source, Destination: "/opt"}})
	})
	if got, _ := f.ReadFile("/opt/install.sh"); string(got) != content || f.shell("stat -c %a /opt/install.sh") != "700\n" {
		t.Errorf("of %d bytes, %d arrived, or not with their mode", len(content), len(got))
	}
	changed := machine.InstallFile{Path: source, SHA256: strings.Repeat("0", 64)}
	if err := f.InstallStep(guest.Installation{Linux: guest.LinuxInstallation{Script: changed}})(); err == nil || !strings.Contains(err.Error(), "did not arrive intact") {
		t.Errorf("a script with another digest gave %v", err)
	}

	// The first leaves a process behind, and the second never ends by itself.
	lines := []string{
		"sleep 1000 & [[ $UID = 0 ]] && echo one >>/opt/trace # lab-secret",
		"[ -e /opt/began ] || { touch /opt/began; sleep 1000; }", "echo three >>/opt/trace",
	}
	commands := f.CommandsStep(guest.PreflightCommands, lines...)
	f.awaitWait("preflight_cmds", commands)
	f.awaitFile("/opt/began")
	f.guest.PowerOff()
	f.guest.PowerOn(f.hardware)
	for range 2 {
		f.CheckRefused(machine.InstallFailed, "entry 2 of preflight_cmds was cut off", commands)
	}
	f.Do("RunCommands", f.CommandsStep(guest.PreflightCommands, lines...))
	f.Do("a command that needrestart would end", f.CommandsStep(guest.InlineScript, `[ "$NEEDRESTART_SUSPEND" = 1 ]`))
	f.Do("a command that leaves a process", f.CommandsStep(guest.InlineScript, "sleep 1000 &"))
	f.CheckFile("/opt/trace", "one\nthree\n")
}
