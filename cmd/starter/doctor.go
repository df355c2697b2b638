package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/control"
	"example.com/muster/internal/display"
	"example.com/muster/internal/doctor/temporalcheck"
	"example.com/muster/machine"
	"example.com/muster/workers"
	"example.com/muster/workflows"
)

// longestWait bounds --wait.
const longestWait = time.Hour

// doctorCommand is `starter doctor`. Package doctor says where each kind of check is made.
type doctorCommand struct {
	site *site
	out  *output

	// These flags are for diagnosing one machine.
	selection selection
	host      string
	// These are for checking the site.
	here   bool
	queues []string
	wait   time.Duration
}

func newDoctorCommand(s *site, out *output) *cobra.Command {
	c := &doctorCommand{site: s, out: out, selection: selection{byName: true}}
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
		RunE: runWith(c.run),
	}
	c.selection.addFlags(command, s)
	flags := command.Flags()
	flags.StringVar(&c.host, "host", "", "examine the machine at this `address`, rather than a VM of ours")
	flags.BoolVar(&c.here, "here", false, "check the site from this process, even if TEMPORAL_ADDRESS is set")
	flags.StringArrayVar(&c.queues, "as-worker", nil, "like --here, but only what a worker of this task `queue` needs; may be repeated")
	flags.DurationVar(&c.wait, "wait", 0, "before checking the site, give Temporal and the workers this `long` to appear")
	return command
}

// inProcess reports whether the flags ask for the site to be checked from this process.
func (c *doctorCommand) inProcess() bool { return c.here || len(c.queues) > 0 }

func (c *doctorCommand) run(ctx context.Context, names []string) error {
	switch {
	case len(names) == 0 && !c.selection.given() && c.host == "":
		return c.checkSite(ctx)
	case len(names) != 1:
		return badinput.Errorf("name one machine to examine; to check the site, give no name, -p, -m or --host")
	case c.inProcess() || c.wait != 0:
		return badinput.Errorf("--here, --as-worker and --wait are for checking the site, which takes no name")
	case c.host != "" && !c.selection.given():
		return badinput.Errorf("--host needs -p PROFILE, for the login")
	}
	return c.diagnoseMachine(ctx, names)
}

func (c *doctorCommand) diagnoseMachine(ctx context.Context, names []string) error {
	entries, err := c.selection.entries(c.site, names)
	if err != nil {
		return err
	}
	entries[0].Request.Host = c.host
	purpose := workflows.DoctorPurpose(entries[0].Request)
	if c.selection.given() {
		if _, err := c.site.checkEntries(entries, purpose); err != nil {
			return err
		}
	}
	return c.site.Connect(ctx, func(ctx context.Context, ctl *control.Controller) error {
		if err := c.site.runner(ctl).Seal(ctx, entries, purpose); err != nil {
			return err
		}
		diagnosis, err := ctl.Doctor(ctx, entries[0].Request)
		if err != nil {
			return err
		}
		return c.report(diagnosis, writeDiagnosis)
	})
}

func (c *doctorCommand) checkSite(ctx context.Context) error {
	if c.wait < 0 || c.wait > longestWait {
		return badinput.Errorf("--wait must be between 0 and 1h")
	}
	for _, queue := range c.queues {
		if err := machine.CheckName(queue); err != nil {
			return badinput.Errorf("--as-worker %.80q is not the name of a task queue: %v", queue, err)
		}
	}
	var checks []machine.Check
	switch {
	case !c.site.Remote() && len(c.queues) > 0:
		return badinput.Errorf("--as-worker needs TEMPORAL_ADDRESS, as a worker does")
	case !c.site.Remote():
		if c.wait > 0 {
			warn("--wait has no effect: without TEMPORAL_ADDRESS there is no worker to wait for")
		}
		here := c.checkHere(ctx)
		checks = append(temporalcheck.Embedded(ctx, c.site), <-here...)
	case c.inProcess() && c.wait == 0:
		here := c.checkHere(ctx)
		checks = append(temporalcheck.AsWorker(ctx, 0, c.site.Interceptors...), <-here...)
	case c.inProcess():
		// A new pod's network rules may come late. Once Temporal answers, they are there.
		checks = temporalcheck.AsWorker(ctx, c.wait, c.site.Interceptors...)
		checks = append(checks, <-c.checkHere(ctx)...)
	default:
		checks = temporalcheck.ThroughWorkers(ctx, c.wait, c.site.Interceptors...)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return c.report(machine.Diagnosis{Checks: checks}, writeSiteChecks)
}

// checkHere checks the site from this process. It does so in the background, so that
// Temporal can be checked in the same time.
func (c *doctorCommand) checkHere(ctx context.Context) <-chan []machine.Check {
	checks := make(chan []machine.Check, 1)
	go func() {
		checks <- workers.NewDoctor(c.site.ConfigDir).Examine(ctx, temporalcheck.TimeLimit, c.queues...)
	}()
	return checks
}

// report writes the checks, and fails if one of them did.
func (c *doctorCommand) report(diagnosis machine.Diagnosis, text func(io.Writer, machine.Diagnosis)) error {
	if err := c.out.write(diagnosis, func(w io.Writer) { text(w, diagnosis) }); err != nil {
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

// writeSiteChecks makes no columns, as some names are long paths. It ends with the
// failures' names, which is the part of a Job's log that is seen first.
func writeSiteChecks(w io.Writer, diagnosis machine.Diagnosis) {
	var (
		failed    []string
		unchecked int
	)
	for _, check := range diagnosis.Checks {
		lines := strings.Split(check.Detail, "\n")
		fmt.Fprintf(w, "%-4s  %s: %s\n", verdictOf(check), display.OneLine(check.Name), display.OneLine(lines[0]))
		for _, line := range lines[1:] {
			fmt.Fprintf(w, "      %s\n", display.OneLine(line))
		}
		if !check.OK {
			failed = append(failed, fmt.Sprintf("%s (%s)", display.OneLine(check.Name), check.Fault))
		} else if check.NotChecked {
			unchecked++
		}
	}
	fmt.Fprintf(w, "\n%d passed, %d not checked, %d failed", len(diagnosis.Checks)-unchecked-len(failed), unchecked, len(failed))
	if len(failed) > 0 {
		fmt.Fprint(w, ": ", strings.Join(failed, "; "))
	}
	fmt.Fprintln(w)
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
