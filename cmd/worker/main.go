// Command worker does Muster's work for an external Temporal. It holds the
// configuration and the credentials; any number may run.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/control"
	"example.com/muster/internal/secrets"
	"example.com/muster/internal/shutdown"
	"example.com/muster/internal/telemetry"
	"example.com/muster/internal/version"
	"example.com/muster/machine"
	"example.com/muster/workers/observe"
	"example.com/muster/workers/supervisor"
	"example.com/muster/workflows"
)

// workerCommand holds the flags. The work is done in package supervisor.
type workerCommand struct {
	options   supervisor.Options
	logFormat string
	// started is set once the settings have been accepted.
	started bool
}

func main() {
	ctx := shutdown.OnSignal()
	c := new(workerCommand)
	err := c.command().ExecuteContext(ctx)
	os.Exit(shutdown.DaemonExit(ctx, "worker", err, c.started))
}

func (c *workerCommand) command() *cobra.Command {
	command := &cobra.Command{
		Use:   "worker",
		Short: "Do Muster's work for the Temporal at TEMPORAL_ADDRESS",
		Long: `Takes work from its task queues until it is signalled. It takes none until its
configuration can be read and its secrets resolve, and says what is missing. It
reads the configuration again whenever that has changed.

It connects as Temporal's standard settings say: TEMPORAL_ADDRESS,
TEMPORAL_NAMESPACE, TEMPORAL_API_KEY, TEMPORAL_TLS_*.`,
		Version:       version.Current().String(),
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE:          c.run,
	}
	flags := command.Flags()
	flags.StringVarP(&c.options.ConfigDir, "config-dir", "c", "/etc/salt", "salt-cloud's configuration `folder`")
	flags.StringVar(&c.options.Listen, "listen", "", "serve /healthz and /readyz on this `address`, such as :8080")
	flags.StringSliceVar(&c.options.Queues, "task-queue", []string{workflows.TaskQueue}, "take work from this `queue`; may be repeated")
	flags.DurationVar(&c.options.DrainTimeout, "drain-timeout", 20*time.Second, "how long a busy step may go on after SIGTERM, before it is handed over")
	flags.StringVar(&c.options.InjectedDir, "expect-injected", "", "take no work until Vault's injector has put files in this `folder`")
	flags.StringVar(&c.logFormat, "log-format", telemetry.DefaultLogFormat(), telemetry.LogFormatUsage)
	return command
}

func (c *workerCommand) run(command *cobra.Command, _ []string) error {
	if err := c.checkFlags(); err != nil {
		return err
	}
	daemon, err := observe.StartDaemon(command.Context(), "muster-worker", c.logFormat)
	if err != nil {
		return err
	}
	defer daemon.Close()
	c.started = true
	return supervisor.Run(command.Context(), c.options, daemon)
}

// checkFlags also sorts the queues, and makes the configuration folder's path absolute.
func (c *workerCommand) checkFlags() (err error) {
	o := &c.options
	if control.RemoteAddress() == "" {
		return errors.New("TEMPORAL_ADDRESS is not set; without an external Temporal, use `starter serve`")
	}
	if o.DrainTimeout < 0 {
		return errors.New("--drain-timeout must not be negative")
	}
	o.Queues = slices.Compact(slices.Sorted(slices.Values(o.Queues)))
	if len(o.Queues) == 0 {
		return errors.New("--task-queue is empty")
	}
	for _, queue := range o.Queues {
		if err := machine.CheckName(queue); err != nil {
			return fmt.Errorf("--task-queue %q is no name for a task queue: %w", queue, err)
		}
	}
	// What the injector has failed to deliver may be the configuration itself.
	if o.InjectedDir == "" || secrets.HasFiles(o.InjectedDir) {
		if _, err := cloudconfig.Load(o.ConfigDir); err != nil {
			return err
		}
	}
	o.ConfigDir, err = filepath.Abs(o.ConfigDir)
	return err
}
