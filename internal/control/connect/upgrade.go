package connect

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"example.com/muster/activities"
	"example.com/muster/internal/control"
	"example.com/muster/internal/embedded"
	"example.com/muster/internal/upgrade"
	"example.com/muster/machine"
)

// leaseWriteTimeout is how long a hypervisor that is down may hold up the first command after an upgrade.
const leaseWriteTimeout = 30 * time.Second

// upgradeRuns restarts the runs that an older release left open in a state folder. upgraded is
// when the folder was upgraded, or zero if it never was. Temporal's list may not yet show runs
// that were started just before a kill, so it goes on searching until stop is called.
func (t Target) upgradeRuns(ctx context.Context, c *control.Controller, upgraded time.Time) (stop func(), err error) {
	if upgraded.IsZero() {
		return func() {}, nil
	}
	migration := &upgrade.Migration{
		Temporal:    c.Temporal,
		Namespace:   embedded.Namespace,
		Scope:       upgrade.Machines(),
		Before:      upgraded,
		OnRestarted: func(ctx context.Context, restarted []string) { t.writeLeases(ctx, c, restarted) },
	}
	report, err := migration.RunIfDue(ctx)
	t.showUpgrade(report)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	// A later search that fails is made again, by this command or the next.
	watching.Go(func() { migration.Watch(ctx, func(report upgrade.Report, _ error) { t.showUpgrade(report) }) })
	return func() {
		cancel()
		watching.Wait()
	}, nil
}

// writeLeases moves the restarted leases into their markers at once, as it may be long before a
// worker handles them. A lease that it misses is written by the next run that finds its VM.
func (t Target) writeLeases(ctx context.Context, c *control.Controller, restarted []string) {
	for _, id := range restarted {
		name, isLease := strings.CutPrefix(id, activities.LeaseID(""))
		if !isLease {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, leaseWriteTimeout)
		err := c.WriteCarriedLeases(limited, []string{name})
		late := limited.Err() != nil
		cancel()
		if err != nil {
			fmt.Fprintf(t.Notices, "warning: %v; until `starter serve` has done so, only this state folder knows of it\n", err)
		}
		// The rest would each wait as long, or cost another refused login.
		if code := machine.CodeOf(err); late || code == machine.HypervisorUnreachable || code == machine.HypervisorLoginFailed {
			return
		}
	}
}

func (t Target) showUpgrade(report upgrade.Report) {
	if len(report.Restarted) > 0 {
		fmt.Fprintf(t.Notices, "Upgraded the state folder: restarted %d of an older Muster's workflows. Those that were paused still are.\n", len(report.Restarted))
	}
	for _, warning := range report.Warnings {
		fmt.Fprintln(t.Notices, "warning:", warning)
	}
}
