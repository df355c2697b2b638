package proxmox

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/machine"
)

const (
	owner       = "site-a"
	templateID  = 910
	testTimeout = 2 * time.Minute
	password    = `lab-secret "p$%&<^ é`
)

// vault holds secrets by the file name in their reference.
type vault struct{ sync.Map }

func (v *vault) Resolve(_ context.Context, ref machine.SecretRef) (string, error) {
	if secret, ok := v.Load(ref.File); ok {
		return secret.(string), nil
	}
	return "", machine.Fail(machine.SecretMissing, "no %s", ref.File).WithRemedy("Set it.")
}

// guest is a sim.Guest whose report a test sets.
type guest struct {
	report   atomic.Pointer[sim.Report]
	hardware atomic.Pointer[sim.Hardware]
}

func (g *guest) Clone() sim.Guest              { return &guest{} }
func (g *guest) PowerOn(hardware sim.Hardware) { g.hardware.Store(&hardware) }
func (g *guest) PowerOff()                     {}
func (g *guest) Discard()                      {}
func (g *guest) Report() sim.Report {
	if report := g.report.Load(); report != nil {
		return *report
	}
	return sim.Report{}
}

type lab struct {
	*pvesim.Cluster
	t        *testing.T
	endpoint machine.ProxmoxEndpoint
	secrets  *vault
	client   *Client
	pool     string
	// before, if set, sees each request first.
	before atomic.Pointer[func(*http.Request)]
}

// onEachVersion runs test as an administrator on versions 7, 8 and 9.
func onEachVersion(t *testing.T, test func(*testing.T, *lab)) {
	t.Parallel()
	for version := 7; version <= 9; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			t.Parallel()
			test(t, newLab(t, pvesim.Config{Version: version}))
		})
	}
}

// asEachAccount adds a token that is confined to a pool.
func asEachAccount(t *testing.T, test func(*testing.T, *lab)) {
	onEachVersion(t, test)
	for version := 7; version <= 9; version++ {
		t.Run(fmt.Sprint("pool-v", version), func(t *testing.T) {
			t.Parallel()
			test(t, newLab(t, pvesim.Config{Version: version}).confined())
		})
	}
}

func newLab(t *testing.T, config pvesim.Config) *lab {
	t.Helper()
	config.Nodes = []string{"pve1", "pve2"}
	config.Pools = append(config.Pools, "desktops", "servers")
	config.Storages = []pvesim.Storage{{ID: "local"}, {ID: "ceph", Shared: true}, {ID: "fast", Nodes: []string{"pve2"}}}
	config.SchemaFile = os.Getenv("MUSTER_PVE_SCHEMA")
	// Names never catch up by themselves, which is the worst that the lag can do.
	config.StatsInterval = time.Hour
	config.TaskDelay = 20 * time.Millisecond
	config.Users = append(config.Users, pvesim.User{Name: "muster@pve", Password: password, Tokens: []pvesim.Token{
		{Name: "pool", Secret: "lab-secret-token", Grants: pvesim.PoolScoped(config.Version, "desktops", templateID)},
	}})
	cluster, err := pvesim.New(config)
	must(t, err)
	l := &lab{Cluster: cluster, t: t, secrets: &vault{}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before := l.before.Load(); before != nil {
			(*before)(r)
		}
		cluster.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(func() {
		cluster.Close()
		server.Close()
		equal(t, "violations", []string{}, cluster.Violations())
	})
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	l.secrets.Store("password", password)
	l.secrets.Store("token", "pool=lab-secret-token")
	l.endpoint = machine.ProxmoxEndpoint{
		URL: server.URL, TLS: machine.TLS{CAFile: caFile},
		Login: machine.Login{Username: "muster@pve", Password: machine.SecretRef{File: "password"}},
	}
	l.client = l.connect()
	l.add(pvesim.VM{ID: templateID, Name: "win10", Template: true, Guest: &guest{}, Snapshots: []string{"base"}, Config: map[string]string{
		"agent": "1", "memory": "2048", "net0": "e1000,bridge=vmbr0,firewall=1", "scsi0": "local:base-910-disk-0,size=32G",
		"ide2": "local:vm-910-cloudinit,media=cdrom", "description": "Built in March",
	}})
	return l
}

func (l *lab) confined() *lab {
	l.endpoint.Token = machine.SecretRef{File: "token"}
	l.pool = "desktops"
	l.client = l.connect()
	return l
}

// connect returns a client that shares nothing with the others, like another process.
func (l *lab) connect() *Client {
	client, err := New(l.endpoint, l.secrets)
	must(l.t, err)
	l.t.Cleanup(client.Close)
	return client
}

func (l *lab) add(vm pvesim.VM) {
	l.t.Helper()
	must(l.t, l.AddVM(vm))
}

// justBefore runs act once, ahead of the next request of that kind.
func (l *lab) justBefore(method, pathSuffix string, act func()) {
	var done atomic.Bool
	hook := func(r *http.Request) {
		if r.Method == method && strings.HasSuffix(r.URL.Path, pathSuffix) && done.CompareAndSwap(false, true) {
			act()
		}
	}
	l.before.Store(&hook)
}

func (l *lab) spec(name string) machine.Spec {
	return machine.Spec{
		Name: name, Profile: "windows", Deploy: true, Policy: machine.DefaultPolicy(),
		Proxmox: &machine.Proxmox{
			Endpoint: l.endpoint, TemplateID: templateID, VMName: name, Pool: l.pool, Full: new(true),
			IDRange: machine.IDRange{First: 1000, Last: 999999},
		},
	}
}

func (l *lab) ids(spec machine.Spec) []int {
	ids, err := candidates(spec, owner)
	must(l.t, err)
	return ids
}

// run is one attempt to build a machine, with its own process and progress.
type run struct {
	client   *Client
	spec     machine.Spec
	progress machine.CloneProgress
	vm       machine.VM
	t        *testing.T
}

func (l *lab) run(spec machine.Spec) *run { return &run{client: l.connect(), spec: spec, t: l.t} }

func (r *run) step() (err error) {
	marker := machine.Marker{Owner: owner, Name: r.spec.Name, Profile: r.spec.Profile}
	r.vm, err = r.client.Clone(r.t.Context(), r.spec, marker, &r.progress)
	return err
}

func (r *run) finish() machine.VM {
	r.t.Helper()
	must(r.t, poll(r.step))
	return r.vm
}

// holdAt starts r's clone and keeps it at a stage.
func (l *lab) holdAt(stage pvesim.Stage, r *run) *pvesim.Hold {
	l.t.Helper()
	hold := l.HoldClone(stage)
	wantWait(l.t, r.step())
	select {
	case <-hold.Reached():
	case <-time.After(testTimeout):
		l.t.Fatalf("no clone reached %s", stage)
	}
	return hold
}

func (l *lab) build(spec machine.Spec) machine.VM {
	l.t.Helper()
	return l.run(spec).finish()
}

// named returns the truth about the VMs with that name.
func (l *lab) named(name string) []pvesim.VM {
	return slices.DeleteFunc(l.VMs(), func(vm pvesim.VM) bool { return vm.Name != name })
}

func (l *lab) only(name string) pvesim.VM {
	l.t.Helper()
	vms := l.named(name)
	if len(vms) != 1 {
		l.t.Fatalf("%d VMs are named %s: %+v", len(vms), name, l.VMs())
	}
	return vms[0]
}

func (l *lab) callsTo(suffix string) []pvesim.Call {
	return slices.DeleteFunc(l.Calls(), func(call pvesim.Call) bool { return !strings.HasSuffix(call.Path, suffix) })
}

// poll calls step as an activity would, until it succeeds or fails for good.
func poll(step func() error) error {
	for deadline := time.Now().Add(testTimeout); ; time.Sleep(3 * time.Millisecond) {
		if err := step(); err == nil || machine.CodeOf(err) != "" || time.Now().After(deadline) {
			return err
		}
	}
}

func together(t *testing.T, steps ...func() error) {
	t.Helper()
	errs := make([]error, len(steps))
	var group sync.WaitGroup
	for i, step := range steps {
		group.Go(func() { errs[i] = poll(step) })
	}
	group.Wait()
	must(t, errors.Join(errs...))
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

func wantWait(t *testing.T, err error) machine.Wait {
	t.Helper()
	wait, ok := errors.AsType[*machine.Wait](err)
	if !ok || wait.Expiry.Code == "" || wait.Expiry.Remedy == "" {
		t.Fatalf("got %v, want a wait with a full expiry", err)
	}
	return *wait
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
	if strings.Contains(text, "lab-secret") {
		t.Errorf("%q holds a secret", text)
	}
}
