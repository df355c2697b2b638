package main

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/interceptor"

	"example.com/muster/internal/display"
	"example.com/muster/internal/telemetry"
	"example.com/muster/workers/observe"
)

// observation is a command's traces, metrics and log.
type observation struct {
	logFormat string
	// log is nil but in serve: the other commands show their progress instead.
	log *slog.Logger
	// The rest is nil in a command that uses no network.
	telemetry    *telemetry.Telemetry
	interceptors []interceptor.ClientInterceptor
	endCommand   func(fault string)
}

// observe starts telemetry, and puts the command's span into its context.
func (a *app) observe(command *cobra.Command) error {
	o := &a.observation
	log, err := telemetry.NewLogger(os.Stderr, o.logFormat, a.slogLevel())
	if err != nil {
		return badInput{err}
	}
	_, verbs, _ := strings.Cut(command.CommandPath(), " ")
	verb, _, _ := strings.Cut(verbs, " ")
	if slices.Contains([]string{"validate", "version", "lab", "ui", "help", "completion", cobra.ShellCompRequestCmd}, verb) {
		return nil
	}
	stderr := os.Stderr // as -l has it, also for a warning at the exit
	report := func(message string) { fmt.Fprintln(stderr, "warning:", display.Clean(message)) }
	if verb == "serve" {
		o.log = log
		report = func(message string) { log.Warn(message) }
	}
	if o.telemetry, err = telemetry.Start(command.Context(), "muster-starter", report); err != nil {
		return badInput{err}
	}
	if verb == "serve" {
		o.interceptors = observe.Interceptors(o.telemetry, o.log)
		o.telemetry.Metrics.WorkerBegan()
		return o.telemetry.ServeMetrics()
	}
	var relayed *slog.Logger
	// The demo has a folder of its own, and doctor no time for a serve that is frozen.
	if dir, err := a.stateFolder(); err == nil && !a.remote() && verb != "demo" && verb != "doctor" {
		relayed = o.telemetry.RelayTo(dir)
	}
	o.interceptors = observe.Interceptors(o.telemetry, relayed)
	if !a.remote() {
		// Beside a daemon that has the port, a command goes without.
		_ = o.telemetry.ServeMetrics()
	}
	ctx, end := o.telemetry.Command(command.Context(), command.CommandPath())
	command.SetContext(ctx)
	o.endCommand = end
	return nil
}

// collect has serve log and count the work of the state folder's other commands.
func (o *observation) collect(stateDir string) (stop func()) {
	if o.log == nil {
		return func() {}
	}
	stop, err := o.telemetry.Collect(stateDir, o.log)
	if err != nil {
		o.log.Warn(err.Error())
		return func() {}
	}
	return stop
}

// finish sends what is left.
func (o *observation) finish(status int) {
	if o.endCommand != nil {
		fault := ""
		if status != 0 {
			fault = "exit-status-" + strconv.Itoa(status)
		}
		o.endCommand(fault)
	}
	if o.telemetry != nil {
		o.telemetry.Close()
	}
}
