package winrm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/winrmsim"
	"example.com/muster/machine"
)

const password = `p"a's$s %w&o<r^d: é漢🔑`

// guest is a Windows host with a few commands, behind the lab's WinRM service.
type guest struct {
	*winrmsim.Service
	config  winrmsim.Config
	address netip.Addr
	// hanging and killed each get a value from every "hang" command.
	hanging, killed chan struct{}
}

func (g *guest) Password(domain, user string) (string, bool) {
	switch domain + "/" + user {
	case "/Administrator", "CORP/deploy", "/deploy@corp.example", "/Jörg":
		return password, true
	}
	return "", false
}

func (g *guest) Execute(ctx context.Context, commandLine string, stdin io.Reader, stdout, stderr io.Writer) int {
	name, argument, _ := strings.Cut(commandLine, " ")
	number, _ := strconv.Atoi(argument)
	switch name {
	case "echo":
		fmt.Fprint(stdout, argument)
	case "exit":
		fmt.Fprint(stdout, "out")
		fmt.Fprint(stderr, "err")
		return number
	case "hash":
		fmt.Fprint(stdout, digest(stdin))
	case "print":
		_, _ = io.Copy(stdout, noise(number))
	case "sleep":
		time.Sleep(time.Duration(number) * time.Millisecond)
		fmt.Fprint(stdout, "awake")
	case "hang":
		g.hanging <- struct{}{}
		<-ctx.Done()
		g.killed <- struct{}{}
	case "reboot":
		g.Stop()
	}
	return 0
}

func startGuest(t testing.TB, config winrmsim.Config) *guest {
	t.Helper()
	return startGuestAt(t, netip.AddrFrom4([4]byte{127, 201, byte(rand.N(256)), byte(1 + rand.N(250))}), config)
}

func startGuestAt(t testing.TB, address netip.Addr, config winrmsim.Config) *guest {
	t.Helper()
	first := listen(t, address.String())
	second := listen(t, address.String())
	config.HTTPPort = portOf(first)
	config.HTTPSPort = portOf(second)
	config.Violations = &sim.Violations{}
	first.Close()
	second.Close()
	g := &guest{config: config, address: address, hanging: make(chan struct{}, 8), killed: make(chan struct{}, 8)}
	g.Service = winrmsim.New(config, g)
	g.start(t)
	t.Cleanup(func() {
		g.Stop()
		if violations := config.Violations.List(); len(violations) > 0 {
			t.Errorf("violations: %q", violations)
		}
	})
	return g
}

func (g *guest) start(t testing.TB) {
	t.Helper()
	if err := g.Start(g.address); err != nil {
		t.Fatal(err)
	}
}

func (g *guest) http() machine.WinRM { return machine.WinRM{Port: g.config.HTTPPort} }

func (g *guest) https(auth machine.WinRMAuth) machine.WinRM {
	return machine.WinRM{Port: g.config.HTTPSPort, HTTPS: true, TLS: machine.TLS{Insecure: true}, Auth: auth}
}

func (g *guest) client(t testing.TB, settings machine.WinRM) *Client {
	t.Helper()
	return newClient(t, g.address.String(), settings, "Administrator", password)
}

func newClient(t testing.TB, host string, settings machine.WinRM, username, password string) *Client {
	t.Helper()
	c, err := New(host, settings, username, password)
	if err != nil {
		t.Fatal(err)
	}
	c.endpoint.timeouts.cleanup = time.Minute // a loaded machine must not make a test lose its shell
	t.Cleanup(c.Close)
	return c
}

// eachMethod runs test with a new guest for each way of logging on.
func eachMethod(t *testing.T, test func(*testing.T, *guest, machine.WinRM)) {
	for name, settings := range map[string]func(*guest) machine.WinRM{
		"ntlm-http":   (*guest).http,
		"ntlm-https":  func(g *guest) machine.WinRM { return g.https(machine.NTLMAuth) },
		"basic-https": func(g *guest) machine.WinRM { return g.https(machine.BasicAuth) },
	} {
		t.Run(name, func(t *testing.T) {
			g := startGuest(t, winrmsim.Config{AllowBasic: true})
			test(t, g, settings(g))
		})
	}
}

func listen(t testing.TB, host string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

// noise is the same size bytes at each call.
func noise(size int) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), int64(size)) }

func digest(r io.Reader) string {
	hash := sha256.New()
	if _, err := io.Copy(hash, r); err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func wantStdout(t testing.TB, c *Client, commandLine string, stdin io.Reader, want string) {
	t.Helper()
	output, err := c.Run(t.Context(), commandLine, stdin)
	if err != nil || string(output.Stdout) != want {
		t.Fatalf("Run(%.40q) = %.80q, %v; want %.80q", commandLine, output.Stdout, err, want)
	}
}

func wantOutage(t *testing.T, err error, code machine.Code, words ...string) {
	t.Helper()
	outage, ok := errors.AsType[*machine.Outage](err)
	if !ok || machine.CodeOf(err) != "" {
		t.Fatalf("got %v, want a retryable %s", err, code)
	}
	wantFailure(t, &outage.Expiry, code, words...)
}

func wantFailure(t *testing.T, err error, code machine.Code, words ...string) {
	t.Helper()
	failure, ok := errors.AsType[*machine.Failure](err)
	if !ok || failure.Code != code || failure.Remedy == "" {
		t.Fatalf("got %v, want %s with a remedy", err, code)
	}
	text := failure.Message + " " + failure.Remedy
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q lacks %q", text, word)
		}
	}
	if strings.Contains(text, password) {
		t.Errorf("%q shows the password", text)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}
