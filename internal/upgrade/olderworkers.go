package upgrade

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"example.com/muster/workflows"
)

const (
	// formatSeparator comes before the format number in DoctorWorkerIdentity.
	formatSeparator = " format "
	// probesPerWorker is enough probes that a living worker almost surely takes one.
	probesPerWorker = 12
	// probeTimeout is how long a probe waits before the queue counts as having no
	// worker.
	probeTimeout = 5 * time.Second
)

// DoctorWorkerIdentity returns the Temporal identity with which a worker polls its
// doctor queue. It includes the workflow format, for other workers to read.
func DoctorWorkerIdentity() string {
	host, _ := os.Hostname() // the identity only informs
	return fmt.Sprintf("%d@%s%s%d", os.Getpid(), host, formatSeparator, workflows.Format)
}

// OlderWorkers finds living workers of an older format. While there is one, a worker
// must neither migrate nor work, because each would take the other's tasks and misread
// them. It is not safe for concurrent use.
type OlderWorkers struct {
	Temporal client.Client
	// gone has, for each worker that did not answer, when it had last polled.
	gone map[poller]time.Time
}

type poller struct{ queue, identity string }

// isOlder reports whether the worker is of an older format. An identity of format 1 has
// no number.
func (p poller) isOlder() bool {
	_, number, _ := strings.Cut(p.identity, formatSeparator)
	format, err := strconv.Atoi(number)
	return err != nil || format < workflows.Format
}

// Find returns the identity of a living older worker on one of queues, or "".
//
// Temporal lists a dead worker for minutes. So if it lists an older one, Find sends
// small workflows to the queue and sees whether that worker polls again.
func (o *OlderWorkers) Find(ctx context.Context, queues []string) (identity string, err error) {
	if o.gone == nil {
		o.gone = map[poller]time.Time{}
	}
	for _, queue := range queues {
		identity, err = o.findOn(ctx, workflows.DoctorQueue(queue))
		if identity != "" || err != nil {
			return identity, err
		}
	}
	return "", nil
}

func (o *OlderWorkers) findOn(ctx context.Context, queue string) (identity string, err error) {
	before, err := o.lastPolls(ctx, queue)
	if err != nil {
		return "", err
	}
	suspects := maps.Clone(before)
	maps.DeleteFunc(suspects, func(p poller, polled time.Time) bool { return !p.isOlder() || polled.Equal(o.gone[p]) })
	if len(suspects) == 0 {
		return "", nil
	}
	// The workers take turns, so the more of them live, the more probes it takes.
	living := map[poller]bool{}
	for probes, answered := 0, true; answered && probes < probesPerWorker*(len(living)+1); probes++ {
		if answered, err = o.probe(ctx, queue); err != nil {
			return "", err
		}
		after, err := o.lastPolls(ctx, queue)
		if err != nil {
			return "", err
		}
		for p, polled := range after {
			if polled.Equal(before[p]) {
				continue
			}
			if p.isOlder() {
				return p.identity, nil
			}
			living[p] = true
		}
	}
	maps.Copy(o.gone, suspects)
	return "", nil
}

// lastPolls returns when each worker that Temporal lists for queue last polled.
func (o *OlderWorkers) lastPolls(ctx context.Context, queue string) (map[poller]time.Time, error) {
	description, err := o.Temporal.DescribeTaskQueue(ctx, queue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	if err != nil {
		return nil, fmt.Errorf("asking Temporal for the workers on %s: %w", queue, err)
	}
	polls := map[poller]time.Time{}
	for _, info := range description.GetPollers() {
		polls[poller{queue: queue, identity: info.GetIdentity()}] = info.GetLastAccessTime().AsTime()
	}
	return polls, nil
}

// probe reports whether any worker took a roll call, which every format answers.
func (o *OlderWorkers) probe(ctx context.Context, queue string) (answered bool, err error) {
	run, err := o.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                       workflows.RollCallName + "/" + uuid.NewString(),
		TaskQueue:                queue,
		WorkflowExecutionTimeout: probeTimeout,
		StaticSummary:            "Is a worker of an older release still running?",
	}, workflows.RollCallName)
	if err != nil {
		return false, fmt.Errorf("calling the workers on %s: %w", queue, err)
	}
	err = run.Get(ctx, nil)
	if _, ended := errors.AsType[*temporal.WorkflowExecutionError](err); err != nil && !ended {
		return false, fmt.Errorf("calling the workers on %s: %w", queue, err)
	}
	return !temporal.IsTimeoutError(err), nil
}
