package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

// remindOfLeases tells of each lease on a machine that was just worked on, also of
// one that an earlier command asked for.
func remindOfLeases(results []machine.Result) {
	var ends []string
	for _, result := range results {
		if result.Lease != nil {
			ends = append(ends, result.Name+" at "+localTime(result.Lease.Ends))
		}
	}
	if len(ends) > 0 {
		fmt.Fprintf(os.Stderr, "To be destroyed when the lease ends: %s. `starter extend NAME 4h` adds time.\n", some(ends))
	}
}

// leasesIn returns the leases that the machines have.
func leasesIn(machines []machine.Listed) []machine.Lease {
	var leases []machine.Lease
	for _, listed := range machines {
		if listed.Lease != nil {
			leases = append(leases, *listed.Lease)
		}
	}
	return leases
}

// leaseText says how a lease stands.
func leaseText(lease machine.Lease) string {
	switch left := time.Until(lease.Ends); {
	case lease.State == machine.LeaseEnded:
		return "its lease is over: " + lease.Outcome
	case lease.AfterBuild != "" && left > 0:
		return fmt.Sprintf("its lease ends %s after the build, or at %s if that goes no further", lease.AfterBuild, localTime(lease.Ends))
	case lease.Trouble != "":
		return "its lease ran out at " + localTime(lease.Ends) + ", but " + lease.Trouble
	case left <= 0:
		return "its lease ran out at " + localTime(lease.Ends)
	case !time.Now().Before(lease.WarnAt):
		return fmt.Sprintf("its lease is ending: it is destroyed in %s unless extended", display.Elapsed(left))
	}
	return "its lease ends at " + localTime(lease.Ends)
}

// warnOfLeases tells of those that need somebody's attention.
func warnOfLeases(ctx context.Context, c connection, leases []machine.Lease) {
	var open, due []string
	for _, lease := range leases {
		if lease.State == machine.LeaseEnded {
			continue
		}
		open = append(open, lease.Name)
		if !time.Now().Before(lease.WarnAt) {
			due = append(due, lease.Name)
		}
	}
	if len(due) > 0 {
		warn("soon to be destroyed, as the lease is ending: " + some(due) + ". `starter extend NAME 4h` adds time")
	}
	if len(open) > 0 && c.LeasesPaused(ctx) {
		warn(leasesPaused)
	}
}
