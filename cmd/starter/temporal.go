package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"example.com/muster/internal/control"
	"example.com/muster/internal/embedded"
	"example.com/muster/internal/version"
	"example.com/muster/workers"
	"example.com/muster/workflows"
)

// connection is a command's hold on Temporal.
type connection struct {
	*control.Controller
	// server is nil when Temporal is external.
	server *embedded.Temporal
}

func (a *app) remote() bool { return control.RemoteAddress() != "" && !a.embeddedOnly }

func (a *app) stateFolder() (string, error) {
	if a.stateDir != "" {
		return a.stateDir, nil
	}
	return embedded.DefaultStateDir(a.configDir)
}

// chooseSite lets `status --state-dir` do without -c. A command that can change
// anything never takes its site from the state folder.
func (a *app) chooseSite(command *cobra.Command) {
	given := command.Flags().Changed("config-dir") || os.Getenv("SALT_CONFIG_DIR") != ""
	if command.Name() == "status" && !given && a.stateDir != "" && !a.remote() {
		a.configDir = cmp.Or(embedded.BoundConfigDir(a.stateDir), a.configDir)
	}
}

// hasRuns is false where there is no state folder yet, which a command that only
// looks at runs should not create.
func (a *app) hasRuns() bool {
	dir, err := a.stateFolder()
	return a.remote() || err != nil || embedded.Exists(dir)
}

// withTemporal calls work with the external Temporal, or else the state folder's.
func (a *app) withTemporal(ctx context.Context, work func(context.Context, connection) error) error {
	if a.remote() {
		client, _, err := control.DialRemote(ctx, log.NewStructuredLogger(slog.New(slog.DiscardHandler)), a.observation.interceptors...)
		if err != nil {
			return err
		}
		defer client.Close()
		return work(ctx, connection{Controller: &control.Controller{Temporal: client, Waiting: func(what string) {
			fmt.Fprintln(os.Stderr, "waiting for", what)
		}}})
	}

	stateDir, err := a.stateFolder()
	if err != nil {
		return err
	}
	configDir, err := filepath.Abs(a.configDir)
	if err != nil {
		return err
	}
	// Otherwise the SDK hashes the whole executable at each start.
	worker.SetBinaryChecksum(version.Current().String())
	server, err := embedded.Open(ctx, embedded.Options{StateDir: stateDir, Keywords: workflows.SearchAttributes(), Interceptors: a.observation.interceptors})
	if err != nil {
		return err
	}
	defer func() {
		if err := server.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "warning: closing the state folder:", err)
		}
	}()
	if !a.unbound {
		if err := server.Bind(ctx, embedded.Binding{ConfigDir: configDir, Depends: workflows.DependsOnSite}); err != nil {
			return err
		}
	}
	defer a.observation.collect(stateDir)()
	pool := workers.NewPool(workers.NewFactory(server.Client(), workers.Options{ConfigDir: configDir, LocalMaps: true, Dead: server.Dead}), server.Reclaim)
	defer pool.Close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case err := <-server.Failed():
			cancel(serverFailure{err})
		case <-ctx.Done():
		}
	}()
	c := connection{Controller: &control.Controller{Temporal: server.Client(), Local: pool, Dead: server.Dead}, server: server}
	stopUpgrading := func() {}
	// A restarted run's history no longer shows its configuration folder, so Bind comes first.
	if !a.unbound {
		stopUpgrading, err = upgradeRuns(ctx, c)
	}
	if err == nil {
		defer stopUpgrading()
		err = work(ctx, c)
	}
	if failure, ok := errors.AsType[serverFailure](context.Cause(ctx)); ok {
		return fmt.Errorf("the embedded Temporal stopped, and its runs are paused (see %s): %w", server.LogPath(), failure.error)
	}
	return err
}

type serverFailure struct{ error }
