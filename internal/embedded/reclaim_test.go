package embedded

import (
	"os"
	"path/filepath"
	"testing"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/temporal"
)

func TestReclaimAfterRestart(t *testing.T) {
	dir := stateDir(t)
	owner := spawn(t, dir, "q").ready(t)
	first := open(t, dir)
	startHeld(t, first, "held", "q")
	must(t, first.Close())
	owner.kill()

	tp := open(t, dir)
	must(t, tp.Reclaim(testContext(t), "held"))
	must(t, tp.Reclaim(testContext(t), "held")) // costs no further attempt
	work(t, tp, "q")
	wantOutcome(t, tp.Client().GetWorkflow(testContext(t), "held", ""), outcome{Attempt: 2, Progress: "halfway"})
}

func TestReclaimFromAJoiner(t *testing.T) {
	dir := stateDir(t)
	tp := open(t, dir)
	joiner := spawn(t, dir, "q").ready(t)
	held := startHeld(t, tp, "held", "q")
	cancelled := startHeld(t, tp, "cancelled", "q")
	stalled := start(t, tp, "Stall", "stalled", "q")
	eventually(t, "the workflow task to start", func() bool {
		described, err := tp.Client().DescribeWorkflowExecution(testContext(t), "stalled", "")
		must(t, err)
		return described.GetPendingWorkflowTask().GetState() == enumspb.PENDING_WORKFLOW_TASK_STATE_STARTED
	})

	// While the joiner lives nothing is taken from it, and in time Reclaim stops asking.
	eventually(t, "Reclaim to settle", func() bool {
		must(t, tp.Reclaim(testContext(t), "held"))
		must(t, tp.Reclaim(testContext(t), "stalled"))
		suspect, _ := tp.processes.needsReclaim("held")
		return !suspect
	})
	described, err := tp.Client().DescribeWorkflowExecution(testContext(t), "held", "")
	must(t, err)
	if attempt := described.GetPendingActivities()[0].GetAttempt(); attempt != 1 {
		t.Fatalf("a living worker's activity is on attempt %d", attempt)
	}
	described, err = tp.Client().DescribeWorkflowExecution(testContext(t), "stalled", "")
	must(t, err)
	if events := described.GetWorkflowExecutionInfo().GetHistoryLength(); events != 3 {
		t.Fatalf("a living worker's workflow task was disturbed: %d events", events)
	}

	joiner.kill()
	// Get the cancellation as far as the activity before Reclaim sees it.
	_, err = tp.Client().WorkflowService().ResetStickyTaskQueue(testContext(t), &workflowservice.ResetStickyTaskQueueRequest{
		Namespace: Namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: "cancelled"},
	})
	must(t, err)
	must(t, tp.Client().CancelWorkflow(testContext(t), "cancelled", ""))
	work(t, tp, "q")
	eventually(t, "the activity's cancellation to be requested", func() bool {
		described, err := tp.Client().DescribeWorkflowExecution(testContext(t), "cancelled", "")
		must(t, err)
		return described.GetPendingActivities()[0].GetState() == enumspb.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
	})
	for _, id := range []string{"held", "cancelled", "stalled", "unknown"} {
		must(t, tp.Reclaim(testContext(t), id))
	}
	wantOutcome(t, held, outcome{Attempt: 2, Progress: "halfway"})
	wantOutcome(t, stalled, outcome{})
	if err := cancelled.Get(testContext(t), nil); !temporal.IsCanceledError(err) {
		t.Errorf("the cancelled workflow ended with %v", err)
	}
	must(t, tp.Reclaim(testContext(t), "held")) // closed
}

func TestOnlyCertainDeathCounts(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	var all [3]*processes
	for i := range all {
		all[i], err = register(root)
		must(t, err)
	}
	us := all[0]
	living := all[1]
	departed := all[2]
	defer us.close()
	defer living.close()
	must(t, departed.close())

	for identity, want := range map[string]bool{
		us.self: false, living.self: false, departed.self: true,
		"": false, "12@host": false, "muster-1-../../x": false,
	} {
		if got := us.dead(identity); got != want {
			t.Errorf("dead(%q) = %v, want %v", identity, got, want)
		}
	}
	must(t, os.RemoveAll(filepath.Join(dir, processesDir)))
	if us.dead(living.self) {
		t.Error("deleting the lock files made a living process dead")
	}
}
