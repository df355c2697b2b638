package main

import (
	"context"
	"fmt"
	"os"
	"sync"

	"example.com/muster/internal/embedded"
	"example.com/muster/internal/upgrade"
)

// upgradeRuns restarts the runs that an older release left open in a state folder.
// Temporal's list may not yet show those that were started just before a kill, so
// it goes on looking until stop is called.
func upgradeRuns(ctx context.Context, c connection) (stop func(), err error) {
	if c.server.Upgraded().IsZero() {
		return func() {}, nil
	}
	migration := &upgrade.Migration{
		Temporal:  c.Temporal,
		Namespace: embedded.Namespace,
		Scope:     upgrade.Machines(),
		Before:    c.server.Upgraded(),
	}
	report, err := migration.RunIfDue(ctx)
	showUpgrade(report)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	// A later look that fails is made again, by this command or the next.
	watching.Go(func() { migration.Watch(ctx, func(report upgrade.Report, _ error) { showUpgrade(report) }) })
	return func() {
		cancel()
		watching.Wait()
	}, nil
}

func showUpgrade(report upgrade.Report) {
	if len(report.Restarted) > 0 {
		fmt.Fprintf(os.Stderr, "Upgraded the state folder: restarted %d of an older Muster's workflows. Those that were paused still are.\n", len(report.Restarted))
	}
	for _, warning := range report.Warnings {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
}
