package wineguest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"example.com/muster/internal/lab/sim"
)

// Guest is one Wine prefix. It is a sim.Guest and a sim.WindowsHost.
type Guest struct {
	family *family
	config Config
	dir    string

	// listening orders the starts and stops of WinRM. It is taken before mu.
	listening sync.Mutex
	winrm     sim.WinRMService

	mu       sync.Mutex
	settings settings
	hardware sim.Hardware
	lease    netip.Addr
	installs int
	reboots  int
	// cloudInitDone is set once the drive has been applied to this VM.
	cloudInitDone bool
	// failure is why the guest cannot boot.
	failure error
	// powerOff is nil while the guest is off.
	powerOff context.CancelFunc
	// off is closed when the last power-on has no process left; nil before the first.
	off chan struct{}
	// up is the boot that takes commands, or nil.
	up *boot
}

var (
	_ sim.Guest       = (*Guest)(nil)
	_ sim.WindowsHost = (*Guest)(nil)
)

// settings holds what Windows would keep on disk, and Wine does not.
type settings struct {
	hostname string
	// pendingHostname is read from the registry when a boot ends.
	pendingHostname       string
	domain, pendingDomain string
	password              string
	static                netip.Prefix
	gateway               netip.Addr
	dnsServers            []netip.Addr
	// sealed is set from Sysprep until the next boot.
	sealed bool
	// tasks are keyed by lower-case name.
	tasks map[string]task
}

// Clone copies the prefix. If that fails, the copy never boots and a violation says why.
func (g *Guest) Clone() sim.Guest {
	g.awaitOff()
	g.mu.Lock()
	s := g.settings
	s.tasks = maps.Clone(s.tasks)
	g.mu.Unlock()
	clone := g.family.add(g.prefix(), g.config, s)
	if clone.failure != nil {
		clone.fail(fmt.Errorf("copying the disk: %w", clone.failure))
	}
	return clone
}

// PowerOn starts a boot in the background.
func (g *Guest) PowerOn(hardware sim.Hardware) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.powerOff != nil || g.failure != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	previous := g.off
	off := make(chan struct{})
	hardware.MACs = slices.Clone(hardware.MACs)
	g.hardware = hardware
	g.powerOff = cancel
	g.off = off
	go func() {
		defer close(off)
		if previous != nil {
			<-previous
		}
		for ctx.Err() == nil {
			if err := g.runBoot(ctx); err != nil && ctx.Err() == nil {
				g.fail(err)
				return
			}
		}
	}()
}

// PowerOff stops WinRM at once, and the prefix's processes in the background.
func (g *Guest) PowerOff() {
	g.mu.Lock()
	if g.powerOff != nil {
		g.powerOff()
	}
	g.powerOff = nil
	g.up = nil
	g.mu.Unlock()
	g.listen()
}

// Restart reboots a running guest at once, whatever it is doing, as Windows Update might.
func (g *Guest) Restart() {
	g.mu.Lock()
	if b := g.up; b != nil {
		b.shuttingDown = true
		g.up = nil
		b.restart()
	}
	g.mu.Unlock()
	g.listen()
}

// Discard waits for the guest's processes to end, and deletes its folder.
func (g *Guest) Discard() {
	g.mu.Lock()
	g.failure = errors.New("the guest was discarded")
	g.mu.Unlock()
	g.PowerOff()
	g.awaitOff()
	if err := os.RemoveAll(g.dir); err != nil {
		g.config.Violations.Addf("the lab could not delete a real guest: %v", err)
	}
}

// Report returns the guest's current state.
func (g *Guest) Report() sim.Report {
	g.mu.Lock()
	defer g.mu.Unlock()
	report := sim.Report{Hostname: g.settings.hostname, Installs: g.installs, Reboots: g.reboots, AgentUp: g.up != nil}
	if report.AgentUp {
		report.Interfaces = g.interfaces()
	}
	return report
}

// WaitUp returns once the guest takes commands, or with the reason why it never will.
func (g *Guest) WaitUp(ctx context.Context) error {
	for {
		g.mu.Lock()
		up := g.up != nil
		failure := g.failure
		g.mu.Unlock()
		if up || failure != nil {
			// WinRM starts under this lock, just after the guest counts as up.
			g.listening.Lock()
			defer g.listening.Unlock()
			return failure
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for a real guest to boot: %w", ctx.Err())
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// awaitOff lets a power-off finish, which saves the registry. It does not wait for a running guest.
func (g *Guest) awaitOff() {
	g.mu.Lock()
	off := g.off
	on := g.powerOff != nil
	g.mu.Unlock()
	if off != nil && !on {
		<-off
	}
}

// fail records an error in the lab itself as a violation, because every test checks
// those.
func (g *Guest) fail(err error) {
	g.mu.Lock()
	g.failure = err
	g.mu.Unlock()
	g.config.Violations.Addf("the lab could not run a real guest: %v", err)
}
