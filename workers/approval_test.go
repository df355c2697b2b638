package workers

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/types/known/timestamppb"

	"example.com/muster/activities"
	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// leaseBook is a liveServer that notes the leases that are begun.
type leaseBook struct {
	liveServer
	begun *[]activities.LeaseInput
	// closed is set once the latest has been terminated.
	closed *bool
}

func (b leaseBook) DescribeWorkflowExecution(_ context.Context, id, _ string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	if id != activities.LeaseID("web") || len(*b.begun) == 0 {
		return nil, serviceerror.NewNotFound("no such workflow")
	}
	latest := (*b.begun)[len(*b.begun)-1]
	memo, err := converter.GetDefaultDataConverter().ToPayload(latest.Lease)
	info := &workflowpb.WorkflowExecutionInfo{Memo: &commonpb.Memo{Fields: map[string]*commonpb.Payload{activities.LeaseKey: memo}}}
	// Only an alarm that an upgrade has carried over begins by reading the marker.
	if latest.Reread {
		info.Memo.Fields["carried"] = memo
	}
	if *b.closed {
		info.CloseTime = timestamppb.Now()
	}
	return &workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: info}, err
}

func (leaseBook) SignalWorkflow(context.Context, string, string, string, any) error { return nil }

func (b leaseBook) TerminateWorkflow(context.Context, string, string, string, ...any) error {
	*b.closed = true
	return nil
}

func (b leaseBook) ExecuteWorkflow(_ context.Context, _ client.StartWorkflowOptions, _ any, args ...any) (client.WorkflowRun, error) {
	*b.begun = append(*b.begun, args[0].(activities.LeaseInput))
	*b.closed = false
	return nil, nil
}

// desk runs workflows for the machine "web" in skipped time, through the real
// adapters, on a lab whose profile "guarded" waits an hour for approval.
type desk struct {
	*lab.Lab
	t      *testing.T
	env    *testsuite.TestWorkflowEnvironment
	leases []activities.LeaseInput
	lifted bool
	// runID, if set, is that of every run.
	runID string
}

func newDesk(t *testing.T, options lab.Options) *desk {
	t.Helper()
	t.Parallel()
	options.Dir = t.TempDir()
	l, err := lab.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	d := &desk{Lab: l, t: t}
	d.guard("memory: 4096")
	d.renew()
	return d
}

func (d *desk) guard(setting string) {
	d.write("guarded: {extends: proxmox-windows, require_approval: True, approval_timeout: 1h, chat_overrides: [cores, deploy], " + setting + "}")
}

// write replaces the desk's own profiles.
func (d *desk) write(text string) {
	path := filepath.Join(d.ConfigDir(), "cloud.profiles.d", "desk.conf")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		d.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		d.t.Fatal(err)
	}
}

// renew makes way for another workflow.
func (d *desk) renew() {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	d.env = suite.NewTestWorkflowEnvironment()
	factory := NewFactory(leaseBook{liveServer{env: d.env}, &d.leases, &d.lifted}, Options{ConfigDir: d.ConfigDir()})
	d.t.Cleanup(factory.Close)
	d.env.SetTestTimeout(5 * time.Minute)
	d.env.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Minute, Interceptors: []interceptor.WorkerInterceptor{&unlimitedAttempts{}, &unpacedLooks{}}})
	d.env.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: workflows.ID("web")})
	d.env.RegisterActivity(factory.activities)
}

func (d *desk) status() (status machine.Status) {
	answer, err := d.env.QueryWorkflow(workflows.StatusKey)
	if err == nil {
		err = answer.Get(&status)
	}
	if err != nil {
		d.t.Error(err)
	}
	return status
}

// update requires the answer want, which is empty for an update that is taken.
func (d *desk) update(name string, want machine.Code, args ...any) {
	answered := false
	answer := func(err error) {
		var got machine.Code
		answered = true
		if err != nil {
			got = activities.FailureOf(err).Code
		}
		if got != want {
			d.t.Errorf("%s %+v: got %v, want %q", name, args, err, want)
		}
	}
	d.env.UpdateWorkflow(name, "", &testsuite.TestUpdateCallback{OnAccept: func() {}, OnReject: answer, OnComplete: func(_ any, err error) { answer(err) }}, args...)
	d.t.Cleanup(func() {
		if !answered {
			d.t.Errorf("%s %+v was not answered", name, args)
		}
	})
}

func (d *desk) after(minutes time.Duration, act func()) {
	d.env.RegisterDelayedCallback(act, minutes*time.Minute)
}

// run requires the outcome, or failure code, want, and that many VMs.
func (d *desk) run(writer func(workflow.Context, machine.Request) (machine.Result, error), request machine.Request, want string, vms int) machine.Status {
	d.t.Helper()
	defer d.renew()
	request.Name = "web"
	id := cmp.Or(d.runID, uuid.NewString())
	d.env.ExecuteWorkflow(func(ctx workflow.Context) (machine.Result, error) {
		workflow.GetInfo(ctx).OriginalRunID = id // which the test environment leaves empty
		return writer(ctx, request)
	})
	status := d.status()
	if status.Result == nil {
		d.t.Fatal(d.env.GetWorkflowError())
	}
	got := string(status.Result.Status)
	if status.Result.Failure != nil {
		got = string(status.Result.Failure.Code)
	}
	if state := d.State(); got != want || len(state.VMs) != vms || len(state.Violations) > 0 {
		d.t.Fatalf("got %+v (%v) and %+v, want %s and %d VMs", status.Result, status.Result.Failure, state, want, vms)
	}
	return status
}

func fromSlack(id string) machine.Person { return machine.Person{ID: id, Origin: machine.SlackOrigin} }

func TestOnlyAnotherPersonApprovesAndOnlyThatPlan(t *testing.T) {
	d := newDesk(t, lab.Options{})
	changes := d.Changes()
	d.after(10, func() {
		status := d.status()
		plan := strings.Join(status.Approval.Plan, "\n")
		for _, fact := range []string{"create web", "requester (slack)", "memory (MiB) 4096", "override cores: 3", "8h after the build", "on failure: keep"} {
			if !strings.Contains(plan, fact) || strings.Contains(plan, "lab-secret") {
				t.Errorf("want %q and no secret in:\n%s", fact, plan)
			}
		}
		digest := status.Approval.Digest
		d.update("approve", machine.SelfApproval, machine.Decision{By: fromSlack("requester"), Digest: digest})
		d.update("approve", machine.SelfApproval, machine.Decision{By: machine.Person{ID: "requester", Origin: machine.APIOrigin}, Digest: digest})
		d.update("approve", machine.BadInput, machine.Decision{By: fromSlack(""), Digest: digest})
		d.update("approve", machine.PlanChanged, machine.Decision{By: fromSlack("approver"), Digest: "stale"})
		d.update("approve", machine.BadInput, machine.Decision{By: fromSlack("approver")})
		d.update("deny", machine.PlanChanged, machine.Decision{By: fromSlack("approver"), Digest: "stale"})
		d.env.SignalWorkflow("approve", machine.Decision{By: fromSlack("requester"), Digest: digest})
		d.env.SignalWorkflow("approve", "no")
	})
	d.after(59, func() {
		status := d.status()
		if status.Phase() != machine.AwaitApproval || d.Changes() != changes {
			t.Errorf("before its approval the run has reached %s, with %d changing calls", status.Phase(), d.Changes()-changes)
		}
		d.guard("memory: 65536")
		d.update("approve", "", machine.Decision{By: fromSlack("approver"), Digest: status.Approval.Digest})
		d.update("approve", "", machine.Decision{By: fromSlack("late"), Digest: status.Approval.Digest})
		d.update("deny", machine.NotWaiting, machine.Decision{By: fromSlack("late")})
	})
	request := machine.Request{Profile: "guarded", Requester: fromSlack("requester"), Overrides: []byte(`{"cores": 3}`), TTL: "8h"}
	status := d.run(workflows.Provision, request, "ready", 1)
	if a := status.Approval; a.State != machine.ApprovalGranted || a.By != fromSlack("approver") || !a.Verified {
		t.Errorf("got %+v", a)
	}
	if vm, _ := d.VM("web"); vm.Config["memory"] != "4096" {
		t.Errorf("the VM has %v, which is not the plan that was approved", vm.Config)
	}

	// A finished machine needs no approval, and gets no second lease.
	status = d.run(workflows.Provision, request, "unchanged", 1)
	if status.Approval != nil || len(d.leases) != 1 || !strings.Contains(strings.Join(status.Warnings, "\n"), "already there") {
		t.Errorf("got %+v, and the leases %+v", status, d.leases)
	}
}

func TestAnEmptyInputDecides(t *testing.T) {
	d := newDesk(t, lab.Options{})
	request := machine.Request{Profile: "guarded", NoDeploy: true}
	d.after(10, func() { d.update("deny", "") })
	d.run(workflows.Provision, request, "approval-denied", 0)

	d.after(10, func() {
		blank := &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON)}}
		d.env.SignalWorkflow("deny", converter.NewRawValue(blank))
	})
	d.run(workflows.Provision, request, "approval-denied", 0)

	d.after(10, func() { d.env.SignalWorkflow("approve", nil) })
	if a := d.run(workflows.Provision, request, "created", 1).Approval; a.Verified || a.By.Origin != machine.TemporalOrigin {
		t.Errorf("got %+v", a)
	}
}

func TestARunThatIsNotApprovedChangesNothing(t *testing.T) {
	d := newDesk(t, lab.Options{})
	request := machine.Request{Profile: "guarded", TTL: "8h"}
	changes := d.Changes()

	// This one comes before there is a plan to approve.
	d.after(0, func() { d.env.SignalWorkflow("approve", nil) })
	began := d.env.Now()
	if a := d.run(workflows.Provision, request, "approval-expired", 0).Approval; a.State != machine.ApprovalExpired || a.Expires.Sub(began) < time.Hour {
		t.Errorf("got %+v", a)
	}

	d.after(10, func() { d.env.SignalWorkflow("deny", machine.Decision{By: fromSlack("approver"), Reason: "too\nbig"}) })
	if failure := d.run(workflows.Provision, request, "approval-denied", 0).Result.Failure; !strings.HasSuffix(failure.Message, `approver (slack): too\nbig`) {
		t.Errorf("got %v", failure)
	}

	d.after(10, d.env.CancelWorkflow)
	if a := d.run(workflows.Provision, request, "cancelled", 0).Approval; a.State != machine.ApprovalWithdrawn {
		t.Errorf("got %+v", a)
	}
	if d.Changes() != changes || len(d.leases) > 0 {
		t.Errorf("there were %d changing calls, and the leases %+v", d.Changes()-changes, d.leases)
	}
}

func TestPreflightIsRepeatedAfterTheWait(t *testing.T) {
	d := newDesk(t, lab.Options{})
	d.after(10, func() {
		if err := d.Cluster.AddVM(pvesim.VM{ID: 4711, Node: "proxmox", Name: "web"}); err != nil {
			t.Error(err)
		}
		d.Cluster.RefreshStats()
		d.update("approve", "")
	})
	d.run(workflows.Provision, machine.Request{Profile: "guarded"}, "name-taken", 1)
}

func (d *desk) deleteVM() {
	vm, _ := d.VM("web")
	if err := d.Cluster.PowerOff(vm.ID); err != nil {
		d.t.Error(err)
	}
	if err := d.Cluster.DeleteVM(vm.ID); err != nil {
		d.t.Error(err)
	}
	d.Cluster.RefreshStats()
}

func TestAnApprovalToFinishAVMClonesNoOther(t *testing.T) {
	d := newDesk(t, lab.Options{})
	d.run(workflows.Provision, machine.Request{Profile: "proxmox-windows", NoDeploy: true}, "created", 1)
	d.after(10, func() {
		if plan := d.status().Approval.Plan; !slices.ContainsFunc(plan, func(line string) bool { return strings.HasPrefix(line, "action: finish web") }) {
			t.Errorf("got %q", plan)
		}
		d.deleteVM()
		d.update("approve", "")
	})
	d.run(workflows.Provision, machine.Request{Profile: "guarded"}, "plan-changed", 0)
}

func TestALeaseDestroysItsOwnVMAndNoLaterOne(t *testing.T) {
	d := newDesk(t, lab.Options{})
	request := machine.Request{Profile: "proxmox-windows", NoDeploy: true, TTL: "8h"}
	d.run(workflows.Provision, request, "created", 1)
	d.deleteVM()
	d.run(workflows.Provision, request, "created", 1)
	if len(d.leases) != 2 {
		t.Fatalf("got the leases %+v", d.leases)
	}
	d.run(workflows.Destroy, d.leaseEnd(1), "unchanged", 1)
	d.editMarker("proxmox-windows", runOut)
	d.run(workflows.Destroy, d.leaseEnd(0), "absent", 1)
	d.run(workflows.Destroy, d.leaseEnd(1), "destroyed", 0)
}

func TestAFailedBuildHasALeaseIfItsVMIsKept(t *testing.T) {
	d := newDesk(t, lab.Options{Faults: []lab.Fault{lab.CustomizationFails}})
	request := machine.Request{Profile: "vcenter-windows", TTL: "8h", OnFailure: machine.DestroyOnFailure}
	d.run(workflows.Provision, request, "customization-failed", 0)
	if len(d.leases) != 0 {
		t.Errorf("got the leases %+v", d.leases)
	}
	request.OnFailure = machine.KeepOnFailure
	d.run(workflows.Provision, request, "customization-failed", 1)
	if len(d.leases) != 1 {
		t.Errorf("got the leases %+v", d.leases)
	}
}
