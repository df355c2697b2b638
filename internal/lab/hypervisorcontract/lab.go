package hypervisorcontract

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/machine"
)

const (
	owner = "site-a"
	// stepTimeout is generous, because a loaded machine can be very slow.
	stepTimeout = 2 * time.Minute
)

// lab is the fixture of one scenario.
type lab struct {
	Site
	t        *testing.T
	injector *FaultInjector
	client   Hypervisor
}

// run is one workflow's work on one machine.
type run struct {
	ctx      context.Context
	client   Hypervisor
	spec     machine.Spec
	marker   machine.Marker
	progress machine.CloneProgress
	vm       machine.VM
}

func (l *lab) run(name string) *run {
	spec := l.Spec(name)
	return &run{ctx: l.t.Context(), client: l.client, spec: spec,
		marker: machine.Marker{Version: machine.MarkerVersion, Owner: owner, Name: name, Profile: spec.Profile, Token: rand.Text()}}
}

// inNewProcess returns r as another process would resume it: with a new client, and no
// progress.
func (l *lab) inNewProcess(r *run) *run {
	moved := *r
	moved.client = l.Connect()
	moved.progress = machine.CloneProgress{}
	return &moved
}

func (r *run) clone() error {
	vm, err := r.client.Clone(r.ctx, r.spec, r.marker, &r.progress)
	if err == nil {
		r.vm = vm
	}
	return err
}

func (r *run) mark(change func(*machine.Marker)) func() error {
	return func() error {
		_, err := r.client.Mark(r.ctx, r.vm, change)
		return err
	}
}

func (r *run) configure() error  { return r.client.Configure(r.ctx, r.vm, r.spec) }
func (r *run) powerOn() error    { return r.client.PowerOn(r.ctx, r.vm) }
func (r *run) customized() error { return r.client.Customized(r.ctx, r.vm, r.spec) }
func (r *run) handOver() error   { return r.client.HandOver(r.ctx, r.vm, r.spec) }
func (r *run) retire() error     { return r.client.Retire(r.ctx, r.vm, r.spec) }
func (r *run) destroy() error    { return r.client.Destroy(r.ctx, r.vm, r.spec) }

func (r *run) buildSteps() []func() error {
	setKey := r.mark(func(m *machine.Marker) { m.Key = "key" })
	return []func() error{r.clone, r.configure, r.powerOn, r.customized, setKey, r.handOver}
}

func (r *run) changeSteps() []func() error {
	return []func() error{r.mark(func(m *machine.Marker) { m.Key = "other" }), r.configure, r.powerOn, r.retire, r.destroy}
}

func (l *lab) build(name string) *run {
	l.t.Helper()
	r := l.run(name)
	l.do(r.buildSteps()...)
	return r
}

// poll repeats each step as an activity would, until it succeeds or fails permanently.
func poll(steps ...func() error) error {
	for i, step := range steps {
		deadline := time.Now().Add(stepTimeout)
		for err := step(); err != nil; err = step() {
			if machine.CodeOf(err) != "" || errors.Is(err, errSuperseded) || time.Now().After(deadline) {
				return fmt.Errorf("step %d: %w", i+1, err)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	return nil
}

func (l *lab) do(steps ...func() error) {
	l.t.Helper()
	l.must(poll(steps...))
}

func (l *lab) eventually(what string, holds func() bool) {
	l.t.Helper()
	l.do(func() error {
		if !holds() {
			return errors.New("still waiting for " + what)
		}
		return nil
	})
}

// concurrently runs each list of steps on its own goroutine.
func (l *lab) concurrently(lists ...[]func() error) {
	l.t.Helper()
	errs := make([]error, len(lists))
	var group sync.WaitGroup
	for i, steps := range lists {
		group.Go(func() { errs[i] = poll(steps...) })
	}
	group.Wait()
	l.must(errors.Join(errs...))
}

// checkUnchanged fails the test if act sends any changing request.
func (l *lab) checkUnchanged(what string, act func()) {
	l.t.Helper()
	before := l.injector.count(Change)
	act()
	equal(l, "changing requests of "+what, 0, l.injector.count(Change)-before)
}

func (l *lab) named(name string) []VMState {
	return slices.DeleteFunc(l.VMs(), func(vm VMState) bool { return vm.Name != name })
}

func (l *lab) only(name string) VMState {
	l.t.Helper()
	vms := l.named(name)
	if len(vms) != 1 {
		l.t.Fatalf("%d VMs are named %s: %+v", len(vms), name, vms)
	}
	return vms[0]
}

// checkBuilt checks that r's machine is one VM, configured and started once.
func (l *lab) checkBuilt(r *run) {
	l.t.Helper()
	vm := l.only(r.spec.Name)
	if vm.ID != r.vm.ID || !vm.Running || vm.CPUs != SpecCPUs || vm.Disks != SpecDisks {
		l.t.Errorf("the VM is %+v, want %s running with %d CPUs and %d disks", vm, r.vm.ID, SpecCPUs, SpecDisks)
	}
	g := vm.Guest.(*guest)
	g.with(func() {
		if g.boots != 1 || g.syspreps > 1 || g.hostname != r.spec.Name {
			l.t.Errorf("%s is named %q after %d boots and %d runs of sysprep", r.spec.Name, g.hostname, g.boots, g.syspreps)
		}
	})
}

func (l *lab) read(r *run) (vm machine.VM) {
	l.t.Helper()
	l.do(func() (err error) {
		vm, err = r.client.Read(r.ctx, r.vm)
		return err
	})
	return vm
}

// find maps the id of each VM that Find returns to whether it belongs to r.
func (l *lab) find(r *run) map[string]bool {
	l.t.Helper()
	found := map[string]bool{}
	l.do(func() error {
		vms, err := r.client.Find(r.ctx, r.spec, r.marker.Owner)
		for _, vm := range vms {
			found[vm.ID] = vm.OwnedBy(r.marker.Owner, r.spec.Name)
		}
		return err
	})
	return found
}

// provider is the spec that List is given, which names no machine.
func (l *lab) provider() machine.Spec {
	full := l.Spec("any")
	spec := machine.Spec{Policy: full.Policy}
	if full.Proxmox != nil {
		spec.Proxmox = &machine.Proxmox{Endpoint: full.Proxmox.Endpoint}
	}
	if full.VSphere != nil {
		spec.VSphere = &machine.VSphere{Endpoint: full.VSphere.Endpoint}
	}
	return spec
}

// list returns owner's VMs by the name in their marker.
func (l *lab) list(owner string) map[string]machine.VM {
	l.t.Helper()
	vms, err := l.client.List(l.t.Context(), l.provider())
	l.must(err)
	vms = slices.DeleteFunc(vms, func(vm machine.VM) bool { return vm.Marker.Owner != owner })
	byName := map[string]machine.VM{}
	for _, vm := range vms {
		byName[vm.Marker.Name] = vm
	}
	equal(l, "VMs listed", len(byName), len(vms))
	return byName
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// checkRefused checks that step fails permanently with that code, and with a remedy.
func (l *lab) checkRefused(code machine.Code, step func() error) {
	l.t.Helper()
	err := poll(step)
	if failure, ok := errors.AsType[*machine.Failure](err); !ok || failure.Code != code || failure.Remedy == "" {
		l.t.Errorf("got %v, want %s with a remedy", err, code)
	}
}

func equal[T any](l *lab, what string, want, got T) {
	l.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		l.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
