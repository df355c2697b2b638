// Command worker does Muster's work for an external Temporal. It holds the
// configuration and the credentials; any number may run.
package main

import (
	"context"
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
	"example.com/muster/workers"
	"example.com/muster/workers/observe"
	"example.com/muster/workflows"
)

// settings are the flags.
type settings struct {
	workers.Options
	listen       string
	drainTimeout time.Duration
	logFormat    string
}

func main() {
	var s settings
	// Until the settings have been accepted, a failure is bad input.
	status := 2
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
		RunE: func(command *cobra.Command, _ []string) error {
			if err := s.check(); err != nil {
				return err
			}
			daemon, err := observe.StartDaemon(command.Context(), "muster-worker", s.logFormat)
			if err != nil {
				return err
			}
			defer daemon.Close()
			status = 1
			return work(command.Context(), s, daemon)
		},
	}
	flags := command.Flags()
	flags.StringVarP(&s.ConfigDir, "config-dir", "c", "/etc/salt", "salt-cloud's configuration `folder`")
	flags.StringVar(&s.listen, "listen", "", "serve /healthz and /readyz on this `address`, such as :8080")
	flags.StringSliceVar(&s.Queues, "task-queue", []string{workflows.TaskQueue}, "take work from this `queue`; may be repeated")
	flags.DurationVar(&s.drainTimeout, "drain-timeout", 20*time.Second, "how long a busy step may go on after SIGTERM, before it is handed over")
	flags.StringVar(&s.InjectedDir, "expect-injected", "", "take no work until Vault's injector has put files in this `folder`")
	flags.StringVar(&s.logFormat, "log-format", telemetry.DefaultLogFormat(), telemetry.LogFormatUsage)
	ctx := shutdown.OnSignal()
	err := command.ExecuteContext(ctx)
	if shutdown.HungUp(ctx) {
		err = shutdown.ErrHangUp
		status = shutdown.ExitInterrupted
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "worker:", err)
		os.Exit(status)
	}
}

func (s *settings) check() (err error) {
	if control.RemoteAddress() == "" {
		return errors.New("TEMPORAL_ADDRESS is not set; without an external Temporal, use `starter serve`")
	}
	if s.drainTimeout < 0 {
		return errors.New("--drain-timeout must not be negative")
	}
	s.Queues = slices.Compact(slices.Sorted(slices.Values(s.Queues)))
	if len(s.Queues) == 0 {
		return errors.New("--task-queue is empty")
	}
	for _, queue := range s.Queues {
		if err := machine.CheckName(queue); err != nil {
			return fmt.Errorf("--task-queue %q is no name for a task queue: %w", queue, err)
		}
	}
	// What the injector has failed to deliver may be the configuration itself.
	if s.InjectedDir == "" || secrets.HasFiles(s.InjectedDir) {
		if _, err := cloudconfig.Load(s.ConfigDir); err != nil {
			return err
		}
	}
	s.ConfigDir, err = filepath.Abs(s.ConfigDir)
	return err
}

func work(ctx context.Context, s settings, daemon *observe.Daemon) error {
	if err := daemon.ServeMetrics(); err != nil {
		return err
	}
	daemon.Metrics.WorkerBegan()
	logger := daemon.Log
	status := newHealth(logger)
	if s.listen != "" {
		stop, err := status.serve(ctx, s.listen)
		if err != nil {
			return err
		}
		defer stop()
	}
	factory := workers.NewFactory(nil, s.Options)
	defer factory.Close()
	temporal := &link{factory: factory, queues: s.Queues, log: logger, interceptors: daemon.Interceptors}
	defer temporal.close()
	(&supervisor{factory: factory, temporal: temporal, site: factory.SiteClaim(), health: status, drainTimeout: s.drainTimeout}).run(ctx)
	return nil
}
