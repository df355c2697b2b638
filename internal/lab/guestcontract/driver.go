package guestcontract

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/guest/linux"
	"example.com/muster/internal/guest/windows"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/saltkey"
	"example.com/muster/machine"
)

const (
	// MinionID is the id that a Driver gives its minion.
	MinionID = "web01.example.com"
	// stepTimeout is generous, because a real guest on a loaded machine can be very slow.
	stepTimeout = 15 * time.Minute
	// maxErrors is how many errors in a row show that a guest is broken, and not
	// restarting.
	maxErrors = 20
)

// Driver takes one machine through the steps, polling as the activities do, and
// fails its test at the first that goes wrong.
type Driver struct {
	Machine
	T    *testing.T
	Poll time.Duration
}

// Guest returns the product's guest operations. Like an activity, it makes new ones for
// each call.
func (d Driver) Guest() guest.Operations {
	if d.Linux {
		return linux.New(d.Runner, d.Identity)
	}
	return windows.New(d.Runner, d.Putter, d.Identity)
}

// Try repeats a step while it waits or may be retried, and returns its final error.
func (d Driver) Try(step func() error) error {
	failures := 0
	for deadline := time.Now().Add(stepTimeout); ; time.Sleep(max(d.Poll, 10*time.Millisecond)) {
		err := step()
		if err == nil || machine.CodeOf(err) != "" || time.Now().After(deadline) {
			return err
		}
		if _, outage := errors.AsType[*machine.Outage](err); !outage {
			failures = 0
			continue
		}
		failures++
		if failures == maxErrors {
			return err
		}
	}
}

// Do is Try for a step that must succeed.
func (d Driver) Do(what string, step func() error) {
	d.T.Helper()
	if err := d.Try(step); err != nil {
		d.T.Fatalf("%s: %v", what, err)
	}
}

// Until waits for a condition.
func (d Driver) Until(what string, holds func() bool) {
	d.T.Helper()
	d.Do("waiting until "+what, func() error {
		if !holds() {
			return errors.New("it never happened")
		}
		return nil
	})
}

// CheckRefused checks that a step fails permanently with that code. The message must contain
// mention and no password, and there must be a remedy.
func (d Driver) CheckRefused(code machine.Code, mention string, step func() error) {
	d.T.Helper()
	err := d.Try(step)
	failure, ok := errors.AsType[*machine.Failure](err)
	if !ok || failure.Code != code || failure.Remedy == "" ||
		!strings.Contains(failure.Message, mention) || strings.Contains(failure.Message, "lab-secret") {
		d.T.Fatalf("got %v, want %s that mentions %q, with a remedy and no password", err, code, mention)
	}
}

func doValue[T any](d Driver, what string, step func() (T, error)) (value T) {
	d.T.Helper()
	d.Do(what, func() (err error) {
		value, err = step()
		return err
	})
	return value
}

// AwaitIdle inspects the guest until it is not busy and wanted, if not nil, returns true.
func (d Driver) AwaitIdle(wanted func(guest.State) bool) guest.State {
	d.T.Helper()
	return doValue(d, "Inspect", func() (guest.State, error) {
		state, err := d.Guest().Inspect(d.T.Context())
		if err == nil && (state.Busy != "" || (wanted != nil && !wanted(state))) {
			err = fmt.Errorf("the guest stays at %+v", state)
		}
		return state, err
	})
}

// Reboot restarts the guest and waits for its next boot.
func (d Driver) Reboot(bootID string) guest.State {
	d.T.Helper()
	d.Do("Reboot", func() error { return d.Guest().Reboot(d.T.Context(), bootID) })
	return d.AwaitIdle(func(s guest.State) bool { return s.BootID != bootID })
}

// StopInherited stops a template's minion.
func (d Driver) StopInherited() guest.Inherited {
	d.T.Helper()
	return doValue(d, "StopInherited", func() (guest.Inherited, error) { return d.Guest().StopInherited(d.T.Context()) })
}

// SeedKey returns the fingerprint of the seeded key.
func (d Driver) SeedKey(keep string) string {
	d.T.Helper()
	return d.Fingerprint(doValue(d, "SeedKey", func() (string, error) {
		return d.Guest().SeedKey(d.T.Context(), guest.KeyRequest{Bits: 2048, Keep: keep})
	}))
}

// Fingerprint returns a public key's fingerprint, and fails the test if the key is
// invalid.
func (d Driver) Fingerprint(publicKey string) string {
	d.T.Helper()
	fingerprint, err := saltkey.Fingerprint(publicKey)
	if err != nil {
		d.T.Fatalf("the public key %q: %v", publicKey, err)
	}
	return fingerprint
}

// Installation describes the installer at path.
func (d Driver) Installation(path string) guest.Installation {
	d.T.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		d.T.Fatal(err)
	}
	return guest.Installation{
		Installer: machine.Installer{Path: path, SHA256: fmt.Sprintf("%x", sha256.Sum256(content))},
		Grace:     5 * d.Poll,
	}
}

// Install polls an installation to its end.
func (d Driver) Install(i guest.Installation) guest.Installed {
	d.T.Helper()
	return doValue(d, "Install", func() (guest.Installed, error) { return d.Guest().Install(d.T.Context(), i) })
}

// serve runs a web server that the guest can reach, until the test ends.
func (d Driver) serve(handler http.Handler) *httptest.Server {
	d.T.Helper()
	listener, address := d.listen()
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	server.URL = "http://" + address
	d.T.Cleanup(server.Close)
	return server
}

func (d Driver) listen() (listener net.Listener, address string) {
	d.T.Helper()
	if d.Listen != nil {
		return d.Listen()
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(d.Callback, "127.0.0.1"), "0"))
	if err != nil {
		d.T.Fatal(err)
	}
	return listener, listener.Addr().String()
}

// InstallStep is one poll of an installation, for Try and Refused.
func (d Driver) InstallStep(i guest.Installation) func() error {
	return func() error {
		_, err := d.Guest().Install(d.T.Context(), i)
		return err
	}
}

// Configuration returns a basic minion configuration with that key.
func Configuration(key string) guest.Configuration {
	return guest.Configuration{
		MinionID: MinionID, Key: key,
		Config: "master: " + MasterHost + "\nid: " + MinionID + "\nmultiprocessing: True\n",
		Grains: "role: web\nsite: Zürich\n",
	}
}

// Configure applies a configuration.
func (d Driver) Configure(c guest.Configuration) guest.Installed {
	d.T.Helper()
	return doValue(d, "Configure", func() (guest.Installed, error) { return d.Guest().Configure(d.T.Context(), c) })
}

// RemoveStaging deletes staging, and checks that nothing of it is left.
func (d Driver) RemoveStaging() {
	d.T.Helper()
	d.Do("RemoveStaging", func() error { return d.Guest().RemoveStaging(d.T.Context()) })
	d.CheckNoStaging()
}

// CheckNoStaging fails the test if staging or a hold file is on the disk.
func (d Driver) CheckNoStaging() {
	d.T.Helper()
	if d.Files == nil {
		return
	}
	for _, path := range d.Files() {
		lower := strings.ToLower(path)
		inStaging := strings.Contains(lower, `\muster\`) || strings.Contains(lower, "/muster/staging/")
		if inStaging || strings.HasSuffix(lower, "muster-hold.conf") {
			d.T.Errorf("%s was left behind", path)
		}
	}
}

// Start starts the minion.
func (d Driver) Start() guest.Service {
	d.T.Helper()
	return doValue(d, "StartMinion", func() (guest.Service, error) { return d.Guest().StartMinion(d.T.Context()) })
}

// AwaitService waits for the minion's service to be in that state. A running service must also
// have a process.
func (d Driver) AwaitService(state guest.ServiceState) guest.Service {
	d.T.Helper()
	return doValue(d, "MinionService", func() (guest.Service, error) {
		service, err := d.Guest().MinionService(d.T.Context())
		if err == nil && (service.State != state || (state == guest.ServiceRunning && service.ProcessID == 0)) {
			err = fmt.Errorf("the service stays at %+v, want %s", service, state)
		}
		return service, err
	})
}

// Diagnose runs the guest's diagnosis.
func (d Driver) Diagnose(masters guest.MasterPorts) guest.Evidence {
	d.T.Helper()
	return doValue(d, "Diagnose", func() (guest.Evidence, error) { return d.Guest().Diagnose(d.T.Context(), masters) })
}

// AwaitConnected waits for the minion to reach the master under id, and checks its key.
func (d Driver) AwaitConnected(id, key string) (minion sim.Minion) {
	d.T.Helper()
	if d.Master == nil {
		return minion
	}
	d.Until(id+" is connected", func() (ok bool) {
		minion, ok = d.Master.Connected(id)
		return ok
	})
	if got := d.Fingerprint(minion.PublicKey); got != key {
		d.T.Fatalf("%s presented the key %s, want %s", id, got, key)
	}
	return minion
}

// CheckOnlyKeys fails the test if the master has seen any other key.
func (d Driver) CheckOnlyKeys(keys ...string) {
	d.T.Helper()
	if d.Master == nil {
		return
	}
	for _, minion := range d.Master.Presented() {
		if got := d.Fingerprint(minion.PublicKey); !strings.Contains(strings.Join(keys, " "), got) {
			d.T.Fatalf("the master saw %s with the unexpected key %s", minion.ID, got)
		}
	}
}

// CheckInstalls checks how many installer runs were started.
func (d Driver) CheckInstalls(want int) {
	d.T.Helper()
	if d.Installs != nil && d.Installs() != want {
		d.T.Errorf("the installer was run %d times, want %d", d.Installs(), want)
	}
}

// Finish configures and starts an installed minion, removes staging, and waits for the
// minion to connect.
func (d Driver) Finish(c guest.Configuration) sim.Minion {
	d.T.Helper()
	if got := d.Configure(c); got.MinionID != c.MinionID || d.Fingerprint(got.PublicKey) != c.Key {
		d.T.Fatalf("Configure left %+v, want the id %s and the key %s", got, c.MinionID, c.Key)
	}
	if service := d.Start(); service.StartError != 0 {
		d.T.Fatalf("StartMinion gave %+v", service)
	}
	d.RemoveStaging()
	return d.AwaitConnected(c.MinionID, c.Key)
}

func (d Driver) restoreStep(key string) func() error {
	return func() error {
		_, err := d.Guest().RestoreMinion(d.T.Context(), key)
		return err
	}
}
