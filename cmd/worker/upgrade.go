package main

import (
	"context"
	"errors"
	"slices"

	"example.com/muster/internal/upgrade"
	"example.com/muster/workers"
)

// upgrader keeps a worker from the runs, and the workers, of another format.
type upgrader struct {
	older     upgrade.OlderWorkers
	migration upgrade.Migration
}

// review restarts the open runs of an older format. While a worker of one lives it
// does not, and returns that worker's identity. Temporal must have answered before.
func (u *upgrader) review(ctx context.Context, link *link) (olderWorker string, lacks []workers.Problem) {
	// A run's steps go to every provider's queue, so all of them count.
	queues := slices.Compact(slices.Sorted(slices.Values(slices.Concat(link.queues, link.factory.KnownQueues()))))
	u.older.Temporal = link.client
	olderWorker, err := u.older.Find(ctx, queues)
	if err != nil {
		return "", []workers.Problem{{Text: err.Error(), Temporary: true}}
	}
	if olderWorker != "" {
		u.migration.ResetInterval()
		return olderWorker, nil
	}

	u.migration.Temporal = link.client
	u.migration.Namespace = link.namespace
	u.migration.Scope = upgrade.Machines(queues...)
	report, err := u.migration.RunIfDue(ctx)
	if len(report.Restarted) > 0 {
		link.log.Info("Restarted the runs that an older Muster began.", "runs", len(report.Restarted))
	}
	for _, warning := range report.Warnings {
		link.log.Warn("A run of an older Muster is lost.", "reason", warning)
	}
	if err != nil {
		return "", []workers.Problem{{Text: err.Error(), Temporary: !errors.Is(err, upgrade.ErrNewerFormat)}}
	}
	return "", nil
}
