package control

import (
	"context"
	"fmt"
	"os"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"

	"example.com/muster/internal/redact"
)

// RemoteAddress is the address of an external Temporal, or "" for none.
func RemoteAddress() string { return os.Getenv("TEMPORAL_ADDRESS") }

// DialRemote connects as Temporal's standard TEMPORAL_* settings say.
func DialRemote(ctx context.Context, logger log.Logger, interceptors ...interceptor.ClientInterceptor) (c client.Client, namespace string, err error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return nil, "", fmt.Errorf("reading the TEMPORAL_* settings: %w", redact.PathError(err))
	}
	if options.Namespace == "" {
		options.Namespace = client.DefaultNamespace
	}
	followClientCertificate(options.ConnectionOptions.TLS)
	options.Logger = logger
	options.Interceptors = interceptors
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if c, err = client.DialContext(ctx, options); err != nil {
		return nil, "", fmt.Errorf("connecting to Temporal at %s (TEMPORAL_ADDRESS): %w", options.HostPort, err)
	}
	return c, options.Namespace, nil
}
