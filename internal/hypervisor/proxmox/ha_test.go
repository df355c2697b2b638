package proxmox

import (
	"net/http"
	"testing"
	"time"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

// runningUnderHA builds and starts web1, and hands it to the HA manager.
func (l *lab) runningUnderHA() (machine.VM, machine.Spec) {
	spec := l.spec("web1")
	vm := l.build(spec)
	l.powerOn(vm)
	must(l.t, l.ManageWithHA(l.only("web1").ID))
	return vm, spec
}

// awaitHARequest repeats step, which must keep waiting, until the client has seen its
// stop task succeed, and for some more polls.
func (l *lab) awaitHARequest(vm machine.VM, step func() error) {
	l.t.Helper()
	deadline := time.Now().Add(testTimeout)
	for pollsAfter := 0; pollsAfter < 10 && time.Now().Before(deadline); time.Sleep(3 * time.Millisecond) {
		wantWait(l.t, step())
		if tracked, _ := l.client.tasks.Get(keyOf(vm, goalStop)); tracked.ended {
			pollsAfter++
		}
	}
}

func TestStopUnderHAWaitsForTheManager(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		vm, spec := l.runningUnderHA()
		stop := func() error { return l.client.Retire(t.Context(), vm, spec) }
		l.awaitHARequest(vm, stop)
		equal(t, "requests", 1, len(l.callsTo("/status/stop")))
		equal(t, "running", true, l.only("web1").Running)

		l.RunHAManager()
		must(t, poll(stop))
		equal(t, "running", false, l.only("web1").Running)
	})
}

func TestDestroyUnderHAWaitsForTheStopAndPurges(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		vm, spec := l.runningUnderHA()
		l.awaitHARequest(vm, func() error { return l.client.Destroy(t.Context(), vm, spec) })
		for _, call := range l.Calls() {
			if call.Method == http.MethodDelete {
				t.Errorf("%s was deleted before it had stopped", call.Path)
			}
		}

		l.RunHAManager()
		must(t, l.destroy(vm, spec))
		equal(t, "VMs left", 0, len(l.named("web1")))
		equal(t, "requests", 1, len(l.callsTo("/status/stop")))
	})
}

func TestStopFailsIfTheHAManagerNeverActs(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	vm, spec := l.runningUnderHA()
	err := poll(func() error {
		// Skip the minute that each request is given.
		key := keyOf(vm, goalStop)
		tracked, _ := l.client.tasks.Get(key)
		tracked.repeatAt = time.Time{}
		l.client.tasks.Set(key, tracked)
		return l.client.Destroy(t.Context(), vm, spec)
	})
	wantFailure(t, err, machine.HypervisorRefused, "did not stop", "hastop")
	equal(t, "requests", maxFailedTasks, len(l.callsTo("/status/stop")))
	equal(t, "running", true, l.only("web1").Running)
}
