package sshguest_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/sshguest"
	"example.com/muster/internal/transport"
	"example.com/muster/internal/transport/ssh"
	"example.com/muster/machine"
)

// userKey is one key, as a file, in an agent, and as a line of authorized_keys.
type userKey struct {
	file, agentSocket, authorized string
	public                        gossh.PublicKey
}

func newUserKey(t *testing.T) userKey {
	t.Helper()
	public, private, keyErr := ed25519.GenerateKey(rand.Reader)
	block, blockErr := gossh.MarshalPrivateKey(private, "")
	sshPublic, publicErr := gossh.NewPublicKey(public)
	dir := t.TempDir()
	ring := agent.NewKeyring()
	key := userKey{filepath.Join(dir, "key"), filepath.Join(dir, "agent"), string(gossh.MarshalAuthorizedKey(sshPublic)), sshPublic}
	listener, listenErr := net.Listen("unix", key.agentSocket)
	if err := errors.Join(keyErr, blockErr, publicErr, listenErr, ring.Add(agent.AddedKey{PrivateKey: private}), os.WriteFile(key.file, pem.EncodeToMemory(block), 0o600)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = agent.ServeAgent(ring, conn) }()
		}
	}()
	return key
}

// echo returns who the command ran as and what it read, and the server's host key.
func echo(ctx context.Context, config ssh.Config) (stdout, hostKey string, err error) {
	client, err := ssh.New(config)
	if err != nil {
		return "", "", err
	}
	defer client.Close()
	output, err := client.Run(ctx, "/bin/sh -c 'id -un && cat'", strings.NewReader("input"))
	return string(output.Stdout), client.HostKey(), err
}

func TestLogons(t *testing.T) {
	t.Parallel()
	key := newUserKey(t)
	f := boot(t, sshguest.Config{
		Users: map[string]sim.User{
			"root":   {AuthorizedKeys: `command="echo 'Please login as the user \"free\" rather than the user \"root\".'" ` + key.authorized, Password: password},
			"free":   {AuthorizedKeys: key.authorized, Sudo: sim.SudoWithoutPassword},
			"plain":  {AuthorizedKeys: key.authorized, Password: password},
			"asked":  {Password: password},
			"twice":  {Password: password},
			"jumper": {AuthorizedKeys: key.authorized},
		},
		SSHDOptions: []string{"Include /etc/ssh/matches"},
	}, nil)
	f.shell(`printf '%s\n' 'Match User asked' 'PasswordAuthentication no' 'KbdInteractiveAuthentication yes' \
		'Match User twice' 'KbdInteractiveAuthentication yes' 'Match User jumper' 'AllowTcpForwarding local' >/etc/ssh/matches`)
	f.guest.PowerOff()
	f.guest.PowerOn(f.hardware)
	f.awaitSSH()

	_, hostKey, err := echo(t.Context(), f.login)
	if err != nil {
		t.Fatal(err)
	}
	knownHosts := func(host string, key gossh.PublicKey) string {
		path := filepath.Join(t.TempDir(), "known_hosts")
		line := knownhosts.Line([]string{net.JoinHostPort(host, strconv.Itoa(f.login.Port))}, key)
		if err := os.WriteFile(path, []byte(line+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	hostPublic := func(kind string) gossh.PublicKey {
		private, _ := f.ReadFile("/etc/ssh/ssh_host_" + kind + "_key")
		signer, err := gossh.ParsePrivateKey(private)
		if err != nil {
			t.Fatal(err)
		}
		return signer.PublicKey()
	}
	as := func(user, password, keyFile string) ssh.Endpoint {
		return ssh.Endpoint{Host: f.login.Host, Port: f.login.Port, Username: user, Password: password, KeyFile: keyFile}
	}
	admin := as("admin", password, "")
	byKey := as("plain", "", key.file)
	const refused = "the guest refused the logon"
	for _, c := range []struct {
		name   string
		config ssh.Config
		// want is the user that the command runs as, or with code a part of the failure.
		want string
		code machine.Code
	}{
		{name: "root needs no sudo", config: ssh.Config{Endpoint: as("root", password, ""), Sudo: true}, want: "root"},
		{name: "key file", config: ssh.Config{Endpoint: byKey}, want: "plain"},
		{name: "agent", config: ssh.Config{Endpoint: as("plain", "", ""), AgentSocket: key.agentSocket}, want: "plain"},
		{name: "password after a refused key", config: ssh.Config{Endpoint: as("admin", password, key.file)}, want: "admin"},
		{name: "keyboard-interactive", config: ssh.Config{Endpoint: as("asked", password, "")}, want: "asked"},
		{name: "wrong password", config: ssh.Config{Endpoint: as("twice", "wrong", "")}, want: refused},
		{name: "wrong password at a prompt", config: ssh.Config{Endpoint: as("asked", "wrong", "")}, want: refused},
		{name: "unknown key", config: ssh.Config{Endpoint: as("admin", "", key.file)}, want: refused},
		{name: "a cloud image's root", config: ssh.Config{Endpoint: as("root", "", key.file)}, want: refused},

		{name: "sudo without a password", config: ssh.Config{Endpoint: as("free", "", key.file), Sudo: true}, want: "root"},
		{name: "sudo that does not ask", config: ssh.Config{Endpoint: as("free", "", key.file), Sudo: true, SudoPassword: password}, want: "root"},
		{name: "sudo that asks", config: f.login, want: "root"},
		{"sudo lacks the password", ssh.Config{Endpoint: admin, Sudo: true}, "Set sudo_password, or give admin NOPASSWD", machine.GuestLoginFailed},
		{"wrong sudo password", ssh.Config{Endpoint: admin, Sudo: true, SudoPassword: "lab-secret-2"}, "the password is wrong", machine.GuestLoginFailed},
		{"no sudoer", ssh.Config{Endpoint: byKey, Sudo: true, SudoPassword: password}, "not in the sudoers", machine.GuestLoginFailed},

		{name: "pinned", config: ssh.Config{Endpoint: byKey, HostKey: hostKey}, want: "plain"},
		{"pinned to another", ssh.Config{Endpoint: admin, HostKey: "ssh-ed25519 SHA256:other"}, "SHA256:other", machine.WrongGuest},
		{name: "known by Ed25519", config: ssh.Config{Endpoint: byKey, KnownHostsFile: knownHosts(f.login.Host, hostPublic("ed25519"))}, want: "plain"},
		{name: "known by ECDSA", config: ssh.Config{Endpoint: byKey, KnownHostsFile: knownHosts(f.login.Host, hostPublic("ecdsa"))}, want: "plain"},
		{"not listed", ssh.Config{Endpoint: admin, KnownHostsFile: knownHosts("127.0.0.9", key.public)}, "@cert-authority", machine.GuestLoginFailed},
		{"listed with another key", ssh.Config{Endpoint: admin, KnownHostsFile: knownHosts(f.login.Host, key.public)}, "ssh-keygen -f", machine.GuestLoginFailed},

		{name: "gateway", config: ssh.Config{Endpoint: admin, Gateway: new(as("jumper", "", key.file))}, want: "admin"},
		{"gateway refuses the logon", ssh.Config{Endpoint: admin, Gateway: new(as("jumper", "wrong", ""))}, "ssh_gateway_user", machine.GuestLoginFailed},
		{"gateway does not forward", ssh.Config{Endpoint: admin, Gateway: &byKey}, "AllowTcpForwarding", machine.GuestUnreachable},
	} {
		stdout, _, err := echo(t.Context(), c.config)
		failure, _ := errors.AsType[*machine.Failure](err)
		switch {
		case c.code != "":
			if failure == nil || failure.Code != c.code || !strings.Contains(failure.Message+failure.Remedy, c.want) || strings.Contains(failure.Message, "lab-secret") {
				t.Errorf("%s: got %q, %v; want %s with %q", c.name, stdout, err, c.code, c.want)
			}
		case c.want == refused:
			if !errors.Is(err, transport.ErrLogonRefused) {
				t.Errorf("%s: got %q, %v; want a refused logon", c.name, stdout, err)
			}
		case err != nil || stdout != c.want+"\ninput":
			t.Errorf("%s: got %q, %v; want %s and the input", c.name, stdout, err, c.want)
		}
	}
	if log, _ := f.ReadFile("/var/log/sshd.log"); strings.Count(string(log), "Failed password for twice") != 1 || strings.Contains(string(log), "Authentication failure for twice") {
		t.Errorf("a wrong password was not tried exactly once:\n%s", log)
	}
	for _, gateway := range []*ssh.Endpoint{nil, new(as("jumper", "", key.file))} {
		if err := ssh.Probe(t.Context(), ssh.Config{Endpoint: as("", "", ""), Gateway: gateway}); err != nil {
			t.Errorf("Probe through %v: %v", gateway, err)
		}
	}
}
