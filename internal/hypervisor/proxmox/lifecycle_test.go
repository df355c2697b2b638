package proxmox

import (
	"context"
	"errors"
	"testing"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/machine"
)

func (l *lab) destroy(vm machine.VM, spec machine.Spec) error {
	return poll(func() error { return l.client.Destroy(l.t.Context(), vm, spec) })
}

func TestAddressComesFromTheFirstNIC(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		spec.Guest.IgnoreNetworks = prefixes("10.0.0.0/8")
		vm := l.build(spec)
		l.powerOn(vm)
		_, err := l.client.Address(t.Context(), vm, spec)
		equal(t, "expiry while the agent is late", machine.NoAddress, wantWait(t, err).Expiry.Code)

		address := func(onFirstNIC ...string) (string, error) {
			l.only("web1").Guest.(*guest).report.Store(&sim.Report{AgentUp: true, Interfaces: []sim.Interface{
				{Name: "Loopback", Addresses: prefixes("127.0.0.1/8")},
				{Name: "Ethernet 2", MAC: "02:00:00:00:00:02", Addresses: prefixes("198.51.100.2/24")},
				{Name: "Ethernet", MAC: vm.Identity.MACs[0], Addresses: prefixes(onFirstNIC...)},
			}})
			// The first client is backing off from the agent, which it found silent.
			return l.connect().Address(t.Context(), vm, spec)
		}
		unusable := []string{"fe80::1/64", "169.254.3.4/16", "10.1.1.1/8", "2001:db8::5/64"}
		_, err = address(unusable...)
		expiry := wantWait(t, err).Expiry
		wantFailure(t, &expiry, machine.NoAddress, "no usable address")
		got, err := address(append(unusable, "127.0.4.5/8")...)
		must(t, err)
		equal(t, "address", "127.0.4.5", got)
		spec.Guest.PreferIPv6 = true
		got, err = address(append(unusable, "127.0.4.5/8")...)
		must(t, err)
		equal(t, "IPv6 address", "2001:db8::5", got)

		must(t, l.SetConfig(l.only("web1").ID, "agent", "0"))
		_, err = address()
		wantFailure(t, err, machine.NoAddress, "agent: 1")
	})
}

func TestPowerOnSurvivesFailuresAndConcurrentRuns(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		vm := l.build(l.spec("web1"))
		l.Inject(pvesim.Fault{Kind: pvesim.TaskFails, Task: "qmstart", Times: maxFailedTasks})
		start := func() error { return l.client.PowerOn(t.Context(), vm) }
		wantFailure(t, poll(start), machine.HypervisorRefused, "did not start", "No space left")

		l.Inject(pvesim.Fault{Kind: pvesim.DropReply, PathSuffix: "/start"})
		other := l.connect()
		together(t, start, func() error { return other.PowerOn(t.Context(), vm) })
		equal(t, "running", true, l.only("web1").Running)
	})
}

func TestReadFollowsAMigration(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		vm := l.build(l.spec("web1"))
		l.powerOn(vm)
		must(t, l.MoveVM(l.only("web1").ID, "pve2"))
		read, err := l.client.Read(t.Context(), vm)
		must(t, err)
		vm.Running = true
		equal(t, "VM", vm, read)
	})
}

func TestDestroy(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		vm := l.build(spec)
		l.powerOn(vm)
		id := l.only("web1").ID
		must(t, l.SetConfig(id, "protection", "1"))
		wantFailure(t, l.destroy(vm, spec), machine.Protected, "--unprotect")
		spec.Proxmox.Settings = map[string]string{"protection": "1"}
		wantFailure(t, l.destroy(vm, spec), machine.Protected)
		equal(t, "still running", true, l.only("web1").Running)

		must(t, l.client.Unprotect(t.Context(), vm))
		must(t, l.SetConfig(id, "lock", "backup"))
		equal(t, "expiry", machine.VMLocked, wantWait(t, l.client.Destroy(t.Context(), vm, spec)).Expiry.Code)
		must(t, l.SetConfig(id, "lock", ""))

		l.Inject(pvesim.Fault{Kind: pvesim.DropReply, PathSuffix: "/" + vm.ID})
		must(t, l.destroy(vm, spec))
		equal(t, "VMs", 1, len(l.VMs()))
		equal(t, "purge", "1", l.callsTo("/" + vm.ID)[0].Params["purge"])
		must(t, l.connect().Destroy(t.Context(), vm, spec))
		_, err := l.client.Read(t.Context(), vm)
		wantFailure(t, err, machine.VMGone)
	})
}

func TestRetire(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		vm := l.build(spec)
		l.powerOn(vm)
		id := l.only("web1").ID
		notes := l.only("web1").Config["description"]
		retire := func() error { return l.client.Retire(t.Context(), vm, spec) }

		must(t, l.SetConfig(id, "description", "disowned"))
		wantFailure(t, poll(retire), machine.NameTaken)
		must(t, l.SetConfig(id, "description", notes))
		must(t, l.SetConfig(id, "protection", "1"))
		wantFailure(t, poll(retire), machine.Protected, "--unprotect")
		must(t, l.SetConfig(id, "protection", ""))
		if err := l.client.Retire(attempt.With(t.Context(), superseded{}), vm, spec); !errors.Is(err, errSuperseded) {
			t.Errorf("a superseded attempt got %v", err)
		}
		equal(t, "running after three refusals", true, l.only("web1").Running)

		l.Inject(pvesim.Fault{Kind: pvesim.DropReply, PathSuffix: "/stop"})
		must(t, poll(retire))
		equal(t, "running", false, l.only("web1").Running)
		calls := len(l.Calls())
		must(t, l.connect().Retire(t.Context(), vm, spec))
		equal(t, "changing calls after a repeat", calls, len(l.Calls()))
	})
}

func (l *lab) changes(ctx context.Context, vm machine.VM, spec machine.Spec) []error {
	spec.Proxmox.Settings = map[string]string{"cores": "2"}
	_, err := l.client.Mark(ctx, vm, func(m *machine.Marker) { m.Key = "k" })
	return []error{err, l.client.Configure(ctx, vm, spec), l.client.PowerOn(ctx, vm), l.client.Destroy(ctx, vm, spec)}
}

func TestChangesRefuseAVMThatIsNoLongerOurs(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		vm := l.build(spec)
		id := l.only("web1").ID
		calls := len(l.Calls())
		must(t, l.CopyVM(id, 400, "copy"))

		must(t, l.SetConfig(id, "description", "disowned"))
		for _, err := range l.changes(t.Context(), vm, spec) {
			wantFailure(t, err, machine.NameTaken)
		}
		// The id is reused by a copy that has our marker, but another UUID.
		must(t, l.DeleteVM(id))
		must(t, l.CopyVM(400, id, "web1"))
		errs := l.changes(t.Context(), vm, spec)
		for _, err := range errs[:3] {
			wantFailure(t, err, machine.VMGone)
		}
		must(t, errs[3])
		equal(t, "changing calls", calls, len(l.Calls()))
	})
}

var errSuperseded = errors.New("superseded")

type superseded struct{}

func (superseded) Check(context.Context) error { return errSuperseded }
func (superseded) Report(string)               {}

func TestSupersededAttemptChangesNothing(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	spec := l.spec("web1")
	vm := l.build(spec)
	calls := len(l.Calls())
	ctx := attempt.With(t.Context(), superseded{})
	_, err := l.client.Clone(ctx, l.spec("web2"), machine.Marker{Owner: owner, Name: "web2"}, nil)
	for _, err := range append(l.changes(ctx, vm, spec), err) {
		if !errors.Is(err, errSuperseded) {
			t.Errorf("got %v", err)
		}
	}
	equal(t, "changing calls", calls, len(l.Calls()))
}
