// Command chatops is Muster's chat gateway: a client of Temporal that holds no
// state, and no credential for a hypervisor or a guest. Any number may run.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"example.com/muster/internal/chat/server"
	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/shutdown"
	"example.com/muster/internal/telemetry"
	"example.com/muster/internal/version"
	"example.com/muster/workers/observe"
)

// chatopsCommand holds the flags. The work is done in package server.
type chatopsCommand struct {
	configDir string
	stateDir  string
	logFormat string
	// started is set once the settings have been accepted.
	started bool
}

func main() {
	ctx := shutdown.OnSignal()
	c := new(chatopsCommand)
	err := c.command().ExecuteContext(ctx)
	os.Exit(shutdown.DaemonExit(ctx, "chatops", err, c.started))
}

func (c *chatopsCommand) command() *cobra.Command {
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
		RunE:          c.run,
	}
	flags := command.Flags()
	flags.StringVarP(&c.configDir, "config-dir", "c", "/etc/salt", "the configuration `folder`")
	flags.StringVar(&c.stateDir, "state-dir", os.Getenv("MUSTER_STATE_DIR"),
		"the state `folder` of starter serve (MUSTER_STATE_DIR; by default that of the configuration folder)")
	flags.StringVar(&c.logFormat, "log-format", telemetry.DefaultLogFormat(), telemetry.LogFormatUsage)
	return command
}

func (c *chatopsCommand) run(command *cobra.Command, _ []string) error {
	ctx := command.Context()
	daemon, err := observe.StartDaemon(ctx, "muster-chatops", c.logFormat)
	if err != nil {
		return err
	}
	defer daemon.Close()
	folder := &cloudconfig.ChatFolder{Dir: c.configDir}
	settings, err := folder.Load()
	if err != nil {
		return err
	}
	dial, err := c.dialer(daemon.Log, daemon.Interceptors)
	if err != nil {
		return err
	}
	chatServer, err := server.New(ctx, folder, settings, dial, daemon.Log)
	if err != nil {
		return err
	}
	defer chatServer.Close()
	c.started = true
	if err := daemon.ServeMetrics(); err != nil {
		return err
	}
	return chatServer.Serve(ctx)
}
