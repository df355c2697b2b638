package embedded

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const (
	// childDirVariable makes the test binary act as a second process.
	childDirVariable   = "EMBEDDED_TEST_DIR"
	childQueueVariable = "EMBEDDED_TEST_QUEUE"

	// waitTimeout is below every timeout that the test workflows set, so a test that
	// passes did not wait for one.
	waitTimeout = 90 * time.Second
)

func TestMain(m *testing.M) {
	worker.SetBinaryChecksum("test")
	if dir := os.Getenv(childDirVariable); dir != "" {
		if err := runChild(dir, os.Getenv(childQueueVariable)); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// runChild holds the folder, and works on queue if given, until stdin closes.
func runChild(dir, queue string) error {
	tp, err := Open(context.Background(), Options{StateDir: dir, Keywords: []string{"Phase"}})
	if err != nil {
		return err
	}
	if queue != "" {
		if err := newWorker(tp, queue, &jobs{stall: true}).Start(); err != nil {
			return err
		}
	}
	fmt.Println("ready")
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	return tp.Close()
}

type child struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func spawn(t *testing.T, dir, queue string) *child {
	t.Helper()
	c := &child{cmd: exec.Command(os.Args[0])}
	// The server would refuse to start if it saw this exporter.
	c.cmd.Env = append(os.Environ(), childDirVariable+"="+dir, childQueueVariable+"="+queue, "OTEL_TRACES_EXPORTER=console")
	c.cmd.Stderr = &c.stderr
	stdin, err := c.cmd.StdinPipe()
	must(t, err)
	stdout, err := c.cmd.StdoutPipe()
	must(t, err)
	c.stdin = stdin
	c.stdout = bufio.NewReader(stdout)
	must(t, c.cmd.Start())
	t.Cleanup(c.kill)
	return c
}

func (c *child) ready(t *testing.T) *child {
	t.Helper()
	if line, _ := c.stdout.ReadString('\n'); line != "ready\n" {
		c.kill()
		t.Fatalf("the child printed %q, and on stderr: %s", line, &c.stderr)
	}
	return c
}

func (c *child) kill() {
	_ = c.cmd.Process.Kill() // it may have ended already
	_ = c.cmd.Wait()
}

// exit ends the child cleanly, and checks that it printed nothing.
func (c *child) exit(t *testing.T) {
	t.Helper()
	must(t, c.stdin.Close())
	stdout, _ := io.ReadAll(c.stdout)
	if err := c.cmd.Wait(); err != nil || len(stdout)+c.stderr.Len() > 0 {
		t.Fatalf("the child ended with %v, stdout %q, stderr %q", err, stdout, &c.stderr)
	}
}

// jobs are the test workflows and their activity.
type jobs struct {
	release chan struct{} // lets first attempts finish
	stall   bool          // never finish a task of the Stall workflow
}

type outcome struct {
	Attempt  int32
	Progress string
}

func (j *jobs) Work(ctx context.Context) (outcome, error) {
	result := outcome{Attempt: activity.GetInfo(ctx).Attempt}
	if result.Attempt > 1 {
		err := activity.GetHeartbeatDetails(ctx, &result.Progress)
		return result, err
	}
	for {
		activity.RecordHeartbeat(ctx, "halfway")
		select {
		case <-j.release:
			return result, nil
		case <-ctx.Done():
			return result, ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (j *jobs) hold(ctx workflow.Context) (result outcome, err error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: time.Hour,
		HeartbeatTimeout:    time.Hour,
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: time.Hour},
	})
	err = workflow.ExecuteActivity(ctx, j.Work).Get(ctx, &result)
	return result, err
}

func (j *jobs) stallTask(workflow.Context) (outcome, error) {
	if j.stall {
		time.Sleep(time.Hour)
	}
	return outcome{}, nil
}

func newWorker(tp *Temporal, queue string, j *jobs) worker.Worker {
	w := worker.New(tp.Client(), queue, worker.Options{
		StickyScheduleToStartTimeout: time.Hour,
		DeadlockDetectionTimeout:     time.Hour,
		MaxHeartbeatThrottleInterval: 100 * time.Millisecond,
	})
	w.RegisterWorkflowWithOptions(j.hold, workflow.RegisterOptions{Name: "Hold"})
	w.RegisterWorkflowWithOptions(j.stallTask, workflow.RegisterOptions{Name: "Stall"})
	w.RegisterActivity(j.Work)
	return w
}

func work(t *testing.T, tp *Temporal, queue string) *jobs {
	t.Helper()
	j := &jobs{release: make(chan struct{})}
	w := newWorker(tp, queue, j)
	must(t, w.Start())
	t.Cleanup(w.Stop)
	return j
}

// stateDir has a name that would break an SQLite URI if it were not escaped.
func stateDir(t *testing.T) string { return filepath.Join(t.TempDir(), "st ate?#%41") }

func open(t *testing.T, dir string, keywords ...string) *Temporal {
	t.Helper()
	tp, err := Open(t.Context(), Options{StateDir: dir, Keywords: keywords})
	must(t, err)
	t.Cleanup(func() { must(t, tp.Close()) })
	return tp
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	t.Cleanup(cancel)
	return ctx
}

func start(t *testing.T, tp *Temporal, workflowType, id, queue string) client.WorkflowRun {
	t.Helper()
	options := client.StartWorkflowOptions{ID: id, TaskQueue: queue, WorkflowTaskTimeout: 2 * time.Minute}
	run, err := tp.Client().ExecuteWorkflow(testContext(t), options, workflowType)
	must(t, err)
	return run
}

// startHeld returns once the first attempt of the activity has heartbeated.
func startHeld(t *testing.T, tp *Temporal, id, queue string) client.WorkflowRun {
	t.Helper()
	run := start(t, tp, "Hold", id, queue)
	eventually(t, "a heartbeat", func() bool {
		described, err := tp.Client().DescribeWorkflowExecution(testContext(t), id, "")
		must(t, err)
		pending := described.GetPendingActivities()
		return len(pending) == 1 && pending[0].GetHeartbeatDetails() != nil
	})
	return run
}

func wantOutcome(t *testing.T, run client.WorkflowRun, want outcome) {
	t.Helper()
	var got outcome
	must(t, run.Get(testContext(t), &got))
	if got != want {
		t.Errorf("%s ended with %+v, want %+v", run.GetID(), got, want)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for ctx := testContext(t); !done(); {
		if pause(ctx) != nil {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func failure(t *testing.T, tp *Temporal) error {
	select {
	case err := <-tp.Failed():
		return err
	case <-testContext(t).Done():
		return nil
	}
}
