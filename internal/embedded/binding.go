package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"example.com/muster/internal/embedded/join"
	"example.com/muster/machine"
)

// rebindTimeout is how long to wait for a process of another configuration folder to
// exit.
const rebindTimeout = 2 * time.Second

// Binding ties a state folder's runs to the configuration folder that they began with.
// Names, profiles and providers mean other machines in another folder, so no process
// may work on a run, or join it, with another.
type Binding struct {
	ConfigDir string
	// Depends reports whether an open workflow of a type depends on the configuration.
	Depends func(workflowType string) bool
}

// Bind must succeed before this process starts, signals or works on a run. The state
// folder then stays bound to b.ConfigDir until Close at least. One that is bound to
// another folder is taken over only if no process uses it and no run is open.
func (t *Temporal) Bind(ctx context.Context, b Binding) (err error) {
	if b.ConfigDir, err = join.Resolve(b.ConfigDir); err != nil {
		return fmt.Errorf("the configuration folder: %w", err)
	}
	waiting, cancel := context.WithTimeoutCause(ctx, openTimeout, errNoAnswer)
	defer cancel()
	unlock, err := t.folder.lockSetup(waiting)
	if err != nil {
		return t.folder.wrap(fmt.Errorf("wait for another process to set it up: %w", err))
	}
	defer unlock()
	if t.bindingLock, err = t.folder.root.Open(processesDir); err != nil {
		return t.folder.wrap(err)
	}
	if err := t.rebindIfOther(ctx, b); err != nil {
		releaseLock(t.bindingLock)
		return err
	}
	// Only the holder of the setup lock takes this one exclusively, so it is free.
	_, err = tryLock(t.bindingLock, syscall.LOCK_SH)
	return err
}

// BoundConfigDir returns the configuration folder that a state folder is bound to, or
// "" if that cannot be told.
func BoundConfigDir(stateDir string) string {
	root, err := os.OpenRoot(stateDir)
	if err != nil {
		return ""
	}
	defer root.Close()
	info, err := root.Stat(".")
	if err != nil || join.CheckTrusted(info, os.Geteuid()) != nil {
		return ""
	}
	bound, _ := join.ReadBinding(root) // it is empty after an error
	return bound
}

func (t *Temporal) rebindIfOther(ctx context.Context, b Binding) error {
	bound, err := join.ReadBinding(t.folder.root)
	unrecorded := errors.Is(err, fs.ErrNotExist)
	switch {
	case err != nil && !unrecorded:
		return t.folder.wrap(err)
	case bound == b.ConfigDir:
		return nil
	case join.SameFolder(bound, b.ConfigDir):
		// It has been moved. The link from its old path may go once its runs have ended.
		return t.folder.writeBinding(b.ConfigDir)
	case unrecorded:
		open, err := t.openRuns(ctx, b, 0)
		if err != nil {
			return err
		}
		if err := t.checkUnrecorded(ctx, b, open); err != nil {
			return err
		}
	case bound != "":
		if err := t.checkReleased(ctx, b, bound); err != nil {
			return err
		}
	}
	return t.folder.writeBinding(b.ConfigDir)
}

// checkReleased returns nil if no process and no open run needs the current binding. The
// binding is then locked exclusively.
func (t *Temporal) checkReleased(ctx context.Context, b Binding, bound string) error {
	waiting, cancel := context.WithTimeout(ctx, rebindTimeout)
	defer cancel()
	if err := waitForLock(waiting, t.bindingLock); err != nil {
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		return t.otherFolderFailure(b, bound, "is in use by a starter or chatops")
	}
	const named = 3
	open, err := t.openRuns(ctx, b, named)
	if err != nil || len(open) == 0 {
		return err
	}
	return t.otherFolderFailure(b, bound, "has open runs, such as "+strings.Join(open, ", ")+",")
}

func (t *Temporal) otherFolderFailure(b Binding, bound, why string) *machine.Failure {
	failure := machine.Fail(machine.BadInput, "the state folder %s %s of the configuration folder %s, and this command has %s", t.folder.path, why, bound, b.ConfigDir)
	if _, err := os.Stat(bound); errors.Is(err, fs.ErrNotExist) {
		return failure.WithRemedy("Nothing was changed. If that folder was moved to this one, leave a link for its runs: `ln -s %s %s`. "+
			"If this is another site, give it a --state-dir of its own.", b.ConfigDir, bound)
	}
	return failure.WithRemedy("Nothing was changed. Give -c %s to work on that site, or give this one a --state-dir of its own.", bound)
}

// openRuns returns the IDs of the open workflows that depend on the configuration: all,
// or up to limit if that is not 0. It reads the database, since Temporal's own list
// may not yet have a run that was started just before a kill.
func (t *Temporal) openRuns(ctx context.Context, b Binding, limit int) ([]string, error) {
	var candidates []string
	err := withDatabase(t.folder.database(), "ro", func(db *sql.DB) error {
		const query = "SELECT workflow_id FROM current_executions WHERE status = ? ORDER BY workflow_id DESC"
		rows, err := db.QueryContext(ctx, query, int(enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING))
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var id string
			if err := rows.Scan(&id); err != nil {
				return err
			}
			candidates = append(candidates, id)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, t.folder.wrap(fmt.Errorf("read its open runs: %w", err))
	}
	var open []string
	for _, id := range candidates {
		description, err := t.client.DescribeWorkflowExecution(ctx, id, "")
		if _, other := errors.AsType[*serviceerror.NotFound](err); other {
			continue // it is one of the server's own, in another namespace
		}
		if err != nil {
			return nil, t.folder.wrap(fmt.Errorf("ask about %s: %w", id, err))
		}
		if b.Depends(description.GetWorkflowExecutionInfo().GetType().GetName()) {
			open = append(open, id)
		}
		if limit > 0 && len(open) == limit {
			break
		}
	}
	return open, nil
}

// writeBinding replaces the record in one step. The caller holds the setup lock.
func (f *folder) writeBinding(configDir string) error {
	file, err := f.root.OpenFile(join.BindingFile+tempSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, configDir)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := f.root.Rename(join.BindingFile+tempSuffix, join.BindingFile); err != nil {
		return err
	}
	return f.sync()
}
