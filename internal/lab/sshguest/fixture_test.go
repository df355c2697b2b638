package sshguest_test

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/guestcontract"
	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/sshguest"
	"example.com/muster/internal/lab/standin"
	"example.com/muster/internal/transport"
	"example.com/muster/internal/transport/ssh"
	"example.com/muster/machine"
)

const (
	password = guestcontract.Password
	poll     = 100 * time.Millisecond
)

// fixture is a running clone, driven as its user "admin" through sudo with a password.
type fixture struct {
	guestcontract.Driver
	guest    *sshguest.Guest
	hardware sim.Hardware
	login    ssh.Config
}

func boot(t *testing.T, config sshguest.Config, drive *sim.CloudInit) fixture {
	t.Helper()
	if err := sshguest.Available(); err != nil {
		needs.Skip(t, err.Error())
	}
	lan := &guestcontract.LAN{}
	violations := &sim.Violations{}
	config.Network = lan.Network()
	config.Violations = violations
	config.Port = guestcontract.ReservePort(t)
	config.StaleMaster = guestcontract.MasterHost
	if config.Users == nil {
		config.Users = map[string]sim.User{}
	}
	config.Users["admin"] = sim.User{Password: password, Sudo: sim.SudoWithPassword}
	template, err := sshguest.NewTemplate(t.TempDir(), config)
	if err != nil {
		t.Fatal(err)
	}
	clone := template.Clone().(*sshguest.Guest)
	t.Cleanup(func() {
		defer template.Close()
		clone.PowerOff()
		for _, violation := range violations.List() {
			t.Errorf("violation: %s", violation)
		}
		for _, path := range clone.Files() {
			if content, _ := clone.ReadFile(path); bytes.Contains(content, []byte("lab-secret")) {
				t.Errorf("%s holds a secret", path)
			}
		}
	})
	f := fixture{guest: clone, hardware: sim.Hardware{
		UUID: "5c1e0a52-7b3d-4e6f-9a10-0123456789ab", MACs: []string{"bc:24:11:00:00:02", "bc:24:11:00:00:01"}, CloudInit: drive,
	}}
	clone.PowerOn(f.hardware)
	f.login = ssh.Config{
		Endpoint: ssh.Endpoint{Host: clone.Address().String(), Port: config.Port, Username: "admin", Password: password},
		Sudo:     true, SudoPassword: password,
	}
	client, err := ssh.New(f.login)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	f.Driver = guestcontract.Driver{T: t, Poll: poll, Machine: guestcontract.Machine{
		Identity: machine.Identity{UUID: f.hardware.UUID, MACs: f.hardware.MACs},
		Linux:    true, Runner: client, Master: &lan.Master, Files: clone.Files,
		PowerCut: func() {
			clone.PowerOff()
			clone.PowerOn(f.hardware)
		},
		Installs: func() int { return clone.Report().Installs },
		ReadFile: func(path string) ([]byte, bool) {
			content, err := clone.ReadFile(path)
			return content, err == nil
		},
	}}
	f.Runner = afterBoot{client, f}
	return f
}

// afterBoot is a runner that waits for sshd before each command, however long the boot
// takes.
type afterBoot struct {
	transport.Runner
	fixture fixture
}

func (r afterBoot) Run(ctx context.Context, commandLine string, stdin io.Reader) (transport.Output, error) {
	r.fixture.awaitSSH()
	return r.Runner.Run(ctx, commandLine, stdin)
}

func (f fixture) awaitSSH() {
	f.Until("sshd is up", func() bool { return f.guest.Report().AgentUp })
}

// shell runs text as root, and returns what it prints.
func (f fixture) shell(text string) string {
	f.T.Helper()
	output, err := f.Runner.Run(f.T.Context(), "/bin/sh", strings.NewReader(text))
	if err != nil || output.ExitCode != 0 {
		f.T.Fatalf("%s: %v, exit code %d: %s", text, err, output.ExitCode, output.Stderr)
	}
	return string(output.Stdout)
}

func (f fixture) awaitFile(path string) {
	f.T.Helper()
	f.Until(path+" exists", func() bool {
		_, ok := f.ReadFile(path)
		return ok
	})
}

func installers(t *testing.T) (script, deb string) {
	t.Helper()
	needs.Program(t, "dpkg-deb")
	built, err := standin.BuildInstallers(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return built.Script, built.Package
}
