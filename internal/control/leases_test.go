package control

import (
	"testing"
	"time"

	"example.com/muster/activities"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

func leaseOn(name string, ends time.Time) machine.Lease {
	return machine.Lease{Name: name, UUID: "vm-1", State: machine.LeaseRunning, Ends: ends.UTC().Truncate(time.Second)}
}

// openLease starts a lease's workflow.
func (f *fixture) openLease(lease machine.Lease) (e *execution) {
	f.do(func() {
		e = f.create(activities.LeaseID(lease.Name), activities.LeaseWorkflow, workflows.LeaseQueue, nil)
		e.setMemo(activities.LeaseKey, lease)
	})
	return e
}

func TestATerminatedLeaseHasEndedWithTheReason(t *testing.T) {
	f := newRemote(t)
	e := f.openLease(leaseOn("web", time.Now().Add(time.Hour)))
	f.do(func() { e.close(terminated("lifted by ann")) })
	lease, found, err := f.c.KnownLease(t.Context(), "web")
	must(t, err)
	if !found || lease.State != machine.LeaseEnded || lease.Outcome != "lifted by ann" {
		t.Errorf("got %+v", lease)
	}
}

func TestStatusPrefersTheMarkersLeaseAndFallsBackOnTemporals(t *testing.T) {
	f := newRemote(t)
	inTemporal := leaseOn("web", time.Now().Add(time.Hour))
	inMarker := leaseOn("web", time.Now().Add(5*time.Hour))
	f.finish(f.open(workflows.ProvisionName, requestFor("web")), machine.Ready)
	f.openLease(inTemporal)
	f.answer(workflows.ListName, completed(machine.Page[machine.Listed]{Rows: []machine.Listed{{Name: "web", Lease: &inMarker}}}))
	read := func() (*machine.Failure, *machine.Lease) {
		markers, err := f.c.ReadLeases(t.Context(), nil)
		must(t, err)
		statuses, err := f.c.Statuses(t.Context(), nil, markers)
		must(t, err)
		return markers.Unread, statuses[0].Lease
	}
	unread, lease := read()
	if unread == nil || unread.Code != machine.NoWorker {
		t.Errorf("with no worker, the markers are unread because of %v", unread)
	}
	equal(t, "the lease with no worker", lease, &inTemporal)

	f.do(func() { f.pollers[workflows.TaskQueue] = 1 })
	unread, lease = read()
	equal(t, "unread with a worker", unread, nil)
	equal(t, "the lease with a worker", lease, &inMarker)
}

func TestALeaseThatCannotBeLiftedNowIsLeftToItsWorkflow(t *testing.T) {
	for code, wantCancelled := range map[machine.Code]bool{machine.HypervisorUnreachable: true, machine.NoLease: false} {
		t.Run(string(code), func(t *testing.T) {
			f := newRemote(t)
			e := f.openLease(leaseOn("web", time.Now().Add(time.Hour)))
			f.answer(activities.EditLeaseWorkflow, completed(activities.EditedLease{Refusal: machine.Fail(code, "refused")}))
			_, err := f.c.LiftLease(t.Context(), "web", machine.Person{})
			equal(t, "code", machine.CodeOf(err), code)
			f.do(func() { equal(t, "its workflow is cancelled", e.cancelRequested, wantCancelled) })
		})
	}
}
