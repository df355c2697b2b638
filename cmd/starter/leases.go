package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"example.com/muster/internal/control"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

// This file words leases for the commands that show them.

const leasesPaused = "no `starter serve` is running on this state folder, so no lease ends until one is"

// remindOfLeases prints the end of each lease among results, including those that
// an earlier command asked for.
func remindOfLeases(results []machine.Result) {
	var ends []string
	for _, result := range results {
		if result.Lease != nil {
			ends = append(ends, result.Name+" at "+localTime(result.Lease.Ends))
		}
	}
	if len(ends) > 0 {
		fmt.Fprintf(os.Stderr, "To be destroyed when the lease ends: %s. `starter extend NAME 4h` adds time.\n", display.FirstFew(ends))
	}
}

// leaseText describes the state of a lease.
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

// warnOfLeases warns of leases that end soon, and if nothing is running that would end them.
// It skips nil leases.
func warnOfLeases(ctx context.Context, ctl *control.Controller, leases []*machine.Lease) {
	var open, due []string
	for _, lease := range leases {
		if lease == nil || lease.State == machine.LeaseEnded {
			continue
		}
		open = append(open, lease.Name)
		if !time.Now().Before(lease.WarnAt) {
			due = append(due, lease.Name)
		}
	}
	if len(due) > 0 {
		warn("soon to be destroyed, as the lease is ending: " + display.FirstFew(due) + ". `starter extend NAME 4h` adds time")
	}
	if len(open) > 0 && ctl.LeasesPaused(ctx) {
		warn(leasesPaused)
	}
}
