package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/control"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

// forever is the duration that lifts a lease.
const forever = "forever"

// extendCommand is `starter extend`.
type extendCommand struct {
	site *site
	out  *output
}

func newExtendCommand(s *site, out *output) *cobra.Command {
	c := &extendCommand{site: s, out: out}
	command := &cobra.Command{
		Use:   "extend NAME (DURATION | forever)",
		Short: "Add time to a machine's lease, or lift it",
		Long: `Adds DURATION, such as 90m, 8h or 7d, to the lease that "up --ttl" put on the
machine. A lease can have at most 90 days left. With "forever" the lease is lifted,
and the machine is kept. The lease is in the VM's marker, so this works from any
state folder, and needs the hypervisor.`,
		Example:           "  starter extend desktop.example.com 4h",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              runWith(c.run),
	}
	addIgnoredYes(command)
	return command
}

func (c *extendCommand) run(ctx context.Context, args []string) error {
	name := args[0]
	ttl := args[1]
	if err := checkNames(name); err != nil {
		return err
	}
	if _, err := machine.ParseTTL(ttl); err != nil && ttl != forever {
		return badinput.Mark(err)
	}
	return c.site.Connect(ctx, func(ctx context.Context, ctl *control.Controller) error {
		return c.extend(ctx, ctl, name, ttl)
	})
}

func (c *extendCommand) extend(ctx context.Context, ctl *control.Controller, name, ttl string) (err error) {
	var lease machine.Lease
	if ttl == forever {
		lease, err = ctl.LiftLease(ctx, name, administrator())
	} else {
		lease, err = ctl.ExtendLease(ctx, machine.Lease{Name: name}, machine.Extension{By: administrator(), TTL: ttl})
	}
	if err != nil {
		return err
	}
	if lease.State != machine.LeaseEnded && ctl.LeasesPaused(ctx) {
		warn(leasesPaused)
	}
	return c.out.write(lease, func(w io.Writer) { fmt.Fprintf(w, "%s: %s\n", lease.Name, display.OneLine(leaseText(lease))) })
}
