package wineguest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

const bootTimeout = 3 * time.Minute

// boot is one run of a prefix's wineserver, from a start to a restart or a power-off.
type boot struct {
	guest   *Guest
	token   string
	started time.Time
	// ctx ends with the boot. restart cancels it, and leaves the power on.
	ctx     context.Context
	restart context.CancelFunc
	// launched delivers the launcher's port.
	launched chan uint16
	// background counts the goroutines that must end before runBoot returns.
	background sync.WaitGroup

	// The rest is guarded by guest.mu.
	launcherPort uint16
	shuttingDown bool
	// commands counts the running commands that came through WinRM.
	commands int
	// running holds the cancel function of each running scheduled task.
	running map[string]context.CancelFunc
}

// runBoot returns when the guest restarts or loses power, with every process gone.
func (g *Guest) runBoot(power context.Context) (err error) {
	b := &boot{
		guest:    g,
		token:    rand.Text(),
		started:  time.Now(),
		launched: make(chan uint16, 1),
		running:  map[string]context.CancelFunc{},
	}
	b.ctx, b.restart = context.WithCancel(power)
	defer b.background.Wait()
	defer b.restart()
	g.applyPending()
	if err := b.openBridge(); err != nil {
		return fmt.Errorf("opening the bridge: %w", err)
	}
	exited, err := g.startWine()
	if err != nil {
		return err
	}
	named := false
	defer func() {
		b.markDown()
		err = errors.Join(err, g.stopWine(exited))
		// Until the launcher has run, the registry holds the Unix host's name.
		if named && err == nil {
			err = g.readPendingName()
		}
	}()
	select {
	case port := <-b.launched:
		named = true
		b.markUp(port)
	case <-exited:
		return fmt.Errorf("the launcher did not start: %s", g.wineLog())
	case <-time.After(bootTimeout):
		return fmt.Errorf("no boot within %v: %s", bootTimeout, g.wineLog())
	case <-b.ctx.Done():
		return nil
	}
	select {
	case <-exited:
	case <-b.ctx.Done():
	}
	if b.ctx.Err() == nil {
		return fmt.Errorf("the launcher died: %s", g.wineLog())
	}
	return nil
}

// applyPending makes the changes that wait for a boot.
func (g *Guest) applyPending() {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := &g.settings
	s.hostname = cmp.Or(s.pendingHostname, s.hostname)
	s.pendingHostname = ""
	s.domain = cmp.Or(s.pendingDomain, s.domain)
	s.pendingDomain = ""
	if s.sealed {
		s.sealed = false
		s.hostname = "WIN-" + rand.Text()[:11]
	}
	// Cloudbase-Init's own restart is left out: its settings hold from the first boot.
	if drive := g.hardware.CloudInit; g.config.CloudbaseInit && drive != nil && !g.cloudInitDone {
		g.cloudInitDone = true
		name, _, _ := strings.Cut(drive.Hostname, ".")
		s.hostname = cmp.Or(name[:min(len(name), 15)], s.hostname)
		s.password = cmp.Or(drive.Password, s.password)
		s.static = drive.Address
		s.gateway = drive.Gateway
		s.dnsServers = drive.DNSServers
	}
}

// markUp makes the guest reachable, unless the boot has ended meanwhile.
func (b *boot) markUp(launcherPort uint16) {
	g := b.guest
	g.listening.Lock()
	defer g.listening.Unlock()
	g.mu.Lock()
	if b.ctx.Err() == nil {
		b.launcherPort = launcherPort
		g.up = b
		for name, t := range g.settings.tasks {
			if t.AtBoot {
				b.launchTask(name)
			}
		}
	}
	g.mu.Unlock()
	g.listenLocked()
}

// markDown makes the guest unreachable, and counts a restart if the guest asked for one.
func (b *boot) markDown() {
	g := b.guest
	b.restart()
	g.mu.Lock()
	g.up = nil
	if b.shuttingDown {
		g.reboots++
	}
	g.mu.Unlock()
	g.listen()
}

type rebootRequest struct {
	DelaySeconds float64 `json:"delay_seconds"`
}

func (b *boot) reboot(request rebootRequest) errorCode {
	const (
		alreadyScheduled = 1190
		// On a busy host the command that asked may need longer than its delay to reply.
		commandGrace = 20 * time.Second
	)
	if b.shuttingDown {
		return errorCode{alreadyScheduled}
	}
	b.shuttingDown = true
	delay := time.Duration(min(max(request.DelaySeconds, 1), 2) * float64(time.Second))
	b.background.Go(func() {
		defer b.restart()
		for deadline := time.Now().Add(commandGrace); time.Now().Before(deadline); delay = 20 * time.Millisecond {
			select {
			case <-b.ctx.Done():
				return
			case <-time.After(delay):
			}
			if b.idle() {
				return
			}
		}
	})
	return errorCode{}
}

func (b *boot) idle() bool {
	b.guest.mu.Lock()
	defer b.guest.mu.Unlock()
	return b.commands == 0
}

// netBIOS is the form of a host name that COMPUTERNAME has.
func netBIOS(hostname string) string {
	return strings.ToUpper(hostname[:min(len(hostname), 15)])
}
