package ssh

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	gossh "golang.org/x/crypto/ssh"

	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// Logons, sudo, gateways and host keys are tested against OpenSSH, in
// internal/lab/sshguest. These are the servers that it cannot be made to be.

func listen(t *testing.T, serve func(net.Conn)) Config {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			context.AfterFunc(t.Context(), func() { conn.Close() })
			go serve(conn)
		}
	}()
	return Config{Endpoint: Endpoint{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, Username: "root", Password: "secret"}}
}

func newKey(t *testing.T) ed25519.PrivateKey {
	t.Helper()
	_, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

// frozen is a server that starts a command, and then neither reads nor answers.
func frozen(t *testing.T, config *gossh.ServerConfig, started func()) Config {
	t.Helper()
	signer, err := gossh.NewSignerFromKey(newKey(t))
	if err != nil {
		t.Fatal(err)
	}
	config.AddHostKey(signer)
	return listen(t, func(conn net.Conn) {
		_, channels, _, err := gossh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		for opening := range channels {
			if _, requests, err := opening.Accept(); err == nil {
				_ = (<-requests).Reply(true, nil)
				started()
			}
		}
	})
}

func run(ctx context.Context, config Config, keepAlive time.Duration, stdin io.Reader) error {
	client, err := New(config)
	if err != nil {
		return err
	}
	defer client.Close()
	client.keepAlive = keepAlive
	_, err = client.Run(ctx, "true", stdin)
	return err
}

func checkOutage(t *testing.T, err error, mention string) {
	t.Helper()
	if outage, ok := errors.AsType[*machine.Outage](err); !ok || outage.Expiry.Code != machine.GuestUnreachable || !strings.Contains(err.Error(), mention) {
		t.Errorf("got %v, want a retryable guest-unreachable that mentions %q", err, mention)
	}
}

func TestAFrozenGuest(t *testing.T) {
	open := func(started func()) Config { return frozen(t, &gossh.ServerConfig{NoClientAuth: true}, started) }
	checkOutage(t, run(t.Context(), open(func() {}), 10*time.Millisecond, rand.Reader), "stayed silent")

	ctx, cancel := context.WithCancel(t.Context())
	if err := run(ctx, open(cancel), time.Hour, rand.Reader); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelling a command gave %v", err)
	}
	if err := run(t.Context(), open(func() {}), time.Hour, iotest.ErrReader(os.ErrPermission)); !errors.Is(err, os.ErrPermission) || transport.Is[*machine.Outage](err) {
		t.Errorf("an unreadable input gave %v", err)
	}

	ctx, cancel = context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := run(ctx, listen(t, func(net.Conn) {}), time.Hour, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a logon that gets no answer gave %v", err)
	}
}

func TestAGuestThatIsNotUpYet(t *testing.T) {
	web := listen(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		conn.Close()
	})
	checkOutage(t, Probe(t.Context(), web), "no SSH server greets")

	booting := frozen(t, &gossh.ServerConfig{
		BannerCallback: func(gossh.ConnMetadata) string {
			return "System is booting up. Unprivileged users are not permitted to log in yet.\n"
		},
		PasswordCallback: func(gossh.ConnMetadata, []byte) (*gossh.Permissions, error) { return nil, os.ErrPermission },
	}, nil)
	checkOutage(t, run(t.Context(), booting, time.Hour, nil), "takes no logons")
}

func TestBadInput(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	locked, err := gossh.MarshalPrivateKeyWithPassphrase(newKey(t), "", []byte("phrase"))
	if err != nil {
		t.Fatal(err)
	}
	root := Endpoint{Username: "root", Password: "secret"}
	withKey := func(path string) Config { return Config{Endpoint: Endpoint{Username: "root", KeyFile: path}} }
	for mention, config := range map[string]Config{
		"no login for SSH":             {Endpoint: Endpoint{Username: "root"}},
		"no login for the SSH gateway": {Endpoint: root, Gateway: &Endpoint{Username: "jump"}},
		"cannot be read":               withKey(filepath.Join(dir, "missing")),
		"not an SSH private key":       withKey(write("key.pub", []byte("ssh-ed25519 AAAA"))),
		"has a passphrase":             withKey(write("locked", pem.EncodeToMemory(locked))),
		"known_hosts_file":             {Endpoint: root, KnownHostsFile: filepath.Join(dir, "missing")},
		"line break":                   {Endpoint: root, SudoPassword: "secret\n"},
	} {
		if _, err := New(config); machine.CodeOf(err) != machine.BadInput || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want bad-input that mentions %q", err, mention)
		}
	}
}
