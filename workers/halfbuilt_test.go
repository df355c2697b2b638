package workers

import (
	"slices"
	"strings"
	"testing"

	"example.com/muster/activities"
	"example.com/muster/internal/lab"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// halfBuild leaves the VM on a desk whose customization fails.
func (d *desk) halfBuild(ttl string) machine.Status {
	d.t.Helper()
	return d.run(workflows.Provision, machine.Request{Profile: "vcenter-windows", TTL: ttl}, "customization-failed", 1)
}

func (d *desk) plan(request machine.Request) machine.Planned {
	d.t.Helper()
	defer d.renew()
	request.Name = "web"
	d.env.ExecuteWorkflow(workflows.Plan, activities.PlanInput{Requests: []machine.Request{request}})
	var plan []machine.Planned
	if err := d.env.GetWorkflowResult(&plan); err != nil {
		d.t.Fatal(err)
	}
	return plan[0]
}

func (d *desk) finds(text string, lines ...string) {
	d.t.Helper()
	if !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, text) }) {
		d.t.Errorf("want %q in %q", text, lines)
	}
}

func TestWhoeverGoesOnWithALeasedVMIsToldOfItsEnd(t *testing.T) {
	d := newDesk(t, lab.Options{Faults: []lab.Fault{lab.CustomizationFails}})
	d.write("guarded: {extends: vcenter-windows, require_approval: True}")
	d.halfBuild("8h")
	end := "destroyed at " + machine.FormatTime(d.leases[0].Lease.Ends)
	d.finds(end, d.halfBuild("").Warnings...)

	request := machine.Request{Profile: "guarded", TTL: "1h"}
	d.finds(end, d.plan(request).Reason)
	d.after(10, func() {
		d.lift("vcenter-windows")
		d.update("approve", "")
	})
	d.finds(end, d.run(workflows.Provision, request, "plan-changed", 1).Approval.Plan...)
	if warnings := d.halfBuild("").Warnings; len(d.leases) != 1 || strings.Contains(strings.Join(warnings, "\n"), "lease") {
		t.Errorf("got %q, and the leases %+v", warnings, d.leases)
	}
}

func TestATTLLeasesAHalfBuiltVMThatHasNoLease(t *testing.T) {
	d := newDesk(t, lab.Options{Faults: []lab.Fault{lab.CustomizationFails}})
	d.write("guarded: {extends: vcenter-windows, require_approval: True}")
	d.halfBuild("")
	d.after(10, func() { d.update("deny", "") })
	d.finds("8h after the build", d.run(workflows.Provision, machine.Request{Profile: "guarded", TTL: "8h"}, "approval-denied", 1).Approval.Plan...)
	if len(d.leases) != 0 {
		t.Fatalf("a request that was denied began the leases %+v", d.leases)
	}
	d.halfBuild("8h")
	d.halfBuild("1h")
	if len(d.leases) != 1 {
		t.Fatalf("got the leases %+v", d.leases)
	}
	d.lift("vcenter-windows")
	d.halfBuild("1h")
	if len(d.leases) != 2 {
		t.Fatalf("got the leases %+v", d.leases)
	}
	d.editMarker("vcenter-windows", runOut)
	d.run(workflows.Destroy, d.leaseEnd(1), "destroyed", 0)
}

func TestATTLSparesAVMThatWasHandedOver(t *testing.T) {
	d := newDesk(t, lab.Options{})
	d.run(workflows.Provision, machine.Request{Profile: "proxmox-windows", NoDeploy: true}, "created", 1)
	d.finds("already there", d.run(workflows.Provision, machine.Request{Profile: "proxmox-windows", TTL: "8h"}, "ready", 1).Warnings...)
	if len(d.leases) != 0 {
		t.Errorf("got the leases %+v", d.leases)
	}
}

func TestOwedJobsNeedApproval(t *testing.T) {
	d := newDesk(t, lab.Options{})
	d.guard("start_action: state.highstate")
	guarded := machine.Request{Profile: "guarded"}
	open := machine.Request{Profile: "proxmox-windows"}
	d.Master.FailStates("web", true)
	d.after(10, func() { d.update("approve", "") })
	d.run(workflows.Provision, guarded, "start-action-failed", 1)
	d.Master.FailStates("web", false)

	if planned := d.plan(guarded); !planned.NeedsApproval {
		t.Errorf("got %+v", planned)
	}
	d.run(workflows.Provision, open, "bad-input", 1)
	d.after(10, func() { d.update("deny", "") })
	d.finds("action: run the start jobs", d.run(workflows.Provision, guarded, "approval-denied", 1).Approval.Plan...)
	if jobs := d.Master.Jobs(); len(jobs) != 1 {
		t.Errorf("got the jobs %+v", jobs)
	}
	d.after(10, func() { d.update("approve", "") })
	d.run(workflows.Provision, guarded, "ready", 1)
	d.run(workflows.Provision, open, "unchanged", 1)
}

func TestNoOtherProfileFinishesAGuardedVM(t *testing.T) {
	d := newDesk(t, lab.Options{})
	d.after(10, func() { d.update("approve", "") })
	d.run(workflows.Provision, machine.Request{Profile: "guarded", NoDeploy: true}, "created", 1)
	open := machine.Request{Profile: "proxmox-windows"}
	changes := d.Changes()
	d.finds("which needs approval", d.plan(open).Reason)
	d.finds("which needs approval", d.run(workflows.Provision, open, "bad-input", 1).Result.Failure.Message)
	if d.Changes() != changes {
		t.Errorf("there were %d changing calls", d.Changes()-changes)
	}
}
