//go:build chaos

package chaos

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/fastguest"
	"example.com/muster/internal/lab/fastlinux"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/winrmsim"
)

// callAction says what the tap does with a call. The zero value passes it on.
type callAction struct {
	// lost cuts the connection before the call takes effect.
	lost bool
	// unanswered is run once the call has taken effect, and its reply is then lost.
	unanswered func()
	// done is run once the simulator has finished with the call.
	done func()
}

// interceptor decides what happens to a call. The call is held until it returns.
type interceptor func(call) callAction

// tap is a proxy in front of the lab's simulators, which passes each call to an
// interceptor.
type tap struct {
	lab *lab.Lab

	mu          sync.Mutex
	interceptor interceptor
	// trails has each machine's changing calls, by name, as they first took effect.
	trails map[string][]string
	// machines has the name for each VM id and guest seen so far.
	machines map[any]string
}

func newTap() *tap {
	return &tap{interceptor: leaveAlone, trails: map[string][]string{}, machines: map[any]string{}}
}

func leaveAlone(call) callAction { return callAction{} }

// intercept sets the interceptor, and starts a new stage: each machine's points count
// from here.
func (tp *tap) intercept(m interceptor) {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	tp.interceptor = m
	clear(tp.trails)
}

// pass handles c as the interceptor decides, and reports whether it is to be answered.
func (tp *tap) pass(c call, perform func(answered bool)) bool {
	tp.mu.Lock()
	if trail := tp.trails[c.machine]; len(trail) > 0 {
		c.after = trail[len(trail)-1]
	}
	interceptor := tp.interceptor
	tp.mu.Unlock()

	f := interceptor(c)
	if f.done != nil {
		defer f.done()
	}
	if f.lost {
		return false
	}
	tp.mu.Lock()
	if c.changes && !slices.Contains(tp.trails[c.machine], c.name) {
		tp.trails[c.machine] = append(tp.trails[c.machine], c.name)
	}
	tp.mu.Unlock()
	perform(f.unanswered == nil)
	if f.unanswered != nil {
		f.unanswered()
	}
	return f.unanswered == nil
}

// tapServers serves Proxmox, vCenter and salt-api on ports of the tap's own, and
// points the lab's configuration at those.
func (tp *tap) tapServers(t *testing.T, l *lab.Lab) {
	t.Helper()
	tp.lab = l
	certificate, err := winrmsim.SelfSigned(netip.MustParseAddr(lab.MasterHost))
	must(t, err)
	serve := func(describe func(*http.Request, string) call, simulator http.Handler) int {
		server := httptest.NewUnstartedServer(tp.front(describe, simulator))
		server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(func() { _ = server.Config.Close() }) // the server's own Close would wait for held calls
		return server.Listener.Addr().(*net.TCPAddr).Port
	}
	port := func(number int) string { return fmt.Sprintf(`(port: )%d\b`, number) }
	repoint(t, l.ConfigDir(), port(l.ProxmoxPort), serve(tp.proxmoxCall, l.Cluster))
	repoint(t, l.ConfigDir(), port(l.VCenter.Port()), serve(tp.vcenterCall, vcenterProxy(t, l)))
	repoint(t, l.ConfigDir(), `(url: https://[\d.]+:)\d+`, serve(saltCall, l.Master))

	caFiles, err := filepath.Glob(filepath.Join(l.ConfigDir(), "..", "*.crt"))
	must(t, err)
	for _, path := range caFiles {
		trusted, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, append(trusted, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})...), 0o600))
	}
}

// repoint puts port after the first group of pattern, wherever that matches.
func repoint(t *testing.T, configDir, pattern string, port int) {
	t.Helper()
	setting := regexp.MustCompile(pattern)
	found := false
	must(t, filepath.WalkDir(configDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil || !setting.Match(text) {
			return err
		}
		found = true
		return os.WriteFile(path, setting.ReplaceAll(text, fmt.Appendf(nil, "${1}%d", port)), 0o600)
	}))
	if !found {
		t.Fatalf("the lab's configuration has nothing like %s", pattern)
	}
}

func vcenterProxy(t *testing.T, l *lab.Lab) http.Handler {
	roots := x509.NewCertPool()
	roots.AddCert(l.VCenter.Certificate())
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 64}
	t.Cleanup(transport.CloseIdleConnections)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: fmt.Sprintf("%s:%d", lab.MasterHost, l.VCenter.Port())})
	proxy.Transport = transport
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	return proxy
}

func (tp *tap) front(describe func(*http.Request, string) call, simulator http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		c := describe(r, string(body))
		c.client = r.RemoteAddr
		r.Body = io.NopCloser(bytes.NewReader(body))
		if c.changes {
			// A request that has arrived takes effect, whatever becomes of its sender.
			lasting, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
			defer cancel()
			r = r.WithContext(lasting)
		}
		answered := tp.pass(c, func(answered bool) {
			if !answered {
				w = httptest.NewRecorder()
			}
			simulator.ServeHTTP(w, r)
		})
		if !answered {
			panic(http.ErrAbortHandler)
		}
	})
}

// tapGuests puts the tap between each guest and its WinRM service.
func (tp *tap) tapGuests(config *fastguest.Config) {
	config.Network = tappedNetwork{config.Network, tp}
}

// tapLinux puts the tap between each Linux guest's sshd and its scripts.
func (tp *tap) tapLinux(config *fastlinux.Config) {
	config.Intercept = func(guest *fastlinux.Guest, operation, client string, perform func()) bool {
		return tp.pass(tp.linuxCall(guest, operation, client), func(bool) { perform() })
	}
}

type tappedNetwork struct {
	sim.Network
	tap *tap
}

func (n tappedNetwork) WinRM(host sim.WindowsHost) sim.WinRMService {
	tapped := &tappedHost{WindowsHost: host, tap: n.tap}
	tapped.service = n.Network.WinRM(tapped).(*winrmsim.Service)
	return tapped.service
}

type tappedHost struct {
	sim.WindowsHost
	tap     *tap
	service *winrmsim.Service
}

func (h *tappedHost) Execute(ctx context.Context, commandLine string, stdin io.Reader, stdout, stderr io.Writer) int {
	input, complete := readOperation(stdin)
	if !complete {
		return h.WindowsHost.Execute(ctx, commandLine, strings.NewReader(input), stdout, stderr)
	}
	c := h.tap.guestCall(h.WindowsHost, input)
	c.client = winrmsim.Client(ctx)
	exitCode := 1
	answered := h.tap.pass(c, func(answered bool) {
		if !answered {
			stdout = io.Discard
			stderr = io.Discard
		}
		exitCode = h.WindowsHost.Execute(ctx, commandLine, strings.NewReader(input), stdout, stderr)
	})
	if !answered {
		h.service.Inject(winrmsim.Faults{DropReply: winrmsim.Receive})
	}
	return exitCode
}

// readOperation reads a guest operation's input, which ends with an empty line.
func readOperation(stdin io.Reader) (input string, complete bool) {
	var text strings.Builder
	for lines := bufio.NewReader(stdin); ; {
		line, err := lines.ReadString('\n')
		text.WriteString(line)
		if err != nil || strings.TrimSpace(line) == "" {
			return text.String(), err == nil
		}
	}
}
