package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/muster/internal/control"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

type runStatus struct {
	Name       string            `json:"name"`
	Status     string            `json:"status"`
	Phase      machine.Phase     `json:"phase"`
	Address    string            `json:"address"`
	Workflow   string            `json:"workflow"`
	Profile    string            `json:"profile"`
	Provider   string            `json:"provider"`
	WaitingFor string            `json:"waiting_for,omitempty"`
	Started    time.Time         `json:"started,omitzero"`
	Ended      time.Time         `json:"ended,omitzero"`
	Failure    *machine.Failure  `json:"failure,omitempty"`
	Warnings   []string          `json:"warnings,omitempty"`
	Requester  machine.Person    `json:"requester,omitzero"`
	Approval   *machine.Approval `json:"approval,omitempty"`
	Lease      *machine.Lease    `json:"lease,omitempty"`
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Show each machine's latest run",
		Long: `Shows what Temporal remembers: runs that are running, queued or paused, and
how the others ended. It advances none. Leases come from the VMs' markers, so a
leased machine is shown even if this Temporal has no run of it.
To learn whether a minion answers now, use "doctor" or "up".`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, names []string) error { return a.status(command.Context(), names) },
	}
}

func (a *app) status(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := checkName(name); err != nil {
			return err
		}
	}
	if !a.hasRuns() {
		// Reading the markers takes a Temporal, but status must leave no state folder behind.
		scratch, err := os.MkdirTemp("", "muster-status-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		a.stateDir = scratch
	}
	var statuses []runStatus
	err := a.withTemporal(ctx, func(ctx context.Context, c connection) (err error) {
		statuses, err = readStatuses(ctx, c, names)
		return err
	})
	if err != nil {
		return err
	}
	document := struct {
		Machines []runStatus `json:"machines"`
	}{statuses}
	return a.write(document, func(w io.Writer) { writeStatuses(w, statuses, len(names) > 0) })
}

// readStatuses has the latest run of each machine, and then the leased machines whose
// runs this Temporal does not have.
func readStatuses(ctx context.Context, c connection, names []string) ([]runStatus, error) {
	markers, err := c.ReadLeases(ctx, names)
	if err != nil {
		return nil, err
	}
	if markers.Unread != nil {
		warn("a lease may be missing or out of date, as not every marker could be read: " + markers.Unread.Message)
	}
	withRuns := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		if _, leased := markers.Leased[workflows.Key(name)]; !leased {
			return false
		}
		_, err := c.Describe(ctx, name)
		return errors.Is(err, control.ErrNoRun)
	})
	var runs []control.Run
	if len(names) == 0 || len(withRuns) > 0 {
		if runs, err = findRuns(ctx, c, withRuns, false); err != nil {
			return nil, err
		}
	}
	known, err := knownLeases(ctx, c, runNames(runs))
	if err != nil {
		return nil, err
	}
	statuses := []runStatus{}
	withoutRuns := maps.Clone(markers.Leased)
	for i, state := range statesOf(ctx, c, runs) {
		status := statusOf(runs[i], state)
		key := workflows.Key(status.Name)
		delete(withoutRuns, key)
		status.Lease = markers.LeaseOf(status.Name, known[key])
		// One that was over before the run began says nothing about it.
		if lease := status.Lease; lease != nil && !lease.Closed.IsZero() && !lease.Closed.After(status.Started) {
			status.Lease = nil
		}
		statuses = append(statuses, status)
	}
	for _, key := range slices.Sorted(maps.Keys(withoutRuns)) {
		statuses = append(statuses, statusOfListed(withoutRuns[key]))
	}
	var shown []machine.Lease
	for _, status := range statuses {
		if status.Lease != nil {
			shown = append(shown, *status.Lease)
		}
	}
	warnOfLeases(ctx, c, shown)
	return statuses, nil
}

// knownLeases returns what Temporal has of the named machines' leases, by workflows.Key.
// For a few names it has those that ended too. For many it takes one call.
func knownLeases(ctx context.Context, c connection, names []string) (map[string]machine.Lease, error) {
	if len(names) > mostNamed {
		return c.KnownLeases(ctx)
	}
	leases := map[string]machine.Lease{}
	for _, name := range names {
		lease, found, err := c.KnownLease(ctx, name)
		if err != nil {
			return nil, err
		}
		if found {
			leases[workflows.Key(name)] = lease
		}
	}
	return leases, nil
}

func statusOfListed(listed machine.Listed) runStatus {
	return runStatus{
		Name: listed.Name, Status: string(listed.Status), Phase: listed.Phase, Address: listed.Address,
		Profile: listed.Profile, Provider: listed.Provider, Lease: listed.Lease,
	}
}

func statusOf(run control.Run, state string) runStatus {
	status := runStatus{
		Name: run.Name, Status: state, Phase: run.Phase(), Address: run.Address,
		Workflow: run.Workflow, Profile: run.Profile, Provider: run.Provider,
		WaitingFor: run.Doing, Started: run.Started, Ended: run.Ended, Warnings: run.Warnings,
		Requester: run.Requester, Approval: run.Approval,
	}
	if run.Result != nil {
		status.Phase = run.Result.Phase
		status.Failure = run.Result.Failure
	}
	return status
}

func writeStatuses(w io.Writer, statuses []runStatus, inFull bool) {
	if len(statuses) == 0 {
		fmt.Fprintln(w, "No runs.")
		return
	}
	fmt.Fprintln(w, "NAME\tSTATUS\tPHASE\tPROFILE\tADDRESS\tSTARTED\tDETAIL")
	for _, s := range statuses {
		detail := s.WaitingFor
		if s.Failure != nil {
			detail = string(s.Failure.Code)
		}
		if s.Lease != nil && s.Lease.State != machine.LeaseEnded {
			detail = strings.TrimPrefix(detail+"; "+leaseText(*s.Lease), "; ")
		}
		started := ""
		if !s.Started.IsZero() {
			started = localTime(s.Started)
		}
		display.Row(w, s.Name, s.Status, string(s.Phase), s.Profile, s.Address, started, detail)
	}
	if !inFull {
		return
	}
	for _, s := range statuses {
		writeTerms(w, s)
		display.Failure(w, s.Name, s.Failure)
		for _, warning := range s.Warnings {
			fmt.Fprintf(w, "%s: warning: %s\n", display.OneLine(s.Name), display.OneLine(warning))
		}
	}
}

// writeTerms says who asked, who decided on what, and what became of the lease.
func writeTerms(w io.Writer, s runStatus) {
	say := func(text string) { fmt.Fprintf(w, "%s: %s\n", display.OneLine(s.Name), display.OneLine(text)) }
	if s.Requester != (machine.Person{}) {
		say("requested by " + s.Requester.String())
	}
	if s.Approval != nil {
		say(approvalText(*s.Approval))
		fmt.Fprintln(w, display.Indent("  ", strings.Join(s.Approval.Plan, "\n")))
	}
	if s.Lease != nil && s.Lease.State == machine.LeaseEnded {
		say(leaseText(*s.Lease))
	}
}
