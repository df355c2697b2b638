package workers

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"

	"example.com/muster/activities"
	"example.com/muster/internal/lab"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// editMarker changes the marker of the desk's one VM, as another state folder might, and
// returns it.
func (d *desk) editMarker(profile string, change func(*machine.Marker)) machine.Marker {
	d.t.Helper()
	factory := NewFactory(nil, Options{ConfigDir: d.ConfigDir()})
	defer factory.Close()
	specs, _, err := factory.files.ResolveSpecs([]machine.Request{{Profile: profile, Name: "web"}}, machine.ToFind)
	if err != nil {
		d.t.Fatal(err)
	}
	hypervisor, err := factory.adapters.Hypervisor(specs[0])
	if err != nil {
		d.t.Fatal(err)
	}
	vms, err := hypervisor.List(d.t.Context(), specs[0])
	if err != nil || len(vms) != 1 {
		d.t.Fatalf("got %+v, %v", vms, err)
	}
	vm, err := hypervisor.Mark(d.t.Context(), vms[0], change)
	if err != nil {
		d.t.Fatal(err)
	}
	return *vm.Marker
}

func (d *desk) lift(profile string) {
	d.editMarker(profile, func(m *machine.Marker) { m.Lease = nil })
	d.lifted = true
}

func runOut(m *machine.Marker) { m.Lease = &machine.LeaseTerm{Ends: time.Now().Add(-time.Second)} }

// leaseEnd is what the nth lease asks for at its end.
func (d *desk) leaseEnd(n int) machine.Request {
	lease := d.leases[n].Lease
	return machine.Request{Provider: lease.Provider, OnlyVM: lease.VM(), Requester: machine.Person{Origin: machine.LeaseOrigin}}
}

// proxmoxLease is the lease in the marker of the desk's VM on Proxmox.
func (d *desk) proxmoxLease() *machine.LeaseTerm {
	return d.editMarker("proxmox-windows", func(*machine.Marker) {}).Lease
}

// toFormatOne gives the VM on Proxmox a marker of format 1, which has no lease.
func (d *desk) toFormatOne() {
	d.t.Helper()
	d.editMarker("proxmox-windows", func(m *machine.Marker) {
		m.Lease = nil
		m.Built = machine.Built{}
	})
	vm, _ := d.VM("web")
	description := regexp.MustCompile(`"v":\d+`).ReplaceAllString(vm.Config["description"], `"v":1`)
	if err := d.Cluster.SetConfig(vm.ID, "description", description); err != nil {
		d.t.Fatal(err)
	}
}

func TestACarriedLeaseGoesOnlyIntoItsOwnFormatOneMarker(t *testing.T) {
	d := newDesk(t, lab.Options{})
	request := machine.Request{Profile: "proxmox-windows", NoDeploy: true, TTL: "8h"}
	lease := *d.run(workflows.Provision, request, "created", 1).Result.Lease
	request.TTL = ""
	d.toFormatOne()

	another := lease
	another.Token = "an earlier clone"
	d.leases = []activities.LeaseInput{{Lease: another, Reread: true}}
	if got := d.run(workflows.Provision, request, "unchanged", 1).Result.Lease; got != nil {
		t.Errorf("another VM's lease was written: %+v", got)
	}

	// The map's claim rewrites the marker as format 2, which must not come first.
	d.leases = []activities.LeaseInput{{Lease: lease, Reread: true}}
	request.Map = "web.map"
	request.MapPath = "/etc/salt/web.map"
	d.run(workflows.Provision, request, "unchanged", 1)
	if got := d.proxmoxLease(); got == nil || !got.Ends.Equal(lease.Ends) {
		t.Fatalf("the marker has %+v, want the end %s", got, lease.Ends)
	}

	// The old state comes back after the lease has been lifted.
	d.editMarker("proxmox-windows", func(m *machine.Marker) { m.Lease = nil })
	d.run(workflows.Provision, request, "unchanged", 1)
	if got := d.proxmoxLease(); got != nil {
		t.Errorf("a lease that was lifted is back: %+v", got)
	}
}

func TestARestartedRunLeasesItsFormatOneCloneButNotOneThatWasKept(t *testing.T) {
	d := newDesk(t, lab.Options{})
	d.runID = "the run that cloned"
	request := machine.Request{Profile: "proxmox-windows", NoDeploy: true, TTL: "8h"}
	d.run(workflows.Provision, request, "created", 1)
	d.toFormatOne()
	d.run(workflows.Provision, request, "unchanged", 1)
	if got := d.proxmoxLease(); got == nil || got.AfterBuild != 0 || time.Until(got.Ends) < 7*time.Hour {
		t.Fatalf("the marker has %+v", got)
	}

	d.lift("proxmox-windows")
	d.run(workflows.Provision, request, "unchanged", 1)
	if got := d.proxmoxLease(); got != nil {
		t.Errorf("a lease that was lifted is back: %+v", got)
	}
}

func TestABuildKeepsItsLeaseFromEndingUnderIt(t *testing.T) {
	d := newDesk(t, lab.Options{})
	renewed := false
	d.env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, _ converter.EncodedValues) {
		switch info.ActivityType.Name {
		case "ApplyHardware":
			d.editMarker("proxmox-windows", func(m *machine.Marker) { m.Lease = &machine.LeaseTerm{Ends: time.Now(), AfterBuild: time.Second} })
		case "HandOver":
			renewed = time.Until(d.proxmoxLease().Ends) > 10*time.Second
		}
	})
	d.run(workflows.Provision, machine.Request{Profile: "proxmox-windows", NoDeploy: true, TTL: "1s"}, "created", 1)
	if !renewed {
		t.Error("the build did not put the end off")
	}
	if left := time.Until(d.proxmoxLease().Ends); left > time.Second {
		t.Errorf("after the build the lease has %s left", left)
	}
}

func TestOnlyItsBuilderLeasesAHalfBuiltVMFromChat(t *testing.T) {
	d := newDesk(t, lab.Options{Faults: []lab.Fault{lab.CustomizationFails}})
	request := machine.Request{Profile: "vcenter-windows", Requester: fromSlack("builder")}
	d.run(workflows.Provision, request, "customization-failed", 1)

	changes := d.Changes()
	request.TTL = "1s"
	request.Requester = fromSlack("other")
	d.finds("somebody else began", d.plan(request).Reason)
	d.finds("somebody else began", d.run(workflows.Provision, request, "bad-input", 1).Result.Failure.Message)
	request.Requester = machine.Person{ID: "builder", Origin: machine.LeaseOrigin}
	d.finds("somebody else began", d.plan(request).Reason)
	d.finds("somebody else began", d.run(workflows.Provision, request, "bad-input", 1).Result.Failure.Message)
	request.Requester = machine.Person{ID: "builder", Origin: "carrier-pigeon"}
	named := request
	named.Name = "web"
	d.env.ExecuteWorkflow(workflows.Plan, activities.PlanInput{Requests: []machine.Request{named}})
	d.finds(`the origin "carrier-pigeon" is unknown`, fmt.Sprint(d.env.GetWorkflowError()))
	d.renew()
	d.finds(`the origin "carrier-pigeon" is unknown`, d.run(workflows.Provision, request, "bad-input", 1).Result.Failure.Message)
	if d.Changes() != changes {
		t.Errorf("there were %d changing calls", d.Changes()-changes)
	}
	request.Requester = fromSlack("builder")
	if result := d.run(workflows.Provision, request, "customization-failed", 1).Result; result.Lease == nil || strings.Contains(strings.Join(result.Warnings, "\n"), "lease") {
		t.Errorf("got %+v", result)
	}
}

func TestAProtectedHalfBuiltVMTakesNoLease(t *testing.T) {
	d := newDesk(t, lab.Options{Faults: []lab.Fault{lab.CustomizationFails}})
	d.halfBuild("")
	d.editMarker("vcenter-windows", func(m *machine.Marker) { m.PreventDestroy = true })
	d.finds("is protected", d.run(workflows.Provision, machine.Request{Profile: "vcenter-windows", TTL: "8h"}, "bad-input", 1).Result.Failure.Message)
}
