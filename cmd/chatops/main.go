// Command chatops is Muster's chat gateway: a client of Temporal that holds no
// state, and no credential for a hypervisor or a guest. Any number may run.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/shutdown"
	"example.com/muster/internal/telemetry"
	"example.com/muster/internal/version"
	"example.com/muster/workers/observe"
)

type flags struct {
	configDir string
	stateDir  string
	logFormat string
}

func main() {
	var f flags
	// Until the settings have been accepted, a failure is bad input.
	status := 2
	command := &cobra.Command{
		Use:   "chatops",
		Short: "Take Muster's commands from Slack, and from other bots over HTTP",
		Long: `Serves until it is signalled, as the block muster: chat: says. It needs nothing
else from the configuration folder.

With TEMPORAL_ADDRESS it connects as Temporal's standard settings say. Without,
it joins the "starter serve" of the state folder, and waits while there is none.`,
		Example:       "  chatops -c /etc/salt",
		Version:       version.Current().String(),
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(command *cobra.Command, _ []string) error {
			return run(command.Context(), f, func() { status = 1 })
		},
	}
	command.Flags().StringVarP(&f.configDir, "config-dir", "c", "/etc/salt", "the configuration `folder`")
	command.Flags().StringVar(&f.stateDir, "state-dir", os.Getenv("MUSTER_STATE_DIR"), "the state `folder` of starter serve (MUSTER_STATE_DIR; by default that of the configuration folder)")
	command.Flags().StringVar(&f.logFormat, "log-format", telemetry.DefaultLogFormat(), telemetry.LogFormatUsage)
	ctx := shutdown.OnSignal()
	err := command.ExecuteContext(ctx)
	if shutdown.HungUp(ctx) {
		err = shutdown.ErrHangUp
		status = shutdown.ExitInterrupted
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chatops:", err)
		os.Exit(status)
	}
}

// run calls accepted once it has found no fault with the settings.
func run(ctx context.Context, f flags, accepted func()) error {
	daemon, err := observe.StartDaemon(ctx, "muster-chatops", f.logFormat)
	if err != nil {
		return err
	}
	defer daemon.Close()
	log := daemon.Log
	folder := &cloudconfig.ChatFolder{Dir: f.configDir}
	settings, err := folder.Load()
	if err != nil {
		return err
	}
	dial, err := dialer(f, log, daemon.Interceptors)
	if err != nil {
		return err
	}
	keys := newKeyring(folder, settings.Slack, log)
	defer keys.close()
	if err := keys.open(ctx); err != nil {
		return err
	}
	accepted()
	if err := daemon.ServeMetrics(); err != nil {
		return err
	}
	return newService(folder, settings, keys, dial, log).serve(ctx)
}
