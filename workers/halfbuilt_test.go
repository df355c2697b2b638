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

// halfBuild leaves the VM on a fixture whose customization fails.
func (f *fixture) halfBuild(ttl string) machine.Status {
	f.t.Helper()
	return f.run(workflows.Provision, machine.Request{Profile: "vcenter-windows", TTL: ttl}, "customization-failed", 1)
}

func (f *fixture) plan(request machine.Request) machine.Planned {
	f.t.Helper()
	defer f.resetEnv()
	request.Name = "web"
	f.env.ExecuteWorkflow(workflows.Plan, activities.PlanInput{Requests: []machine.Request{request}})
	var plan []machine.Planned
	if err := f.env.GetWorkflowResult(&plan); err != nil {
		f.t.Fatal(err)
	}
	return plan[0]
}

func (f *fixture) wantText(text string, lines ...string) {
	f.t.Helper()
	if !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, text) }) {
		f.t.Errorf("want %q in %q", text, lines)
	}
}

func TestWhoeverGoesOnWithALeasedVMIsToldOfItsEnd(t *testing.T) {
	f := newFixture(t, lab.Options{Faults: []lab.Fault{lab.CustomizationFails}})
	f.write("guarded: {extends: vcenter-windows, require_approval: True}")
	f.halfBuild("8h")
	end := "destroyed at " + machine.FormatTime(f.leases[0].Lease.Ends)
	f.wantText(end, f.halfBuild("").Warnings...)

	request := machine.Request{Profile: "guarded", TTL: "1h"}
	f.wantText(end, f.plan(request).Reason)
	f.after(10, func() {
		f.lift("vcenter-windows")
		f.update("approve", "")
	})
	f.wantText(end, f.run(workflows.Provision, request, "plan-changed", 1).Approval.Plan...)
	if warnings := f.halfBuild("").Warnings; len(f.leases) != 1 || strings.Contains(strings.Join(warnings, "\n"), "lease") {
		t.Errorf("got %q, and the leases %+v", warnings, f.leases)
	}
}

func TestATTLLeasesAHalfBuiltVMThatHasNoLease(t *testing.T) {
	f := newFixture(t, lab.Options{Faults: []lab.Fault{lab.CustomizationFails}})
	f.write("guarded: {extends: vcenter-windows, require_approval: True}")
	f.halfBuild("")
	f.after(10, func() { f.update("deny", "") })
	f.wantText("8h after the build", f.run(workflows.Provision, machine.Request{Profile: "guarded", TTL: "8h"}, "approval-denied", 1).Approval.Plan...)
	if len(f.leases) != 0 {
		t.Fatalf("a request that was denied began the leases %+v", f.leases)
	}
	f.halfBuild("8h")
	f.halfBuild("1h")
	if len(f.leases) != 1 {
		t.Fatalf("got the leases %+v", f.leases)
	}
	f.lift("vcenter-windows")
	f.halfBuild("1h")
	if len(f.leases) != 2 {
		t.Fatalf("got the leases %+v", f.leases)
	}
	f.editMarker("vcenter-windows", runOut)
	f.run(workflows.Destroy, f.leaseEnd(1), "destroyed", 0)
}

func TestATTLSparesAVMThatWasHandedOver(t *testing.T) {
	f := newFixture(t, lab.Options{})
	f.run(workflows.Provision, machine.Request{Profile: "proxmox-windows", NoDeploy: true}, "created", 1)
	f.wantText("already there", f.run(workflows.Provision, machine.Request{Profile: "proxmox-windows", TTL: "8h"}, "ready", 1).Warnings...)
	if len(f.leases) != 0 {
		t.Errorf("got the leases %+v", f.leases)
	}
}

func TestOwedJobsNeedApproval(t *testing.T) {
	f := newFixture(t, lab.Options{})
	f.guard("start_action: state.highstate")
	guarded := machine.Request{Profile: "guarded"}
	open := machine.Request{Profile: "proxmox-windows"}
	f.Master.FailStates("web", true)
	f.after(10, func() { f.update("approve", "") })
	f.run(workflows.Provision, guarded, "start-action-failed", 1)
	f.Master.FailStates("web", false)

	if planned := f.plan(guarded); !planned.NeedsApproval {
		t.Errorf("got %+v", planned)
	}
	f.run(workflows.Provision, open, "bad-input", 1)
	f.after(10, func() { f.update("deny", "") })
	f.wantText("action: run the start jobs", f.run(workflows.Provision, guarded, "approval-denied", 1).Approval.Plan...)
	if jobs := f.Master.Jobs(); len(jobs) != 1 {
		t.Errorf("got the jobs %+v", jobs)
	}
	f.after(10, func() { f.update("approve", "") })
	f.run(workflows.Provision, guarded, "ready", 1)
	f.run(workflows.Provision, open, "unchanged", 1)
}

func TestNoOtherProfileFinishesAGuardedVM(t *testing.T) {
	f := newFixture(t, lab.Options{})
	f.after(10, func() { f.update("approve", "") })
	f.run(workflows.Provision, machine.Request{Profile: "guarded", NoDeploy: true}, "created", 1)
	open := machine.Request{Profile: "proxmox-windows"}
	changes := f.Changes()
	f.wantText("which needs approval", f.plan(open).Reason)
	f.wantText("which needs approval", f.run(workflows.Provision, open, "bad-input", 1).Result.Failure.Message)
	if f.Changes() != changes {
		t.Errorf("there were %d changing calls", f.Changes()-changes)
	}
}
