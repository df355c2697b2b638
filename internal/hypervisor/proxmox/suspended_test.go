package proxmox

import (
	"testing"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

// whenSuspended runs test on a half-built VM that is paused, and on one that is hibernated.
func whenSuspended(t *testing.T, test func(t *testing.T, l *lab, vm machine.VM, how machine.Suspension, suspend func())) {
	t.Parallel()
	for _, how := range []machine.Suspension{machine.Paused, machine.Hibernated} {
		t.Run(string(how), func(t *testing.T) {
			t.Parallel()
			l := newLab(t, pvesim.Config{Version: 8}).confined()
			vm := l.build(l.spec("web1"))
			l.powerOn(vm)
			test(t, l, vm, how, func() {
				if how == machine.Paused {
					must(t, l.Pause(l.only("web1").ID))
				} else {
					must(t, l.Hibernate(l.only("web1").ID))
				}
			})
		})
	}
}

func (l *lab) power(vm machine.VM, action machine.PowerAction) error {
	var progress machine.PowerProgress
	return poll(func() error { return l.client.Power(l.t.Context(), vm, action, &progress) })
}

func (l *lab) wantExecuting(name string) {
	l.t.Helper()
	if truth := l.only(name); !truth.Running || truth.Paused || truth.Locked {
		l.t.Errorf("%s is not executing: %+v", name, truth)
	}
}

func TestSuspendedVMIsReportedAsSuch(t *testing.T) {
	whenSuspended(t, func(t *testing.T, l *lab, vm machine.VM, how machine.Suspension, suspend func()) {
		suspend()
		spec := l.spec("web1")
		read, err := l.client.Read(t.Context(), vm)
		must(t, err)
		found, err := l.client.Find(t.Context(), spec, owner)
		must(t, err)
		listed, err := l.client.List(t.Context(), spec)
		must(t, err)
		for _, got := range []machine.VM{read, found[0], listed[0]} {
			equal(t, "suspension", how, got.Suspended)
			equal(t, "running", false, got.Running)
		}
		_, err = l.client.Address(t.Context(), vm, spec)
		wantWait(t, err)
		equal(t, "agent calls", 0, l.AgentLoad("pve1").Calls)
	})
}

func TestBuildingResumesASuspendedVM(t *testing.T) {
	whenSuspended(t, func(t *testing.T, l *lab, vm machine.VM, _ machine.Suspension, suspend func()) {
		suspend()
		spec := l.spec("web1")
		spec.Proxmox.Settings = map[string]string{"onboot": "1", "scsi0": "local:40"}
		must(t, l.configure(vm, spec))
		l.powerOn(vm)
		l.wantExecuting("web1")
		suspend()
		l.powerOn(vm)
		l.wantExecuting("web1")
	})
}

func TestPowerActionsOnASuspendedVM(t *testing.T) {
	whenSuspended(t, func(t *testing.T, l *lab, vm machine.VM, how machine.Suspension, suspend func()) {
		suspend()
		must(t, l.power(vm, machine.PowerStart))
		l.wantExecuting("web1")

		suspend()
		err := l.power(vm, machine.PowerReboot)
		if how == machine.Hibernated {
			wantFailure(t, err, machine.HypervisorRefused, "hibernated")
		} else {
			must(t, err)
			l.wantExecuting("web1")
			equal(t, "reboots", 1, len(l.callsTo("/reboot")))
			suspend()
		}
		must(t, l.power(vm, machine.PowerStop))
		equal(t, "running", false, l.only("web1").Running)
	})
}

func TestDestroyASuspendedVM(t *testing.T) {
	whenSuspended(t, func(t *testing.T, l *lab, vm machine.VM, _ machine.Suspension, suspend func()) {
		suspend()
		must(t, poll(func() error { return l.client.Retire(t.Context(), vm, l.spec("web1")) }))
		must(t, l.destroy(vm, l.spec("web1")))
		equal(t, "VMs", 1, len(l.VMs()))
		equal(t, "starts and resumes", 1, len(l.callsTo("/start"))+len(l.callsTo("/resume")))
	})
}

func TestFinishedVMIsWokenOnlyToUnprotectIt(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	vm := l.build(l.spec("web1"))
	l.powerOn(vm)
	_, err := l.client.Mark(t.Context(), vm, func(m *machine.Marker) { m.Phase = machine.VerifyPing })
	must(t, err)
	id := l.only("web1").ID
	must(t, l.SetConfig(id, "protection", "1"))
	must(t, l.Hibernate(id))

	_, err = l.client.Mark(t.Context(), vm, func(m *machine.Marker) { m.Key = "k" })
	wantFailure(t, err, machine.VMLocked, "hibernated")
	equal(t, "lock", "suspended", l.only("web1").Lock)

	must(t, poll(func() error { return l.client.Unprotect(t.Context(), vm) }))
	must(t, l.destroy(vm, l.spec("web1")))
}

func TestHibernatedSourceIsRefused(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	l.add(pvesim.VM{ID: 300, Name: "plain", Running: true, Config: map[string]string{"agent": "1"}})
	must(t, l.Hibernate(300))
	spec := l.spec("web1")
	spec.Proxmox.TemplateID = 300
	_, err := l.client.Check(t.Context(), spec)
	wantFailure(t, err, machine.VMLocked, "hibernated")
	wantFailure(t, l.run(spec).step(), machine.VMLocked, "hibernated")
}
