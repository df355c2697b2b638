// Package join connects to the Temporal server of a state folder, without linking the
// server itself. Start with Dial.
package join

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// Target is only a label: the dialer finds the address.
const Target = "passthrough:///" + serverName

const (
	handshakeTimeout = 5 * time.Second
	connectTimeout   = 45 * time.Second
	maxMessageSize   = 128 << 20 // the SDK's own limit
	// redialInterval is how soon a client that cannot take over finds a new owner.
	redialInterval = 250 * time.Millisecond
)

// ErrNoOwner means that no process runs the folder's server at the moment.
var ErrNoOwner = errors.New("no `starter serve` is running")

// Dial connects to the process that owns stateDir, and from then on to whichever
// takes its place. It writes nothing to the folder and never becomes its owner.
// The address and the connection's settings in options are replaced.
func Dial(ctx context.Context, stateDir string, options client.Options) (client.Client, error) {
	return connect(ctx, stateDir, func() (*Endpoint, error) { return published(stateDir) }, options)
}

// DialBound is Dial for a client that starts runs of its own accord. It connects only
// while the state folder is bound to configDir or, if that is "", to the folder that it
// first finds. No other can take the state folder over while the client lives.
func DialBound(ctx context.Context, stateDir, configDir string, options client.Options) (client.Client, error) {
	h := &bindingLock{configDir: configDir}
	c, err := connect(ctx, stateDir, func() (*Endpoint, error) {
		e, err := published(stateDir)
		if err != nil {
			return nil, err
		}
		return e, h.renew(stateDir)
	}, options)
	if err != nil {
		h.release()
	}
	return c, err
}

func connect(ctx context.Context, stateDir string, find func() (*Endpoint, error), options client.Options) (client.Client, error) {
	// The client itself would wait for an owner without saying why.
	conn, err := dial(ctx, find)
	if err != nil {
		return nil, fmt.Errorf("state folder %s: %w", stateDir, err)
	}
	_ = conn.Close() // nothing was sent
	options.HostPort = Target
	options.ConnectionOptions = client.ConnectionOptions{
		TLSDisabled:     true, // the dialer has done the handshake
		DialOptions:     DialOptions(find, redialInterval),
		GrpcCompression: &client.GrpcCompressionNone{},
	}
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("state folder %s: connect to Temporal: %w", stateDir, err)
	}
	return c, nil
}

// published reads the endpoint that the folder's owner has published. It opens the
// folder by path each time, because the folder may be created or replaced later.
func published(stateDir string) (*Endpoint, error) {
	root, err := os.OpenRoot(stateDir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Stat(".")
	if err != nil {
		return nil, err
	}
	if err := CheckTrusted(info, os.Geteuid()); err != nil {
		return nil, err
	}
	e, err := ReadEndpoint(root)
	if err == nil && e.Format != Format {
		return nil, fmt.Errorf("its last `starter serve` was of another release (format %d, and this one needs %d); run the same release of both", max(e.Format, 1), Format)
	}
	return e, err
}

// DialOptions connect to the endpoint that find gives, asking again every retry
// while there is none. They do the TLS handshake themselves, because the
// credentials change along with the address.
func DialOptions(find func() (*Endpoint, error), retry time.Duration) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx, find) }),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retry, Multiplier: 1, MaxDelay: retry},
			MinConnectTimeout: connectTimeout,
		}),
		// Calls wait for the next owner rather than fail.
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(maxMessageSize)),
	}
}

func dial(ctx context.Context, find func() (*Endpoint, error)) (net.Conn, error) {
	e, err := find()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoOwner
	}
	if err != nil {
		return nil, err
	}
	config, err := e.TLSConfig()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", e.Address)
	if err != nil {
		return nil, fmt.Errorf("%w, or it does not answer: %w", ErrNoOwner, err)
	}
	return conn, nil
}
