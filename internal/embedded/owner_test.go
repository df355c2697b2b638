package embedded

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
)

func TestJoinerTakesOverWithWorkInFlight(t *testing.T) {
	for name, end := range map[string]func(*testing.T, *child){
		"exit": func(t *testing.T, c *child) { c.exit(t) },
		"kill": func(_ *testing.T, c *child) { c.kill() },
		"freeze then kill": func(t *testing.T, c *child) {
			must(t, c.cmd.Process.Signal(syscall.SIGSTOP))
			time.Sleep(1500 * time.Millisecond) // longer than the SDK waits for a heartbeat
			c.kill()
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := stateDir(t)
			owner := spawn(t, dir, "").ready(t)
			tp := open(t, dir)
			if tp.Owner() {
				t.Fatal("two owners")
			}
			j := work(t, tp, "q")
			run := startHeld(t, tp, "held", "q")
			var got outcome
			waiting := make(chan error, 1)
			ctx := testContext(t)
			go func() { waiting <- run.Get(ctx, &got) }()

			end(t, owner)
			// This call spans the takeover, and must leave our own activity alone.
			must(t, tp.Reclaim(ctx, "held"))
			if !tp.Owner() {
				t.Error("the joiner has not taken over")
			}
			close(j.release)
			must(t, <-waiting)
			if got.Attempt != 1 {
				t.Errorf("the activity finished on attempt %d, want 1", got.Attempt)
			}
			spawn(t, dir, "").ready(t).exit(t)
		})
	}
}

func TestManyStartAtOnceThenLeaveOneByOne(t *testing.T) {
	dir := stateDir(t)
	children := []*child{spawn(t, dir, ""), spawn(t, dir, ""), spawn(t, dir, "")}
	tp := open(t, dir)
	start(t, tp, "Hold", "kept", "q")
	for _, c := range children {
		c.ready(t).exit(t)
		_, err := tp.Client().DescribeWorkflowExecution(testContext(t), "kept", "")
		must(t, err)
	}
	if databases, _ := filepath.Glob(filepath.Join(filepath.Dir(dir), "*", "*.db")); len(databases) != 1 {
		t.Errorf("databases: %q, want one", databases)
	}
}

func TestFailedTakeoverIsReported(t *testing.T) {
	dir := stateDir(t)
	owner := spawn(t, dir, "").ready(t)
	tp := open(t, dir)
	must(t, os.WriteFile(filepath.Join(dir, "empty"), nil, 0o600))
	must(t, os.Rename(filepath.Join(dir, "empty"), tp.folder.database()))
	owner.kill()
	wantError(t, failure(t, tp), "is damaged")
}

func TestFolderDeletedUnderItsOwner(t *testing.T) {
	for name, wipe := range map[string]func(string) error{
		"deleted": os.RemoveAll,
		"emptied": func(dir string) error {
			entries, err := os.ReadDir(dir)
			for _, e := range entries {
				err = errors.Join(err, os.RemoveAll(filepath.Join(dir, e.Name())))
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := stateDir(t)
			oldOwner := spawn(t, dir, "").ready(t)
			oldJoiner := open(t, dir)
			start(t, oldJoiner, "Hold", "old", "q")
			must(t, wipe(dir))

			fresh := open(t, dir)
			_, err := fresh.Client().DescribeWorkflowExecution(testContext(t), "old", "")
			if _, notFound := errors.AsType[*serviceerror.NotFound](err); !notFound || !fresh.Owner() {
				t.Fatalf("the new process joined the old server: %v", err)
			}
			start(t, fresh, "Hold", "new", "q")

			oldOwner.exit(t)
			wantError(t, failure(t, oldJoiner), "deleted or moved")
			if _, err := oldJoiner.folder.readEndpoint(); err == nil {
				t.Error("the old joiner would dial the new server")
			}
			must(t, oldJoiner.Close())
			_, err = open(t, dir).Client().DescribeWorkflowExecution(testContext(t), "new", "")
			must(t, err)
		})
	}
}

func TestKeywordsAreAddedToAnExistingFolder(t *testing.T) {
	dir := stateDir(t)
	spawn(t, dir, "").ready(t).exit(t)
	tp := open(t, dir, "Phase", "Profile")
	_, err := tp.Client().ExecuteWorkflow(testContext(t), client.StartWorkflowOptions{
		TaskQueue: "q",
		TypedSearchAttributes: temporal.NewSearchAttributes(
			temporal.NewSearchAttributeKeyKeyword("Phase").ValueSet("clone"),
			temporal.NewSearchAttributeKeyKeyword("Profile").ValueSet("web")),
	}, "Hold")
	must(t, err)
	eventually(t, "the workflow to be listed", func() bool {
		list, err := tp.Client().ListWorkflow(testContext(t), &workflowservice.ListWorkflowExecutionsRequest{Query: "Phase = 'clone' AND Profile = 'web'"})
		must(t, err)
		return len(list.GetExecutions()) == 1
	})

	described, err := tp.Client().WorkflowService().DescribeNamespace(testContext(t), &workflowservice.DescribeNamespaceRequest{Namespace: "default"})
	must(t, err)
	if days := described.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration().Hours() / 24; days != 30 {
		t.Errorf("history is kept for %v days, want 30", days)
	}
}
