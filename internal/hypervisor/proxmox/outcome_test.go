package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

// collectWarnings returns a context, and the warnings given under it so far.
func collectWarnings(t *testing.T) (context.Context, *[]string) {
	var warnings []string
	return attempt.WithWarnings(t.Context(), func(text string) { warnings = append(warnings, text) }), &warnings
}

func wantWarning(t *testing.T, warnings []string, mention string) {
	t.Helper()
	if !strings.Contains(strings.Join(warnings, "\n"), mention) {
		t.Errorf("got the warnings %q, want one that mentions %q", warnings, mention)
	}
}

func TestStartIsJudgedByItsTask(t *testing.T) {
	t.Parallel()
	for kind, logged := range map[pvesim.FaultKind]string{pvesim.StartFails: "Cannot allocate memory", pvesim.StartLingers: "got timeout"} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			l := newLab(t, pvesim.Config{Version: 8}).confined()
			vm := l.build(l.spec("web1"))
			l.Inject(pvesim.Fault{Kind: kind, Task: "qmstart", Times: pvesim.Always})
			wantFailure(t, poll(func() error { return l.client.PowerOn(t.Context(), vm) }), machine.HypervisorRefused, "start failed", logged)
		})
	}
}

func TestAnotherProcessAwaitsAStartUnderWay(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	vm := l.build(l.spec("web1"))
	l.Inject(pvesim.Fault{Kind: pvesim.StartFails, Task: "qmstart", Times: pvesim.Always})
	wantWait(t, l.client.PowerOn(t.Context(), vm))
	for !l.only("web1").Running {
		time.Sleep(time.Millisecond)
	}
	other := l.connect()
	read, err := other.Read(t.Context(), vm)
	must(t, err)
	if read.Running && !read.Starting {
		t.Error("the VM is said to have started")
	}
	wantFailure(t, poll(func() error { return other.PowerOn(t.Context(), vm) }), machine.HypervisorRefused, "start failed")
}

func TestVMThatStopsAtOnceIsNotStartedForEver(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	vm := l.build(l.spec("web1"))
	id := l.only("web1").ID
	crash := func(*http.Request) { _ = l.PowerOff(id) }
	l.before.Store(&crash)
	wantFailure(t, poll(func() error { return l.client.PowerOn(t.Context(), vm) }), machine.HypervisorRefused, "did not start")
}

func TestHalfCloneIsReplaced(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		must(t, l.SetConfig(templateID, "protection", "1"))
		l.Inject(pvesim.Fault{Kind: pvesim.TaskKilled, Stage: pvesim.Named})
		spec := l.spec("web1")
		spec.Policy.StaleLock = 20 * time.Millisecond
		wantFailure(t, poll(l.run(spec).step), machine.VMLocked)
		half := l.only("web1")
		must(t, l.SetConfig(half.ID, "lock", ""))

		next := l.run(spec)
		ctx, warnings := collectWarnings(t)
		must(t, poll(func() error {
			_, err := next.client.Clone(ctx, spec, machine.Marker{Owner: owner, Name: "web1"}, &next.progress)
			return err
		}))
		equal(t, "has its disk", true, l.only("web1").Config["scsi0"] != "")
		wantWarning(t, *warnings, "scsi0")
	})
}

func TestDestroyNamesTheVolumeThatStays(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		for _, forgetful := range []bool{false, true} {
			l.FreeLeftovers()
			l.Inject(pvesim.Fault{Kind: pvesim.DiskStays, Task: "qmdestroy"})
			spec := l.spec(fmt.Sprint("web-", forgetful))
			vm := l.build(spec)
			ctx, warnings := collectWarnings(t)
			must(t, poll(func() error {
				if forgetful {
					return l.connect().Destroy(ctx, vm, spec)
				}
				return l.client.Destroy(ctx, vm, spec)
			}))
			wantWarning(t, *warnings, "pvesm free "+l.Leftovers()[0])

			// By now nothing but the failing clone tells of the volume.
			l.ForgetTasks()
			equal(t, "id", strconv.Itoa(l.ids(spec)[1]), l.build(spec).ID)
		}
	})
}

func TestLeftoverOnAFixedIDFailsAtOnce(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	spec := l.spec("web1")
	spec.Proxmox.VMID = 500
	spec.Policy.BootSettle = 0
	l.Inject(pvesim.Fault{Kind: pvesim.DiskStays, Task: "qmdestroy"})
	must(t, l.destroy(l.build(spec), spec))

	next := l.run(spec)
	wantFailure(t, poll(next.step), machine.CloneFailed, "vm-500-cloudinit", "pvesm free")
	equal(t, "clones", 2, len(l.callsTo("/clone")))
	l.FreeLeftovers()
	equal(t, "id", "500", next.finish().ID)
}

func TestKilledDeletionFails(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		vm := l.build(l.spec("web1"))
		l.Inject(pvesim.Fault{Kind: pvesim.DestroyKilled, Task: "qmdestroy"})
		wantFailure(t, l.destroy(vm, l.spec("web1")), machine.VMLocked, "unexpected status", "qm destroy "+vm.ID)
	})
}

func TestLostQuorumIsAnOutage(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		loseQuorumAt := func(method, suffix string) {
			l.Inject(pvesim.Fault{Kind: pvesim.NoQuorum, Lasts: 250 * time.Millisecond, Method: method, PathSuffix: suffix})
		}
		spec := l.spec("web1")
		loseQuorumAt(http.MethodPost, "/clone")
		vm := l.build(spec)

		spec.Proxmox.Settings = map[string]string{"cores": "2", "scsi0": "local:40"}
		loseQuorumAt(http.MethodPut, "/config")
		err := l.client.Configure(t.Context(), vm, spec)
		if outage, ok := errors.AsType[*machine.Outage](err); !ok || !strings.Contains(outage.Expiry.Message, "quorum") {
			t.Fatalf("got %v, want an outage that names the quorum", err)
		}
		loseQuorumAt(http.MethodPut, "/resize")
		must(t, l.configure(vm, spec))
		loseQuorumAt(http.MethodPost, "/start")
		l.powerOn(vm)
		loseQuorumAt(http.MethodDelete, "")
		must(t, l.destroy(vm, spec))
	})
}

func TestResizeThatChangesNothingEnds(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		// The configuration says 32G, whatever the volume has.
		for i, volume := range []int64{40 << 30, 50 << 30} {
			must(t, l.SetVolumeSize(templateID, "scsi0", volume))
			spec := l.spec(fmt.Sprint("web", i))
			spec.Proxmox.Settings = map[string]string{"scsi0": "local:40"}
			must(t, l.configure(l.build(spec), spec))
			equal(t, "resizes", i+1, len(l.callsTo("/resize")))
		}
	})
}

func TestRefusedResizeIsNotRepeated(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	spec := l.spec("web1")
	spec.Proxmox.Settings = map[string]string{"scsi0": "local:40"}
	l.Inject(pvesim.Fault{Kind: pvesim.TaskFails, Task: "resize", Times: pvesim.Always})
	wantFailure(t, l.configure(l.build(spec), spec), machine.HypervisorRefused, "No space left")
	equal(t, "resizes", 1, len(l.callsTo("/resize")))
}
