// Package linux performs Muster's guest operations on Linux, by running the shell
// scripts in scripts/. docs/guest-protocol-linux.md describes what passes between them.
//
// Start with operations.go. wire.go encodes a request and decodes its reply.
package linux

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/guest"
	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

const (
	// callTimeout bounds one script that carries no file. It leaves room for the
	// guest's lock and a slow service stop.
	callTimeout = 5 * time.Minute
	// slowestUpload is in bytes a second.
	slowestUpload = 50 << 10
)

// Guest is one Linux guest. It keeps nothing between calls: all that has been
// done is recorded in the guest itself.
type Guest struct {
	runner transport.Runner
	expect machine.Identity
}

var _ guest.Operations = (*Guest)(nil)

// New returns the guest behind runner, which must run commands as root, and must
// prove to be expect. Only Inspect works with an empty identity.
func New(runner transport.Runner, expect machine.Identity) *Guest {
	return &Guest{runner: runner, expect: expect}
}

// call is one run of one script.
type call struct {
	operation string
	arguments arguments
	// payload follows the request on stdin.
	payload io.Reader
	// secrets are removed from any text that comes back.
	secrets []string
	// timeout replaces callTimeout.
	timeout time.Duration
}

// change runs a script that changes the guest.
func (g *Guest) change(ctx context.Context, c call, result any) error {
	if err := attempt.Check(ctx); err != nil {
		return err
	}
	return g.run(ctx, c, result)
}

// run runs a script and decodes its result into result, which may be nil.
func (g *Guest) run(ctx context.Context, c call, result any) (err error) {
	ctx, noted := outcall.Start(ctx, outcall.Guest, c.operation, "")
	defer noted.End(&err)
	if err := guest.RequireIdentity(g.expect, c.operation); err != nil {
		return err
	}
	stdin, err := encode(c, g.expect)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.timeout, callTimeout))
	defer cancel()
	output, err := g.runner.Run(ctx, commandLine, stdin)
	if err != nil {
		return fmt.Errorf("running %s in the guest: %w", c.operation, err)
	}
	return decoder().Decode(c.operation, output, c.secrets, result)
}
