package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/muster/internal/display"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

func (a *app) doctorCommand() *cobra.Command {
	var (
		selected = selection{byName: true}
		host     string
		site     siteFlags
	)
	command := &cobra.Command{
		Use:   "doctor [NAME]",
		Short: "Check the site, or find out why a minion does not answer, changing nothing",
		Long: `With no name, checks within 15 s all that a run needs: Temporal, the workers, Vault
and each secret, each provider with its privileges, each master with its ACL, and
the installers. For a blocked path it names the rule to add. With TEMPORAL_ADDRESS
set, the checks run on a worker, and this host needs no configuration.

With a name, shows the machine's keys on the master, a ping, its service, which of
Salt's roots holds which key, whether it can reach the master, and the ends of its
logs, and names the cause if they show one.

The machine is found from its latest run, or else by its marker. For one that
Muster neither built nor enrolled, give -p PROFILE and --host ADDRESS.`,
		RunE: func(command *cobra.Command, names []string) error {
			if len(names) == 0 && !selected.given() && host == "" {
				return a.checkSite(command.Context(), site)
			}
			if len(names) != 1 {
				return badInputf("name one machine to examine; to check the site, give no name, -p, -m or --host")
			}
			if site.given() {
				return badInputf("--here, --as-worker and --wait are for checking the site, which takes no name")
			}
			if host != "" && !selected.given() {
				return badInputf("--host needs -p PROFILE, for the login")
			}
			entries, err := a.entries(selected, names)
			if err != nil {
				return err
			}
			entries[0].Request.Host = host
			if selected.given() {
				if _, err := a.checkHere(entries, workflows.DoctorPurpose(entries[0].Request)); err != nil {
					return err
				}
			}
			return a.withTemporal(command.Context(), func(ctx context.Context, c connection) error {
				if err := sealForWorkers(ctx, c, entries, workflows.DoctorPurpose(entries[0].Request)); err != nil {
					return err
				}
				return a.doctor(ctx, c, entries[0].Request)
			})
		},
	}
	a.addSelection(command, &selected)
	command.Flags().StringVar(&host, "host", "", "examine the machine at this `address`, rather than a VM of ours")
	site.add(command.Flags())
	return command
}

func (a *app) doctor(ctx context.Context, c connection, request machine.Request) error {
	if request.Profile == "" {
		// The latest run knows a map's overrides, and where a machine was enrolled.
		// One that preflight refused may know nothing but a mistake.
		if run, err := c.Describe(ctx, request.Name); err == nil && run.Workflow != workflows.DestroyName && run.Phase() != machine.Preflight {
			if earlier, err := c.Request(ctx, run); err == nil {
				request = earlier
			}
		}
	}
	diagnosis, err := c.Doctor(ctx, request)
	if err != nil {
		return err
	}
	return a.report(diagnosis, writeDiagnosis)
}

// report writes the checks, and fails if one of them did.
func (a *app) report(diagnosis machine.Diagnosis, text func(io.Writer, machine.Diagnosis)) error {
	if err := a.write(diagnosis, func(w io.Writer) { text(w, diagnosis) }); err != nil {
		return err
	}
	if slices.ContainsFunc(diagnosis.Checks, func(check machine.Check) bool { return !check.OK }) {
		return exitStatus(exitFailed)
	}
	return nil
}

func writeDiagnosis(w io.Writer, diagnosis machine.Diagnosis) {
	for _, check := range diagnosis.Checks {
		fmt.Fprintf(w, "%s\t%s\t%s\n", verdictOf(check), display.OneLine(check.Name), strings.ReplaceAll(display.Clean(check.Detail), "\n", "\n\t\t"))
	}
	if diagnosis.Cause != "" {
		fmt.Fprintf(w, "\nCause: %s\nNext: %s\n", display.Clean(diagnosis.Cause), display.Clean(diagnosis.Remedy))
	}
}

func verdictOf(check machine.Check) string {
	switch {
	case !check.OK:
		return "FAIL"
	case check.NotChecked:
		return "--"
	case check.Warning:
		return "warn"
	}
	return "ok"
}
