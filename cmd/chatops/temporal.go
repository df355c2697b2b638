package main

import (
	"context"
	"log/slog"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"example.com/muster/internal/chat/gateway"
	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/control"
	"example.com/muster/internal/embedded/join"
	"example.com/muster/internal/version"
)

// dialer returns a function that connects to the external Temporal, or else joins the `starter
// serve` of the state folder.
func (c *chatopsCommand) dialer(log *slog.Logger, interceptors []interceptor.ClientInterceptor) (gateway.Dialer, error) {
	// Otherwise the SDK hashes the whole executable at each start.
	worker.SetBinaryChecksum(version.Current().String())
	logger := sdklog.NewStructuredLogger(log)
	if control.RemoteAddress() != "" {
		return func(ctx context.Context) (client.Client, string, error) {
			return control.DialRemote(ctx, logger, interceptors...)
		}, nil
	}
	stateDir := c.stateDir
	if stateDir == "" {
		var err error
		if stateDir, err = join.DefaultStateDir(c.configDir); err != nil {
			return nil, err
		}
	}
	site := siteFolder(c.configDir)
	return func(ctx context.Context) (client.Client, string, error) {
		temporal, err := join.DialBound(ctx, stateDir, site, client.Options{Logger: logger, Interceptors: interceptors})
		return temporal, client.DefaultNamespace, err
	}, nil
}

// siteFolder returns configDir if it describes a site, and "" if it has only the
// gateway's own settings. The state folder alone then says which site is meant.
func siteFolder(configDir string) string {
	if config, err := cloudconfig.Load(configDir); err == nil && len(config.Profiles()) == 0 {
		return ""
	}
	return configDir
}
