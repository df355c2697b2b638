package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.temporal.io/sdk/client"
	"golang.org/x/sys/unix"

	"example.com/muster/internal/control"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
	"example.com/muster/workers"
)

// longestWait bounds --wait.
const longestWait = time.Hour

// siteFlags are doctor's flags for checking the site.
type siteFlags struct {
	here   bool
	queues []string
	wait   time.Duration
}

func (f *siteFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&f.here, "here", false, "check the site from this process, even if TEMPORAL_ADDRESS is set")
	flags.StringArrayVar(&f.queues, "as-worker", nil, "like --here, but only what a worker of this task `queue` needs; may be repeated")
	flags.DurationVar(&f.wait, "wait", 0, "before checking the site, give Temporal and the workers this `long` to appear")
}

func (f *siteFlags) inProcess() bool { return f.here || len(f.queues) > 0 }

func (f *siteFlags) given() bool { return f.inProcess() || f.wait != 0 }

func (f *siteFlags) check() error {
	if f.wait < 0 || f.wait > longestWait {
		return badInputf("--wait must be between 0 and 1h")
	}
	for _, queue := range f.queues {
		if err := machine.CheckName(queue); err != nil {
			return badInputf("--as-worker %.80q is not the name of a task queue: %v", queue, err)
		}
	}
	return nil
}

// checkSite is doctor with no name.
func (a *app) checkSite(ctx context.Context, flags siteFlags) error {
	if err := flags.check(); err != nil {
		return err
	}
	var checks []machine.Check
	switch {
	case !a.remote() && len(flags.queues) > 0:
		return badInputf("--as-worker needs TEMPORAL_ADDRESS, as a worker does")
	case !a.remote():
		if flags.wait > 0 {
			warn("--wait has no effect: without TEMPORAL_ADDRESS there is no worker to wait for")
		}
		site := a.examineHere(ctx, nil)
		checks = append(a.checkEmbedded(ctx), <-site...)
	case flags.inProcess() && flags.wait == 0:
		site := a.examineHere(ctx, flags.queues)
		checks = append(control.CheckAsWorker(ctx, 0, a.observation.interceptors...), <-site...)
	case flags.inProcess():
		// A new pod's network rules may come late. Once Temporal answers, they are there.
		checks = control.CheckAsWorker(ctx, flags.wait, a.observation.interceptors...)
		checks = append(checks, <-a.examineHere(ctx, flags.queues)...)
	default:
		checks = control.CheckThroughWorkers(ctx, flags.wait, a.observation.interceptors...)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return a.report(machine.Diagnosis{Checks: checks}, writeSiteChecks)
}

// examineHere works in the background, beside the checks of Temporal.
func (a *app) examineHere(ctx context.Context, queues []string) <-chan []machine.Check {
	checks := make(chan []machine.Check, 1)
	go func() { checks <- workers.NewDoctor(a.configDir).Examine(ctx, control.CheckupTime, queues...) }()
	return checks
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

// checkEmbedded starts no worker, so it advances no paused run, and it creates no
// state folder.
func (a *app) checkEmbedded(ctx context.Context) []machine.Check {
	ctx, cancel := context.WithTimeout(ctx, control.CheckupTime)
	defer cancel()
	unusable := func(fault machine.Fault, err error) []machine.Check {
		return []machine.Check{
			fault.Failed("the embedded Temporal cannot be used: "+err.Error(), "Put that right, or name another folder with --state-dir.").Named(control.TemporalCheck),
			machine.SkippedBecauseOf(control.TemporalCheck).Named(control.AttributesCheck),
		}
	}
	usable := func(temporal, attributes machine.Check) []machine.Check {
		return []machine.Check{
			temporal.Named(control.TemporalCheck), attributes.Named(control.AttributesCheck),
			machine.Passed("each command is its own worker, as TEMPORAL_ADDRESS is not set").Named("worker"),
		}
	}
	dir, err := a.stateFolder()
	if err != nil {
		return unusable(machine.ConfigurationFault, err)
	}
	if !a.hasRuns() {
		if err := mayCreate(dir); err != nil {
			return unusable(machine.PermissionFault, err)
		}
		return usable(machine.Passed("embedded; the first run will keep its state in %s", dir), machine.Passed("they are made with the state folder"))
	}

	// Opening and closing may each wait for a frozen process that shares the folder.
	found := make(chan []machine.Check, 2)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		err := a.withTemporal(ctx, func(ctx context.Context, c connection) error {
			found <- usable(machine.Passed("embedded, with its state in %s", dir), control.CheckAttributes(ctx, c.Temporal, client.DefaultNamespace))
			return nil
		})
		if err != nil {
			found <- unusable(machine.ServerFault, err)
		}
	}()
	select {
	case <-closed:
	case <-ctx.Done():
	}
	select {
	case checks := <-found:
		return checks
	default:
		return unusable(machine.SilentFault, fmt.Errorf("%s did not open in time; a process that shares it may be stopped", dir))
	}
}

// mayCreate looks at the nearest folder that exists.
func mayCreate(dir string) error {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
			continue
		}
		if err := unix.Access(dir, unix.W_OK); err != nil {
			return fmt.Errorf("%s cannot be written to: %w", dir, err)
		}
		return nil
	}
}
