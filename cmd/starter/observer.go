package main

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/display"
	"example.com/muster/internal/telemetry"
	"example.com/muster/workers/observe"
)

// observer holds a command's traces, metrics and log.
type observer struct {
	logFormat string
	// log is set only for serve. The other commands show their progress instead.
	log *slog.Logger
	// telemetry is nil for a command that uses no network.
	telemetry *telemetry.Telemetry
	// endSpan ends the command's span, and is nil if it has none.
	endSpan func(fault string)
}

func (o *observer) addFlags(root *cobra.Command) {
	root.PersistentFlags().StringVar(&o.logFormat, "log-format", telemetry.DefaultLogFormat(), "for serve, "+telemetry.LogFormatUsage)
	completeWords(root, "log-format", "text", "json")
}

// start starts telemetry, adds it to the site's Temporal client, and puts the command's
// span into its context.
func (o *observer) start(command *cobra.Command, s *site, level slog.Level) error {
	log, err := telemetry.NewLogger(os.Stderr, o.logFormat, level)
	if err != nil {
		return badinput.Mark(err)
	}
	_, verbs, _ := strings.Cut(command.CommandPath(), " ")
	verb, _, _ := strings.Cut(verbs, " ")
	if slices.Contains([]string{"validate", "version", "lab", "ui", "help", "completion", cobra.ShellCompRequestCmd}, verb) {
		return nil
	}
	stderr := os.Stderr // main restores os.Stderr, and -l must also silence warnings after that
	report := func(message string) { fmt.Fprintln(stderr, "warning:", display.Clean(message)) }
	if verb == "serve" {
		o.log = log
		report = func(message string) { log.Warn(message) }
	}
	if o.telemetry, err = telemetry.Start(command.Context(), "muster-starter", report); err != nil {
		return badinput.Mark(err)
	}
	if verb == "serve" {
		s.Interceptors = observe.Interceptors(o.telemetry, o.log)
		s.WhileOpen = o.collect
		o.telemetry.Metrics.WorkerBegan()
		return o.telemetry.ServeMetrics()
	}
	var relayed *slog.Logger
	// The demo has a state folder of its own, and doctor must not wait for a serve that is frozen.
	if dir, err := s.StateFolder(); err == nil && !s.Remote() && verb != "demo" && verb != "doctor" {
		relayed = o.telemetry.RelayTo(dir)
	}
	s.Interceptors = observe.Interceptors(o.telemetry, relayed)
	if !s.Remote() {
		// If a daemon already has the port, the command serves no metrics.
		_ = o.telemetry.ServeMetrics()
	}
	ctx, end := o.telemetry.Command(command.Context(), command.CommandPath())
	command.SetContext(ctx)
	o.endSpan = end
	return nil
}

// collect makes serve log and count the work of the other commands on its state folder.
func (o *observer) collect(stateDir string) (stop func()) {
	stop, err := o.telemetry.Collect(stateDir, o.log)
	if err != nil {
		o.log.Warn(err.Error())
		return func() {}
	}
	return stop
}

// finish ends the command's span, and flushes the telemetry.
func (o *observer) finish(status int) {
	if o.endSpan != nil {
		fault := ""
		if status != 0 {
			fault = "exit-status-" + strconv.Itoa(status)
		}
		o.endSpan(fault)
	}
	if o.telemetry != nil {
		o.telemetry.Close()
	}
}
