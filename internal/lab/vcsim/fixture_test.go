package vcsim_test

import (
	"context"
	"crypto/x509"
	"errors"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/vcsim"
)

const (
	username = `EXAMPLE\svc-build`
	password = "quo'te $ign & <more> %PATH% ^ é"
	template = "Template - Server 2022"
)

// lab is a vCenter with one template, and govmomi's own client logged in to it.
type lab struct {
	*vcsim.VCenter
	t          *testing.T
	ctx        context.Context
	violations *sim.Violations
	expected   []string
	client     *vim25.Client
	finder     *find.Finder
	template   *object.VirtualMachine
	folder     *object.Folder
	pool       types.ManagedObjectReference
}

// ok unwraps a result that no test expects to fail.
func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T, config vcsim.Config, source vcsim.VM) *lab {
	t.Parallel()
	l := &lab{t: t, ctx: t.Context(), violations: &sim.Violations{}}
	config.Username = username
	config.Password = password
	config.Violations = l.violations
	l.VCenter = ok(vcsim.New(config))
	t.Cleanup(l.finish)
	source.Name = template
	source.Folder = "Templates"
	source.Template = true
	ok(l.AddVM(source))
	l.client = l.connect()
	l.must(l.logIn(l.client, password))
	l.finder = find.NewFinder(l.client)
	l.finder.SetDatacenter(ok(l.finder.Datacenter(l.ctx, vcsim.Datacenter)))
	l.template = ok(l.finder.VirtualMachine(l.ctx, template))
	l.folder = ok(l.finder.Folder(l.ctx, "/North/vm/"+vcsim.Folder))
	l.pool = ok(l.finder.ResourcePool(l.ctx, vcsim.ResourcePool)).Reference()
	return l
}

func (l *lab) finish() {
	l.Close()
	seen := l.violations.List()
	if len(seen) != len(l.expected) {
		l.t.Fatalf("violations = %q, want %q", seen, l.expected)
	}
	for i, want := range l.expected {
		if !strings.Contains(seen[i], want) {
			l.t.Errorf("violation %q lacks %q", seen[i], want)
		}
	}
}

func (l *lab) expectViolations(texts ...string) { l.expected = texts }

func (l *lab) connect() *vim25.Client {
	client := soap.NewClient(ok(url.Parse(l.URL()+"/sdk")), false)
	roots := x509.NewCertPool()
	roots.AddCert(l.Certificate())
	client.DefaultTransport().TLSClientConfig.RootCAs = roots
	return ok(vim25.NewClient(l.ctx, client))
}

func (l *lab) logIn(client *vim25.Client, password string) error {
	return session.NewManager(client).Login(l.ctx, url.UserPassword(username, password))
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) refused(err error, want types.BaseMethodFault) {
	l.t.Helper()
	if err == nil || !fault.Is(err, want) {
		l.t.Errorf("error = %v, want %v", err, reflect.TypeOf(want))
	}
}

func (l *lab) wait(task *object.Task, err error) error {
	if err != nil {
		return err
	}
	return task.Wait(l.ctx)
}

func (l *lab) submit(name string, spec types.VirtualMachineCloneSpec) (*object.Task, error) {
	spec.Location.Pool = &l.pool
	return l.template.Clone(l.ctx, l.folder, name, spec)
}

func (l *lab) clone(name string, spec types.VirtualMachineCloneSpec) *object.VirtualMachine {
	l.t.Helper()
	l.must(l.wait(l.submit(name, spec)))
	return ok(l.finder.VirtualMachine(l.ctx, name))
}

func (l *lab) read(vm *object.VirtualMachine) (published mo.VirtualMachine) {
	l.t.Helper()
	l.must(vm.Properties(l.ctx, vm.Reference(), nil, &published))
	return published
}

func (l *lab) taskInfo(task *object.Task) (types.TaskInfo, error) {
	var published mo.Task
	err := task.Properties(l.ctx, task.Reference(), []string{"info"}, &published)
	return published.Info, err
}

func (l *lab) state(name string) vcsim.State {
	l.t.Helper()
	state, found := l.Find(name)
	if !found {
		l.must(errors.New("there is no VM " + name))
	}
	return state
}

func (l *lab) eventually(what string, holds func() bool) {
	l.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.t.Fatalf("gave up waiting for %s", what)
		}
	}
}
