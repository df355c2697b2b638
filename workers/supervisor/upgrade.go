package supervisor

import (
	"context"
	"errors"
	"slices"

	"example.com/muster/internal/upgrade"
	"example.com/muster/workers"
)

// upgrader keeps this worker from running beside workers, or on runs, of another workflow
// format.
type upgrader struct {
	older     upgrade.OlderWorkers
	migration upgrade.Migration
}

// migrate restarts the open runs of an older format. While a worker of that format is alive it
// does not, and returns that worker's identity. conn must have connected.
func (u *upgrader) migrate(ctx context.Context, conn *connection) (olderWorker string, problems []workers.Problem) {
	// A run's steps go to every provider's queue, so all of them count.
	queues := slices.Compact(slices.Sorted(slices.Values(slices.Concat(conn.queues, conn.factory.KnownQueues()))))
	u.older.Temporal = conn.client
	olderWorker, err := u.older.Find(ctx, queues)
	if err != nil {
		return "", []workers.Problem{{Text: err.Error(), Temporary: true}}
	}
	if olderWorker != "" {
		u.migration.ResetInterval()
		return olderWorker, nil
	}

	u.migration.Temporal = conn.client
	u.migration.Namespace = conn.namespace
	u.migration.Scope = upgrade.Machines(queues...)
	report, err := u.migration.RunIfDue(ctx)
	if len(report.Restarted) > 0 {
		conn.log.Info("Restarted the runs that an older Muster began.", "runs", len(report.Restarted))
	}
	for _, warning := range report.Warnings {
		conn.log.Warn("A run of an older Muster is lost.", "reason", warning)
	}
	if err != nil {
		return "", []workers.Problem{{Text: err.Error(), Temporary: !errors.Is(err, upgrade.ErrNewerFormat)}}
	}
	return "", nil
}
