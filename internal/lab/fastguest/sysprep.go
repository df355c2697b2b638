package fastguest

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/muster/internal/lab/sim"
)

// SysprepFailure is the reason that CustomizationFails gives.
const SysprepFailure = "Windows could not parse or process the unattend answer file for pass [specialize]."

// holdInterval is how often a held customization checks whether it has been released.
const holdInterval = 10 * time.Millisecond

// sysprep is the customization that vCenter gave this guest. It outlasts boots,
// and a clone does not inherit it.
type sysprep struct {
	spec  *sim.Sysprep
	stage sim.Customization
	// applied is set when Sysprep restarts the guest, before it reports success.
	applied, joinTried bool
	// lateReboot is when the guest will restart by itself, or zero.
	lateReboot time.Time
}

func (s sysprep) unfinished() bool {
	return s.spec != nil && (s.stage == "" || s.stage == sim.Customizing)
}

func (s sysprep) reason() string {
	if s.stage == sim.CustomizationFailed {
		return SysprepFailure
	}
	return ""
}

// HoldCustomization keeps a template's clones, made and yet to be made, at the
// start of Sysprep until release is called.
func (g *Guest) HoldCustomization() (release func()) {
	g.holds.Add(1)
	return sync.OnceFunc(func() { g.holds.Add(-1) })
}

// holds counts the holds on a template and its clones.
type holds = atomic.Int32

func (g *Guest) stageSysprep() {
	if spec := g.hardware.Sysprep; spec != nil {
		g.sysprep = sysprep{spec: spec}
		g.system.sealed = false
		g.system.address = netip.Prefix{}
		g.config.Secrets = slices.Concat(g.config.Secrets, []string{spec.Password, spec.DomainPassword})
	}
}

// continueSysprep is called at each boot.
func (g *Guest) continueSysprep() {
	s := &g.sysprep
	switch {
	case s.unfinished() && !s.applied:
		s.stage = sim.Customizing
		g.after(g.config.Delays.Customize, g.runSysprep)
	case s.unfinished():
		s.stage = sim.Customized
		if g.config.LateReboot > 0 {
			s.lateReboot = time.Now().Add(g.config.LateReboot)
		}
	}
	if s.stage == sim.Customized && s.spec.Domain != "" && !s.joinTried {
		g.after(replyGrace+g.config.Delays.Customize, g.joinAfterSysprep)
	}
	if !s.lateReboot.IsZero() {
		g.after(time.Until(s.lateReboot), g.rebootLate)
	}
}

func (g *Guest) runSysprep() {
	spec := g.sysprep.spec
	switch {
	case g.holds.Load() > 0:
		g.after(holdInterval, g.runSysprep)
	case g.config.CustomizationFails:
		g.failSysprep()
	default:
		g.system.name = spec.ComputerName
		g.system.pendingName = spec.ComputerName
		g.system.domain = ""
		g.system.pendingDomain = ""
		g.system.address = spec.Address
		g.system.timeZone = timeZoneName(spec.TimeZone)
		g.system.setUpFor = g.hardware.UUID
		if strings.EqualFold(g.config.Username, "Administrator") {
			g.system.password = cmp.Or(spec.Password, g.system.password)
		}
		g.sysprep.applied = true
		g.restart()
	}
}

func (g *Guest) failSysprep() {
	g.sysprep.stage = sim.CustomizationFailed
	now := time.Now().UTC().Format(time.DateTime)
	stamped := func(separator string, lines ...string) string {
		return now + separator + strings.Join(lines, "\r\n"+now+separator) + "\r\n"
	}
	g.disk.set(`C:\Windows\Panther\UnattendGC\setuperr.log`, stamped(", Error      ",
		"[setup.exe] SMI data results dump: Source = Name: Microsoft-Windows-Shell-Setup, /settings/ProductKey",
		"[setup.exe] "+SysprepFailure+" hr = 0x80220005"))
	g.disk.set(`C:\Windows\Temp\vmware-imc\guestcust.log`, stamped(" ",
		`INFO: Executing command C:\Windows\system32\sysprep\sysprep.exe /generalize /oobe /quit /unattend:C:\sysprep\sysprep.xml`,
		"ERROR: Sysprep failed with exit code 31",
		"INFO: Setting the customization status to failed"))
}

// joinAfterSysprep joins the domain after Sysprep has reported success. As on real
// Windows, a failure is not reported anywhere.
func (g *Guest) joinAfterSysprep() {
	spec := g.sysprep.spec
	g.sysprep.joinTried = true
	request := joinArguments{Domain: spec.Domain, OU: spec.OU, Account: account{spec.DomainUser, spec.DomainPassword}}
	if g.hasLink() && g.join(request) == nil {
		g.restart()
	}
}

func (g *Guest) rebootLate() {
	if !g.sysprep.lateReboot.IsZero() && g.boot != nil {
		g.sysprep.lateReboot = time.Time{}
		g.restart()
	}
}

// hasLink reports whether the first NIC, the only one in use, is connected.
func (g *Guest) hasLink() bool {
	return len(g.hardware.MACs) == 0 || !slices.Contains(g.hardware.Unplugged, g.hardware.MACs[0])
}

// Host returns the guest as WinRM and VMware Tools reach it. If the guest has been given
// a Sysprep, a call before that has finished is a violation, and a call can trigger
// LateReboot.
func (g *Guest) Host() sim.WindowsHost {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sysprep.spec == nil {
		return g
	}
	return customizedHost{g}
}

type customizedHost struct{ *Guest }

func (h customizedHost) checkFinished(what string) (lateRebootDue bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sysprep.unfinished() {
		h.config.Violations.Addf("%s reached %s before its customization was done", what, h.sysprep.spec.ComputerName)
	}
	return !h.sysprep.lateReboot.IsZero()
}

func (h customizedHost) Password(domain, user string) (string, bool) {
	h.checkFinished("a logon")
	return h.Guest.Password(domain, user)
}

func (h customizedHost) Execute(ctx context.Context, commandLine string, stdin io.Reader, stdout, stderr io.Writer) int {
	if lateRebootDue := h.checkFinished("a command"); !lateRebootDue {
		return h.Guest.Execute(ctx, commandLine, stdin, stdout, stderr)
	}
	var seen bytes.Buffer
	r, _ := readRequest(io.TeeReader(stdin, &seen)) // Execute meets the same error
	stdin = io.MultiReader(&seen, stdin)
	switch {
	case r.Operation == "seed-key": // the key is made, but the reply is lost
		h.Guest.Execute(ctx, commandLine, stdin, io.Discard, io.Discard)
	case !strings.HasPrefix(r.Operation, "install-"):
		return h.Guest.Execute(ctx, commandLine, stdin, stdout, stderr)
	}
	h.mu.Lock()
	h.rebootLate()
	h.mu.Unlock()
	h.syncListener()
	return 1
}

// timeZoneName translates the commonest of Microsoft's time zone indexes, and returns UTC
// for the rest.
func timeZoneName(index int) string {
	region, ok := map[int]string{
		0: "Dateline", 2: "Hawaiian", 3: "Alaskan", 4: "Pacific", 10: "Mountain", 15: "US Mountain", 20: "Central",
		35: "Eastern", 50: "Atlantic", 65: "E. South America", 85: "GMT", 90: "Greenwich", 95: "Central Europe",
		100: "Central European", 105: "Romance", 110: "W. Europe", 115: "E. Europe", 125: "FLE", 130: "GTB",
		135: "Israel", 140: "South Africa", 145: "Russian", 165: "Arabian", 190: "India", 205: "SE Asia", 210: "China",
		215: "Singapore", 220: "Taipei", 230: "Korea", 235: "Tokyo", 255: "AUS Eastern", 290: "New Zealand",
	}[index]
	if !ok {
		return "UTC"
	}
	return region + " Standard Time"
}

func (g *Guest) setupLog(noArguments) (object, *scriptError) {
	var logs []object
	names := []string{
		`Temp\vmware-imc\guestcust.log`,
		`System32\Sysprep\Panther\setuperr.log`,
		`Panther\setuperr.log`,
		`Panther\UnattendGC\setuperr.log`,
	}
	for _, log := range names {
		path := `C:\Windows\` + log
		logs = append(logs, object{"path": path, "lines": lastLines(g.disk.get(path), 40)})
	}
	return object{"logs": logs}, nil
}
