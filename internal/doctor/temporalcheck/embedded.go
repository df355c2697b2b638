package temporalcheck

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.temporal.io/sdk/client"
	"golang.org/x/sys/unix"

	"example.com/muster/internal/control"
	"example.com/muster/machine"
)

// StateFolder is an embedded Temporal that may not have been created yet.
type StateFolder interface {
	StateFolder() (string, error)
	// HasRuns reports whether the folder exists.
	HasRuns() bool
	Connect(ctx context.Context, work func(context.Context, *control.Controller) error) error
}

// Embedded checks the embedded Temporal. It starts no worker, so it advances no paused run,
// and it creates no state folder.
func Embedded(ctx context.Context, folder StateFolder) []machine.Check {
	ctx, cancel := context.WithTimeout(ctx, TimeLimit)
	defer cancel()
	unusable := func(fault machine.Fault, err error) []machine.Check {
		return []machine.Check{
			fault.Failed("the embedded Temporal cannot be used: "+err.Error(), "Put that right, or name another folder with --state-dir.").Named(temporalCheck),
			machine.SkippedBecauseOf(temporalCheck).Named(attributesCheck),
		}
	}
	usable := func(temporal, attributes machine.Check) []machine.Check {
		return []machine.Check{
			temporal.Named(temporalCheck), attributes.Named(attributesCheck),
			machine.Passed("each command is its own worker, as TEMPORAL_ADDRESS is not set").Named("worker"),
		}
	}
	dir, err := folder.StateFolder()
	if err != nil {
		return unusable(machine.ConfigurationFault, err)
	}
	if !folder.HasRuns() {
		if err := mayCreate(dir); err != nil {
			return unusable(machine.PermissionFault, err)
		}
		return usable(machine.Passed("embedded; the first run will keep its state in %s", dir), machine.Passed("they are made with the state folder"))
	}

	// Opening and closing may each wait for a frozen process that shares the folder.
	found := make(chan []machine.Check, 2)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		err := folder.Connect(ctx, func(ctx context.Context, c *control.Controller) error {
			found <- usable(machine.Passed("embedded, with its state in %s", dir), checkAttributes(ctx, c.Temporal, client.DefaultNamespace))
			return nil
		})
		if err != nil {
			found <- unusable(machine.ServerFault, err)
		}
	}()
	select {
	case <-closed:
	case <-ctx.Done():
	}
	select {
	case checks := <-found:
		return checks
	default:
		return unusable(machine.SilentFault, fmt.Errorf("%s did not open in time; a process that shares it may be stopped", dir))
	}
}

// mayCreate fails if dir could not be created, judging by its nearest parent that exists.
func mayCreate(dir string) error {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
			continue
		}
		if err := unix.Access(dir, unix.W_OK); err != nil {
			return fmt.Errorf("%s cannot be written to: %w", dir, err)
		}
		return nil
	}
}
