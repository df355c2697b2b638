// Command starter turns VM templates into Salt minions that answer.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/display"
	"example.com/muster/internal/shutdown"
	"example.com/muster/internal/telemetry"
	"example.com/muster/internal/version"
	"example.com/muster/machine"
)

// The exit statuses.
const (
	exitFailed      = 1
	exitBadInput    = 2
	exitInterrupted = shutdown.ExitInterrupted
	// exitClosedPipe is what a shell shows for a program that SIGPIPE has ended.
	exitClosedPipe = 141
)

// exitStatus ends a command that has already said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// badInput is a mistake in what the user asked for, found before any change.
type badInput struct{ error }

func badInputf(format string, args ...any) error { return badInput{fmt.Errorf(format, args...)} }

// app holds the flags that every command has.
type app struct {
	configDir string
	stateDir  string
	logLevel  string
	output
	cloud       cloudFlags
	observation observation
	// embeddedOnly makes the command ignore TEMPORAL_ADDRESS.
	embeddedOnly bool
	// unbound is set by a command that touches no run, and so may have any configuration folder.
	unbound bool
	// servesUntilStopped is set by a command that has no end of its own.
	servesUntilStopped bool
	// parsed is set once cobra has accepted the command line.
	parsed bool
}

func main() {
	ctx := shutdown.OnSignal()
	a := new(app)
	stderr := os.Stderr
	root := a.rootCommand()
	if speaksSaltCloud(os.Args[1:]) {
		root.ResetCommands()
		root.CompletionOptions.DisableDefaultCmd = true
	}
	command, err := root.ExecuteContextC(ctx)
	os.Stderr = stderr // which -l may have silenced
	status := a.exitStatus(ctx, command, err)
	a.observation.finish(status)
	os.Exit(status)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "starter",
		Short: "Turn VM templates into Salt minions that answer",
		Long: `Muster clones a VM template, customizes it, installs Salt and accepts its key,
and says "ready" only when the minion answers. It reads salt-cloud's own files.

With no command it takes salt-cloud's flags, so it can stand in for salt-cloud.

Exit status: 0 all done, 1 a machine or check failed, 2 bad input with nothing
changed, 130 interrupted, 141 nothing was reading the result.`,
		Example:       "  starter demo\n  starter up -p proxmox-windows desktop.example.com\n  starter -m inframap.conf -P -y",
		Version:       version.Current().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          cobra.ArbitraryArgs,
		RunE:          a.saltCloud,

		SuggestionsMinimumDistance: 2,
		PersistentPreRunE: func(command *cobra.Command, args []string) error {
			if err := command.ValidateRequiredFlags(); err != nil {
				return err
			}
			if err := refuseMistypedCommand(command, args); err != nil {
				return err
			}
			a.parsed = true
			a.chooseSite(command)
			if err := a.applyLogLevel(command); err != nil {
				return err
			}
			if err := a.prepare(command); err != nil {
				return err
			}
			return a.observe(command)
		},
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&a.configDir, "config-dir", "c", cmp.Or(os.Getenv("SALT_CONFIG_DIR"), "/etc/salt"), "salt-cloud's configuration `folder` (SALT_CONFIG_DIR)")
	flags.StringVar(&a.stateDir, "state-dir", os.Getenv("MUSTER_STATE_DIR"), "the embedded Temporal's `folder` (MUSTER_STATE_DIR; by default one per configuration folder)")
	flags.StringVarP(&a.logLevel, "log-level", "l", "warning", "a `level` of Salt's; error, critical and quiet hide progress and warnings")
	flags.StringVar(&a.observation.logFormat, "log-format", telemetry.DefaultLogFormat(), "for serve, "+telemetry.LogFormatUsage)
	a.addFlags(root)
	a.addCloudFlags(root)
	root.SetGlobalNormalizationFunc(usualSpelling)
	completeFolders(root, "config-dir", "state-dir")
	completeWords(root, "log-level", logLevels()...)
	completeWords(root, "log-format", "text", "json")
	root.AddCommand(
		a.demoCommand(), a.upCommand(), a.planCommand(), a.validateCommand(), a.destroyCommand(), a.enrollCommand(), a.adoptCommand(),
		a.statusCommand(), a.listCommand(), a.resumeCommand(), a.cancelCommand(), a.doctorCommand(),
		a.approveCommand(), a.denyCommand(), a.extendCommand(),
		a.uiCommand(), a.serveCommand(), a.labCommand(), a.versionCommand(),
	)
	return root
}

// exitStatus reports err, if that is still to be done.
func (a *app) exitStatus(ctx context.Context, command *cobra.Command, err error) int {
	if err == nil && a.servesUntilStopped && shutdown.HungUp(ctx) {
		fmt.Fprintln(os.Stderr, "starter:", shutdown.ErrHangUp)
		return exitInterrupted
	}
	if err == nil {
		return 0
	}
	if errors.Is(err, errClosedPipe) {
		fmt.Fprintln(os.Stderr, "starter:", err)
		return exitClosedPipe
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if ctx.Err() != nil {
		fmt.Fprintln(os.Stderr, "Interrupted.")
		return exitInterrupted
	}
	if !a.parsed {
		fmt.Fprintf(os.Stderr, "starter: %v\nSee `%s --help`.\n", err, command.CommandPath())
		return a.refuseInput(machine.Fail(machine.BadInput, "%v", err).WithRemedy("See `%s --help`.", command.CommandPath()))
	}
	message := err.Error()
	refusal := machine.Fail(machine.BadInput, "%s", message).WithRemedy("Correct that and try again. Nothing was changed.")
	if failure, ok := errors.AsType[*machine.Failure](err); ok {
		refusal = failure
		message = failure.Message + "\n" + failure.Remedy
	}
	fmt.Fprintln(os.Stderr, "starter:", display.Clean(message))
	_, problems := errors.AsType[cloudconfig.Problems](err)
	if _, bad := errors.AsType[badInput](err); bad || problems || machine.CodeOf(err) == machine.BadInput {
		return a.refuseInput(refusal)
	}
	return exitFailed
}

// refuseInput gives a program that asked for JSON or YAML the reason in that form.
func (a *app) refuseInput(reason *machine.Failure) int {
	// Bad input may be found before the format has been taken from its flag.
	a.format = cmp.Or(a.format, display.Format(a.outputter))
	if !a.written && (a.format == display.JSON || a.format == display.YAML) {
		document := struct {
			Error *machine.Failure `json:"error"`
		}{reason}
		_ = a.write(document, nil) // stderr has the reason too
	}
	return exitBadInput
}

func warn(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "warning:", display.Clean(warning))
	}
}
