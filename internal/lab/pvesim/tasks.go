package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// errKilled ends a task without its clean-up or a final log line.
var errKilled = errors.New("unexpected status")

type task struct {
	upid, node, kind, user string
	id                     int
	started                time.Time
	log                    []string
	// exit is empty while the task runs.
	exit  string
	ended time.Time
	// warnings counts the lines that make a task end in WARNINGS.
	warnings int
	fault    Fault
}

func (t *task) logf(format string, args ...any) { t.log = append(t.log, fmt.Sprintf(format, args...)) }

func (t *task) warnf(format string, args ...any) {
	t.warnings++
	t.logf("WARN: "+format, args...)
}

// faultError returns the error with which the task's injected fault ends it, if any.
func (t *task) faultError() error {
	switch t.fault.Kind {
	case StorageLockTimeout:
		return errors.New("cfs-lock 'storage-local' error: got lock request timeout")
	case TaskFails:
		t.logf("qemu-img: error while writing at byte 1073741824: No space left on device")
		return errors.New("command failed: exit code 1")
	case TaskKilled:
		return errKilled
	}
	return nil
}

// startTask starts a task and returns its UPID. The work runs with c.mu held, except in
// sleepUnlocked.
func (c *Cluster) startTask(r *request, kind string, work func(*task) error) string {
	c.serial++
	t := &task{node: r.params["node"], kind: kind, user: r.caller.id, id: r.number("vmid"), started: time.Now()}
	t.upid = fmt.Sprintf("UPID:%s:%08X:%08X:%08X:%s:%d:%s:", t.node, c.serial, c.serial*7, t.started.Unix(), kind, t.id, t.user)
	// A disk can stay only for the deletion that gets to it, which need not be the first.
	t.fault = c.takeFault(func(f *Fault) bool { return !f.isRequestFault() && f.Task == kind && f.Kind != DiskStays })
	c.tasks = append(c.tasks, t)
	c.active = append(c.active, t)
	c.byUPID[t.upid] = t
	c.tasksByVM[t.id] = append(c.tasksByVM[t.id], t)
	c.workers.Go(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		t.finish(work(t))
		c.active = slices.DeleteFunc(c.active, func(other *task) bool { return other == t })
	})
	return t.upid
}

// startVMTask starts a one-step task on a VM. The task fails if the VM has been deleted
// or moved by the time that it runs.
func (c *Cluster) startVMTask(r *request, v *vm, kind string, work func(*task) error) string {
	return c.startTask(r, kind, func(t *task) error {
		if err := cmp.Or(c.sleepUnlocked(c.config.TaskDelay), t.faultError()); err != nil {
			return err
		}
		if c.vms[v.id] != v || v.node != t.node {
			return noConfig(t.node, v.id)
		}
		return work(t)
	})
}

func (t *task) finish(err error) {
	t.ended = time.Now()
	if err == nil && t.fault.Kind == TaskWarns {
		t.warnf("the thin pool is overcommitted")
	}
	switch {
	case errors.Is(err, errKilled):
		t.exit = err.Error()
	case err != nil:
		t.exit = err.Error()
		t.logf("TASK ERROR: %v", err)
	case t.warnings > 0:
		t.exit = fmt.Sprint("WARNINGS: ", t.warnings)
		t.logf("TASK %s", t.exit)
	default:
		t.exit = "OK"
		t.logf("TASK OK")
	}
}

// sleepUnlocked releases c.mu for d, so that requests can be served. It returns errKilled
// if the cluster is closed first.
func (c *Cluster) sleepUnlocked(d time.Duration) error {
	c.mu.Unlock()
	defer c.mu.Lock()
	if !c.sleep(d) {
		return errKilled
	}
	return nil
}

func (c *Cluster) canSeeTask(r *request, t *task) bool {
	own := t.user == r.caller.id || strings.HasPrefix(t.user, r.caller.id+"!")
	return own || c.hasPrivilege(r.caller, "/nodes/"+t.node, "Sys.Audit")
}

func (t *task) describe() object {
	return object{"upid": t.upid, "node": t.node, "type": t.kind, "id": strconv.Itoa(t.id), "user": t.user, "starttime": t.started.Unix()}
}

func (c *Cluster) listTasks(r *request) (any, error) {
	source := cmp.Or(r.params["source"], "archive")
	rows := []object{}
	candidates := c.tasks
	if source == "active" {
		candidates = c.active
	}
	if id := r.number("vmid"); id != 0 {
		candidates = c.tasksByVM[id]
	}
	for _, t := range slices.Backward(candidates) {
		active := t.exit == ""
		visible := t.node == r.params["node"] && c.canSeeTask(r, t)
		wrongSource := source == "archive" && active || source == "active" && !active
		wrongType := cmp.Or(r.params["typefilter"], t.kind) != t.kind
		if !visible || wrongSource || wrongType {
			continue
		}
		row := t.describe()
		row["status"] = cmp.Or(t.exit, "RUNNING")
		if !active {
			row["endtime"] = t.ended.Unix()
		}
		rows = append(rows, row)
	}
	return page(r, rows), nil
}

// ForgetTasks empties the list of finished tasks, as log rotation eventually does.
func (c *Cluster) ForgetTasks() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tasks = slices.Clone(c.active)
	clear(c.tasksByVM)
	for _, t := range c.active {
		c.tasksByVM[t.id] = append(c.tasksByVM[t.id], t)
	}
}

func page(r *request, rows []object) []object {
	rows = rows[min(max(r.number("start"), 0), len(rows)):]
	limit := 50
	if _, given := r.params["limit"]; given {
		limit = r.number("limit")
	}
	if limit <= 0 {
		return rows
	}
	return rows[:min(limit, len(rows))]
}

func (c *Cluster) findTask(r *request) (*task, error) {
	switch t := c.byUPID[r.params["upid"]]; {
	case t == nil || t.node != r.params["node"]:
		return nil, badParameter("upid", "no such task")
	case !c.canSeeTask(r, t):
		return nil, c.require(r, "/nodes/"+t.node, "Sys.Audit")
	default:
		return t, nil
	}
}

func (c *Cluster) taskStatus(r *request) (any, error) {
	t, err := c.findTask(r)
	if err != nil {
		return nil, err
	}
	status := t.describe()
	status["status"] = "running"
	if t.exit != "" {
		status["status"] = "stopped"
		status["exitstatus"] = t.exit
	}
	return status, nil
}

func (c *Cluster) taskLog(r *request) (any, error) {
	t, err := c.findTask(r)
	if err != nil {
		return nil, err
	}
	rows := []object{}
	for i, line := range t.log {
		rows = append(rows, object{"n": i + 1, "t": line})
	}
	if len(rows) == 0 {
		rows = append(rows, object{"n": 1, "t": "no content"})
	}
	return page(r, rows), nil
}

// Busy reports whether any task is still running.
func (c *Cluster) Busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.active) > 0
}
