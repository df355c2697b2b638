package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"example.com/muster/activities"
	"example.com/muster/internal/embedded"
	"example.com/muster/internal/upgrade"
	"example.com/muster/machine"
)

// leasePatience is how long a hypervisor that is down holds up the first command.
const leasePatience = 30 * time.Second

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
		Settle:    func(ctx context.Context, restarted []string) { writeLeases(ctx, c, restarted) },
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

// writeLeases moves the restarted leases into their markers at once, as no worker may
// come to them for long. One that it misses is written by the next run that finds its VM.
func writeLeases(ctx context.Context, c connection, restarted []string) {
	for _, id := range restarted {
		name, isLease := strings.CutPrefix(id, activities.LeaseID(""))
		if !isLease {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, leasePatience)
		err := c.WriteCarriedLeases(limited, []string{name})
		late := limited.Err() != nil
		cancel()
		if err != nil {
			fmt.Fprintf(os.Stderr, "warning: %v; until `starter serve` has done so, only this state folder knows of it\n", err)
		}
		// The rest would each wait as long, or cost another refused login.
		if code := machine.CodeOf(err); late || code == machine.HypervisorUnreachable || code == machine.HypervisorLoginFailed {
			return
		}
	}
}

func showUpgrade(report upgrade.Report) {
	if len(report.Restarted) > 0 {
		fmt.Fprintf(os.Stderr, "Upgraded the state folder: restarted %d of an older Muster's workflows. Those that were paused still are.\n", len(report.Restarted))
	}
	for _, warning := range report.Warnings {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
}
