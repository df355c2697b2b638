package proxmox

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/hypervisor"
)

const (
	// maxFailedTasks is how many tasks of one kind may fail, contention aside.
	maxFailedTasks = 3
	// logLimit is above the length of a clone's log, which has a line for each
	// percent of each disk.
	logLimit = "5000"
	// cloneTTL is how long a clone that nobody asks about is remembered.
	cloneTTL = 5 * time.Minute
)

var percentDone = regexp.MustCompile(`\((\d+)(?:\.\d+)?%\)`)

type taskState int

const (
	// taskUnknown is a task that its node does not know, or will not show.
	taskUnknown taskState = iota
	taskRunning
	taskSucceeded
	taskFailed
	// taskKilled ended without a final log line, so it did not clean up.
	taskKilled
)

// task is the UPID of a task: UPID:node:pid:pstart:start:type:id:user:.
type task string

func (t task) field(n int) string {
	if fields := strings.Split(string(t), ":"); len(fields) > 7 && fields[0] == "UPID" {
		return fields[n]
	}
	return ""
}

func (t task) node() string { return t.field(1) }
func (t task) kind() string { return t.field(5) }
func (t task) path() string { return nodePath(t.node()) + "/tasks/" + url.PathEscape(string(t)) }

func (c *Client) taskStatus(ctx context.Context, t task) (state taskState, exit string, err error) {
	if t.node() == "" {
		return taskUnknown, "", nil
	}
	var reply struct {
		Status string `json:"status"`
		Exit   string `json:"exitstatus"`
	}
	err = c.get(ctx, t.path()+"/status", nil, &reply)
	switch status := statusOf(err); {
	case status == http.StatusBadRequest || status == http.StatusForbidden:
		return taskUnknown, "", nil
	case err != nil:
		return taskUnknown, "", err
	case reply.Status != "stopped":
		return taskRunning, "", nil
	case reply.Exit == "OK" || strings.HasPrefix(reply.Exit, "WARNINGS"):
		return taskSucceeded, reply.Exit, nil
	case reply.Exit == "unexpected status" || reply.Exit == "":
		return taskKilled, "unexpected status", nil
	}
	return taskFailed, reply.Exit, nil
}

// taskLog is empty for a task that its node does not know, or will not show.
func (c *Client) taskLog(ctx context.Context, t task) ([]string, error) {
	var rows []struct {
		Text scalar `json:"t"`
	}
	err := c.get(ctx, t.path()+"/log", params{"limit": logLimit}, &rows)
	if status := statusOf(err); status == http.StatusBadRequest || status == http.StatusForbidden {
		return nil, nil
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = string(row.Text)
	}
	return lines, err
}

// taskProgress returns " (40%)" for the disk being copied, or "".
func (c *Client) taskProgress(ctx context.Context, t task) string {
	if !c.logLimiter.Allow(ctx) {
		return ""
	}
	attempt.ClearPollInterval(ctx)
	lines, _ := c.taskLog(ctx, t) // it only adds detail
	for _, line := range slices.Backward(lines) {
		if match := percentDone.FindStringSubmatch(line); match != nil {
			return " (" + match[1] + "%)"
		}
	}
	return ""
}

// taskFailure says how a task ended, with the end of its log.
func (c *Client) taskFailure(ctx context.Context, t task, exit string) string {
	text := fmt.Sprintf("task %s ended with %q", t, hypervisor.Truncate(exit, 500))
	lines, _ := c.taskLog(ctx, t) // it only adds detail
	lines = slices.DeleteFunc(lines, percentDone.MatchString)
	if len(lines) > 0 {
		text += "; its log ends: " + hypervisor.Truncate(strings.Join(lines[max(0, len(lines)-5):], " | "), 1500)
	}
	return text
}

// listedTask is a row of a node's list of tasks. The ID of a clone is its source's.
type listedTask struct {
	UPID task   `json:"upid"`
	Type string `json:"type"`
	ID   scalar `json:"id"`
	// Start and End are in seconds, by the node's clock. End is empty while the task runs.
	Start scalar `json:"starttime"`
	End   scalar `json:"endtime"`
	// Status is the exit status of a task that has ended.
	Status string `json:"status"`
}

// endedAt rounds up, and is now for a task that still runs.
func (t listedTask) endedAt() time.Time {
	if t.End == "" {
		return time.Now()
	}
	return time.Unix(int64(t.End.number())+1, 0)
}

// findActive returns a running task on node that matches, or "". Without
// Sys.Audit, the account sees only its own.
func (c *Client) findActive(ctx context.Context, node string, matches func(listedTask) bool) (task, error) {
	rows, err := c.active(ctx, node)
	if i := slices.IndexFunc(rows, matches); i >= 0 {
		return rows[i].UPID, nil
	}
	return "", err
}

func (c *Client) active(ctx context.Context, node string) ([]listedTask, error) {
	var rows []listedTask
	if err := c.get(ctx, nodePath(node)+"/tasks", params{"source": "active", "limit": "5000"}, &rows); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(rows, func(row listedTask) bool { return row.End != "" }), nil
}

// longTaskStatus is taskStatus for a task that many machines may wait for at once. Their
// polls share the node's list of active tasks, and a task's own status is requested only
// once it has left that list.
func (c *Client) longTaskStatus(ctx context.Context, t task) (state taskState, exit string, err error) {
	if t.node() != "" && attempt.PollInterval(ctx) > 0 {
		rows, err := c.activeTasks.Get(ctx, t.node(), t, func(ctx context.Context, _ []task) ([]listedTask, error) { return c.active(ctx, t.node()) })
		if err != nil {
			return taskUnknown, "", err
		}
		if slices.ContainsFunc(rows, func(row listedTask) bool { return row.UPID == t }) {
			return taskRunning, "", nil
		}
		attempt.ClearPollInterval(ctx)
	}
	return c.taskStatus(ctx, t)
}

// recentTasks returns a VM's newest tasks on node, running or not, of one kind or
// of any. Without Sys.Audit, the account sees only its own.
func (c *Client) recentTasks(ctx context.Context, node string, id int, kind string, limit int) ([]listedTask, error) {
	query := params{"source": "all", "vmid": strconv.Itoa(id), "limit": strconv.Itoa(limit)}
	if kind != "" {
		query["typefilter"] = kind
	}
	var rows []listedTask
	err := c.get(ctx, nodePath(node)+"/tasks", query, &rows)
	return rows, err
}

// lastTask is the newest of recentTasks, or the zero value.
func (c *Client) lastTask(ctx context.Context, node string, id int, kind string) (listedTask, error) {
	rows, err := c.recentTasks(ctx, node, id, kind, 1)
	if err != nil || len(rows) == 0 {
		return listedTask{}, err
	}
	return rows[0], nil
}
