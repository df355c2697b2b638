package vmtools

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/guestcontract"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/vcsim"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

const (
	password        = guestcontract.Password
	vCenterUser     = "muster@vsphere.local"
	vCenterPassword = "lab-secret-vcenter"
	testTimeout     = 2 * time.Minute
)

// shellGuest has the programs echo, hold (echo, once released) and flood.
type shellGuest struct {
	down    atomic.Bool
	reboots atomic.Int32
	// held gets a value as each hold starts, and killed as each is ended early.
	held, killed, release chan struct{}
	files                 sync.Map
}

func (g *shellGuest) Clone() sim.Guest     { return g }
func (g *shellGuest) PowerOn(sim.Hardware) {}
func (g *shellGuest) PowerOff()            {}
func (g *shellGuest) Discard()             {}

func (g *shellGuest) Report() sim.Report {
	return sim.Report{AgentUp: !g.down.Load(), Reboots: int(g.reboots.Load())}
}

func (g *shellGuest) Password(domain, _ string) (string, bool) {
	return password, domain == "" || domain == "CORP"
}

func (g *shellGuest) PutFile(_ context.Context, path string, content io.Reader) error {
	data, err := io.ReadAll(content)
	g.files.Store(path, data)
	return err
}

func (g *shellGuest) Execute(ctx context.Context, commandLine string, stdin io.Reader, stdout, stderr io.Writer) int {
	switch commandLine {
	case "flood":
		_, _ = stdout.Write(make([]byte, maxStdout+1))
		return 0
	case "hold":
		g.held <- struct{}{}
		select {
		case <-g.release:
		case <-ctx.Done():
			g.killed <- struct{}{}
			return 1
		}
	}
	_, _ = io.Copy(stdout, stdin)
	_, _ = io.WriteString(stderr, commandLine)
	return 3
}

// hook stands around each call to vCenter, which send makes.
type hook func(method string, reply soap.HasFault, send func() error) error

// login is one worker's Session.
type login struct {
	vim  *vim25.Client
	mu   sync.Mutex
	hook atomic.Pointer[hook]
}

func (l *login) Do(ctx context.Context, call func(*vim25.Client) error) error {
	if err := call(l.vim); !fault.Is(err, &types.NotAuthenticated{}) {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := session.NewManager(l.vim).Login(ctx, url.UserPassword(vCenterUser, vCenterPassword)); err != nil {
		return err
	}
	return call(l.vim)
}

func (l *login) Classify(err error) error {
	return machine.Fail(machine.HypervisorUnreachable, "%v", err).WithRemedy("Check vCenter.").Retry()
}

func (l *login) RoundTrip(ctx context.Context, request, reply soap.HasFault) error {
	send := func() error { return l.vim.Client.RoundTrip(ctx, request, reply) }
	if h := l.hook.Load(); h != nil {
		return (*h)(strings.TrimSuffix(reflect.TypeOf(request).Elem().Name(), "Body"), reply, send)
	}
	return send()
}

func (l *login) intercept(h hook) { l.hook.Store(&h) }

// before runs act ahead of each call of that method.
func (l *login) before(method string, act func()) {
	l.intercept(func(called string, _ soap.HasFault, send func() error) error {
		if called == method {
			act()
		}
		return send()
	})
}

type lab struct {
	*vcsim.VCenter
	t       *testing.T
	guest   *shellGuest
	vmID    string
	session *login
	client  *Client
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	guest := &shellGuest{held: make(chan struct{}, 8), killed: make(chan struct{}, 8), release: make(chan struct{})}
	l := labWith(t, guest, &sim.Violations{})
	l.guest = guest
	return l
}

func labWith(t *testing.T, guest sim.Guest, violations *sim.Violations) *lab {
	vc, err := vcsim.New(vcsim.Config{Username: vCenterUser, Password: vCenterPassword, Violations: violations})
	must(t, err)
	t.Cleanup(func() {
		vc.Close()
		equal(t, "violations", []string{}, violations.List())
	})
	l := &lab{VCenter: vc, t: t}
	l.vmID, err = vc.AddVM(vcsim.VM{Name: "web1", Running: true, Unprotected: true, Guest: guest})
	must(t, err)
	vc.VMs() // lets vCenter notice that Tools is up
	l.session, l.client = l.worker()
	return l
}

// worker shares nothing with others. It trusts vCenter's certificate alone, so
// the ESXi host's is known only by its thumbprint.
func (l *lab) worker() (*login, *Client) {
	address, err := soap.ParseURL(l.URL())
	must(l.t, err)
	wire := soap.NewClient(address, false)
	roots := x509.NewCertPool()
	roots.AddCert(l.Certificate())
	wire.DefaultTransport().TLSClientConfig.RootCAs = roots
	s := &login{}
	s.vim, err = vim25.NewClient(l.t.Context(), wire)
	must(l.t, err)
	s.vim.RoundTripper = s
	client := New(s, l.vmID, "Administrator", password)
	l.t.Cleanup(client.Close)
	return s, client
}

func (l *lab) echo(client *Client) error {
	output, err := client.Run(l.t.Context(), "echo", strings.NewReader("lab-secret input"))
	if err == nil {
		equal(l.t, "output", transport.Output{Stdout: []byte("lab-secret input"), Stderr: []byte("echo"), ExitCode: 3}, output)
	}
	return err
}

// hold starts a command that does not end by itself, and returns its outcome.
func (l *lab) hold(ctx context.Context, client *Client) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		output, err := client.Run(ctx, "hold", strings.NewReader("held"))
		if err == nil && string(output.Stdout) != "held" {
			err = errors.New("the output is wrong")
		}
		outcome <- err
	}()
	receive(l.t, l.guest.held)
	return outcome
}

// leftovers counts the folders and the input files in the guest's TEMP.
func (l *lab) leftovers() (count [2]int) {
	vm, _ := l.Find(l.vmID)
	for _, path := range vm.TemporaryFiles {
		switch _, name := splitPath(path); {
		case name == stdinFile:
			count[1]++
		case !strings.HasSuffix(name, ".txt"):
			count[0]++
		}
	}
	return count
}

func (l *lab) wantLeftovers(folders, inputs int) {
	l.t.Helper()
	equal(l.t, "folders and inputs left", [2]int{folders, inputs}, l.leftovers())
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(testTimeout):
		t.Fatal("nothing came")
	}
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantFailure(t *testing.T, err error, code machine.Code, mentions ...string) {
	t.Helper()
	failure, ok := errors.AsType[*machine.Failure](err)
	if !ok || failure.Code != code || failure.Remedy == "" {
		t.Fatalf("got %v, want %s with a remedy", err, code)
	}
	text := failure.Message + " " + failure.Remedy
	for _, mention := range mentions {
		if !strings.Contains(text, mention) {
			t.Errorf("%q does not mention %q", text, mention)
		}
	}
	if strings.Contains(text, "lab-secret") || strings.Contains(text, "token=") {
		t.Errorf("%q holds a secret", text)
	}
}

func wantOutage(t *testing.T, err error, mentions ...string) {
	t.Helper()
	outage, ok := errors.AsType[*machine.Outage](err)
	if !ok || machine.CodeOf(err) != "" {
		t.Fatalf("got %v, want an error to retry", err)
	}
	wantFailure(t, &outage.Expiry, machine.GuestUnreachable, mentions...)
}
