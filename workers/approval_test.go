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

// leaseRecorder is a liveServer that notes the leases that are begun.
type leaseRecorder struct {
	liveServer
	begun *[]activities.LeaseInput
	// closed is set once the latest has been terminated.
	closed *bool
}

func (b leaseRecorder) DescribeWorkflowExecution(_ context.Context, id, _ string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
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

func (leaseRecorder) SignalWorkflow(context.Context, string, string, string, any) error { return nil }

func (b leaseRecorder) TerminateWorkflow(context.Context, string, string, string, ...any) error {
	*b.closed = true
	return nil
}

func (b leaseRecorder) ExecuteWorkflow(_ context.Context, _ client.StartWorkflowOptions, _ any, args ...any) (client.WorkflowRun, error) {
	*b.begun = append(*b.begun, args[0].(activities.LeaseInput))
	*b.closed = false
	return nil, nil
}

// fixture runs workflows for the machine "web" in skipped time, through the real
// adapters, on a lab whose profile "guarded" waits an hour for approval.
type fixture struct {
	*lab.Lab
	t      *testing.T
	env    *testsuite.TestWorkflowEnvironment
	leases []activities.LeaseInput
	lifted bool
	// runID, if set, is that of every run.
	runID string
}

func newFixture(t *testing.T, options lab.Options) *fixture {
	t.Helper()
	t.Parallel()
	options.Dir = t.TempDir()
	l, err := lab.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	f := &fixture{Lab: l, t: t}
	f.guard("memory: 4096")
	f.resetEnv()
	return f
}

func (f *fixture) guard(setting string) {
	f.write("guarded: {extends: proxmox-windows, require_approval: True, approval_timeout: 1h, chat_overrides: [cores, deploy], " + setting + "}")
}

// write replaces the fixture's own profiles.
func (f *fixture) write(text string) {
	path := filepath.Join(f.ConfigDir(), "cloud.profiles.d", "fixture.conf")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		f.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		f.t.Fatal(err)
	}
}

// resetEnv makes a new test environment, as each runs only one workflow.
func (f *fixture) resetEnv() {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	f.env = suite.NewTestWorkflowEnvironment()
	factory := NewFactory(leaseRecorder{liveServer{env: f.env}, &f.leases, &f.lifted}, Options{ConfigDir: f.ConfigDir()})
	f.t.Cleanup(factory.Close)
	f.env.SetTestTimeout(5 * time.Minute)
	f.env.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Minute, Interceptors: []interceptor.WorkerInterceptor{&unlimitedAttempts{}, &unpacedPolls{}}})
	f.env.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: workflows.ID("web")})
	f.env.RegisterActivity(factory.activities)
}

func (f *fixture) status() (status machine.Status) {
	answer, err := f.env.QueryWorkflow(workflows.StatusKey)
	if err == nil {
		err = answer.Get(&status)
	}
	if err != nil {
		f.t.Error(err)
	}
	return status
}

// update requires the answer want, which is empty for an update that is taken.
func (f *fixture) update(name string, want machine.Code, args ...any) {
	answered := false
	answer := func(err error) {
		var got machine.Code
		answered = true
		if err != nil {
			got = activities.FailureOf(err).Code
		}
		if got != want {
			f.t.Errorf("%s %+v: got %v, want %q", name, args, err, want)
		}
	}
	f.env.UpdateWorkflow(name, "", &testsuite.TestUpdateCallback{OnAccept: func() {}, OnReject: answer, OnComplete: func(_ any, err error) { answer(err) }}, args...)
	f.t.Cleanup(func() {
		if !answered {
			f.t.Errorf("%s %+v was not answered", name, args)
		}
	})
}

func (f *fixture) after(minutes time.Duration, act func()) {
	f.env.RegisterDelayedCallback(act, minutes*time.Minute)
}

// run requires the outcome, or failure code, want, and that many VMs.
func (f *fixture) run(writer func(workflow.Context, machine.Request) (machine.Result, error), request machine.Request, want string, vms int) machine.Status {
	f.t.Helper()
	defer f.resetEnv()
	request.Name = "web"
	id := cmp.Or(f.runID, uuid.NewString())
	f.env.ExecuteWorkflow(func(ctx workflow.Context) (machine.Result, error) {
		workflow.GetInfo(ctx).OriginalRunID = id // which the test environment leaves empty
		return writer(ctx, request)
	})
	status := f.status()
	if status.Result == nil {
		f.t.Fatal(f.env.GetWorkflowError())
	}
	got := string(status.Result.Status)
	if status.Result.Failure != nil {
		got = string(status.Result.Failure.Code)
	}
	if state := f.State(); got != want || len(state.VMs) != vms || len(state.Violations) > 0 {
		f.t.Fatalf("got %+v (%v) and %+v, want %s and %d VMs", status.Result, status.Result.Failure, state, want, vms)
	}
	return status
}

func fromSlack(id string) machine.Person { return machine.Person{ID: id, Origin: machine.SlackOrigin} }

func TestOnlyAnotherPersonApprovesAndOnlyThatPlan(t *testing.T) {
	f := newFixture(t, lab.Options{})
	changes := f.Changes()
	f.after(10, func() {
		status := f.status()
		plan := strings.Join(status.Approval.Plan, "\n")
		for _, fact := range []string{"create web", "requester (slack)", "memory (MiB) 4096", "override cores: 3", "8h after the build", "on failure: keep"} {
			if !strings.Contains(plan, fact) || strings.Contains(plan, "lab-secret") {
				t.Errorf("want %q and no secret in:\n%s", fact, plan)
			}
		}
		digest := status.Approval.Digest
		f.update("approve", machine.SelfApproval, machine.Decision{By: fromSlack("requester"), Digest: digest})
		f.update("approve", machine.SelfApproval, machine.Decision{By: machine.Person{ID: "requester", Origin: machine.APIOrigin}, Digest: digest})
		f.update("approve", machine.BadInput, machine.Decision{By: fromSlack(""), Digest: digest})
		f.update("approve", machine.PlanChanged, machine.Decision{By: fromSlack("approver"), Digest: "stale"})
		f.update("approve", machine.BadInput, machine.Decision{By: fromSlack("approver")})
		f.update("deny", machine.PlanChanged, machine.Decision{By: fromSlack("approver"), Digest: "stale"})
		f.env.SignalWorkflow("approve", machine.Decision{By: fromSlack("requester"), Digest: digest})
		f.env.SignalWorkflow("approve", "no")
	})
	f.after(59, func() {
		status := f.status()
		if status.Phase() != machine.AwaitApproval || f.Changes() != changes {
			t.Errorf("before its approval the run has reached %s, with %d changing calls", status.Phase(), f.Changes()-changes)
		}
		f.guard("memory: 65536")
		f.update("approve", "", machine.Decision{By: fromSlack("approver"), Digest: status.Approval.Digest})
		f.update("approve", "", machine.Decision{By: fromSlack("late"), Digest: status.Approval.Digest})
		f.update("deny", machine.NotWaiting, machine.Decision{By: fromSlack("late")})
	})
	request := machine.Request{Profile: "guarded", Requester: fromSlack("requester"), Overrides: []byte(`{"cores": 3}`), TTL: "8h"}
	status := f.run(workflows.Provision, request, "ready", 1)
	if a := status.Approval; a.State != machine.ApprovalGranted || a.By != fromSlack("approver") || !a.Verified {
		t.Errorf("got %+v", a)
	}
	if vm, _ := f.VM("web"); vm.Config["memory"] != "4096" {
		t.Errorf("the VM has %v, which is not the plan that was approved", vm.Config)
	}

	// A finished machine needs no approval, and gets no second lease.
	status = f.run(workflows.Provision, request, "unchanged", 1)
	if status.Approval != nil || len(f.leases) != 1 || !strings.Contains(strings.Join(status.Warnings, "\n"), "already there") {
		t.Errorf("got %+v, and the leases %+v", status, f.leases)
	}
}

func TestAnEmptyInputDecides(t *testing.T) {
	f := newFixture(t, lab.Options{})
	request := machine.Request{Profile: "guarded", NoDeploy: true}
	f.after(10, func() { f.update("deny", "") })
	f.run(workflows.Provision, request, "approval-denied", 0)

	f.after(10, func() {
		blank := &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON)}}
		f.env.SignalWorkflow("deny", converter.NewRawValue(blank))
	})
	f.run(workflows.Provision, request, "approval-denied", 0)

	f.after(10, func() { f.env.SignalWorkflow("approve", nil) })
	if a := f.run(workflows.Provision, request, "created", 1).Approval; a.Verified || a.By.Origin != machine.TemporalOrigin {
		t.Errorf("got %+v", a)
	}
}

func TestARunThatIsNotApprovedChangesNothing(t *testing.T) {
	f := newFixture(t, lab.Options{})
	request := machine.Request{Profile: "guarded", TTL: "8h"}
	changes := f.Changes()

	// This one comes before there is a plan to approve.
	f.after(0, func() { f.env.SignalWorkflow("approve", nil) })
	began := f.env.Now()
	if a := f.run(workflows.Provision, request, "approval-expired", 0).Approval; a.State != machine.ApprovalExpired || a.Expires.Sub(began) < time.Hour {
		t.Errorf("got %+v", a)
	}

	f.after(10, func() { f.env.SignalWorkflow("deny", machine.Decision{By: fromSlack("approver"), Reason: "too\nbig"}) })
	if failure := f.run(workflows.Provision, request, "approval-denied", 0).Result.Failure; !strings.HasSuffix(failure.Message, `approver (slack): too\nbig`) {
		t.Errorf("got %v", failure)
	}

	f.after(10, f.env.CancelWorkflow)
	if a := f.run(workflows.Provision, request, "cancelled", 0).Approval; a.State != machine.ApprovalWithdrawn {
		t.Errorf("got %+v", a)
	}
	if f.Changes() != changes || len(f.leases) > 0 {
		t.Errorf("there were %d changing calls, and the leases %+v", f.Changes()-changes, f.leases)
	}
}

func TestPreflightIsRepeatedAfterTheWait(t *testing.T) {
	f := newFixture(t, lab.Options{})
	f.after(10, func() {
		if err := f.Cluster.AddVM(pvesim.VM{ID: 4711, Node: "proxmox", Name: "web"}); err != nil {
			t.Error(err)
		}
		f.Cluster.RefreshStats()
		f.update("approve", "")
	})
	f.run(workflows.Provision, machine.Request{Profile: "guarded"}, "name-taken", 1)
}

func (f *fixture) deleteVM() {
	vm, _ := f.VM("web")
	if err := f.Cluster.PowerOff(vm.ID); err != nil {
		f.t.Error(err)
	}
	if err := f.Cluster.DeleteVM(vm.ID); err != nil {
		f.t.Error(err)
	}
	f.Cluster.RefreshStats()
}

func TestAnApprovalToFinishAVMClonesNoOther(t *testing.T) {
	f := newFixture(t, lab.Options{})
	f.run(workflows.Provision, machine.Request{Profile: "proxmox-windows", NoDeploy: true}, "created", 1)
	f.after(10, func() {
		if plan := f.status().Approval.Plan; !slices.ContainsFunc(plan, func(line string) bool { return strings.HasPrefix(line, "action: finish web") }) {
			t.Errorf("got %q", plan)
		}
		f.deleteVM()
		f.update("approve", "")
	})
	f.run(workflows.Provision, machine.Request{Profile: "guarded"}, "plan-changed", 0)
}

func TestALeaseDestroysItsOwnVMAndNoLaterOne(t *testing.T) {
	f := newFixture(t, lab.Options{})
	request := machine.Request{Profile: "proxmox-windows", NoDeploy: true, TTL: "8h"}
	f.run(workflows.Provision, request, "created", 1)
	f.deleteVM()
	f.run(workflows.Provision, request, "created", 1)
	if len(f.leases) != 2 {
		t.Fatalf("got the leases %+v", f.leases)
	}
	f.run(workflows.Destroy, f.leaseEnd(1), "unchanged", 1)
	f.editMarker("proxmox-windows", runOut)
	f.run(workflows.Destroy, f.leaseEnd(0), "absent", 1)
	f.run(workflows.Destroy, f.leaseEnd(1), "destroyed", 0)
}

func TestAFailedBuildHasALeaseIfItsVMIsKept(t *testing.T) {
	f := newFixture(t, lab.Options{Faults: []lab.Fault{lab.CustomizationFails}})
	request := machine.Request{Profile: "vcenter-windows", TTL: "8h", OnFailure: machine.DestroyOnFailure}
	f.run(workflows.Provision, request, "customization-failed", 0)
	if len(f.leases) != 0 {
		t.Errorf("got the leases %+v", f.leases)
	}
	request.OnFailure = machine.KeepOnFailure
	f.run(workflows.Provision, request, "customization-failed", 1)
	if len(f.leases) != 1 {
		t.Errorf("got the leases %+v", f.leases)
	}
}
