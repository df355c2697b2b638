package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"example.com/muster/internal/display"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// forever is the duration that lifts a lease.
const forever = "forever"

const leasesPaused = "no `starter serve` is running on this state folder, so no lease ends until one is"

func (a *app) extendCommand() *cobra.Command {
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
		RunE: func(command *cobra.Command, args []string) error {
			name := args[0]
			ttl := args[1]
			if err := checkName(name); err != nil {
				return err
			}
			if _, err := machine.ParseTTL(ttl); err != nil && ttl != forever {
				return badInput{err}
			}
			return a.withTemporal(command.Context(), func(ctx context.Context, c connection) error { return a.extend(ctx, c, name, ttl) })
		},
	}
	addYes(command, new(bool)) // extend never asks, but scripts pass -y to every command
	return command
}

func (a *app) extend(ctx context.Context, c connection, name, ttl string) (err error) {
	var lease machine.Lease
	if ttl == forever {
		lease, err = c.Keep(ctx, name, administrator())
	} else {
		lease, err = c.Extend(ctx, machine.Lease{Name: name}, machine.Extension{By: administrator(), TTL: ttl})
	}
	if err != nil {
		return err
	}
	if lease.State != machine.LeaseEnded && c.LeasesPaused(ctx) {
		warn(leasesPaused)
	}
	return a.write(lease, func(w io.Writer) { fmt.Fprintf(w, "%s: %s\n", lease.Name, display.OneLine(leaseText(lease))) })
}

func addTTL(command *cobra.Command, ttl *string) {
	command.Flags().Func("ttl", "destroy each new VM, with its key, this `long` after its build, such as 8h or 7d", func(text string) error {
		_, err := machine.ParseTTL(text)
		*ttl = text
		return err
	})
}

// checkKeeper refuses an order with a lease that nobody would see to its end.
func (o order) checkKeeper(ctx context.Context, c connection) error {
	if o.workflow != workflows.ProvisionName || o.entries[0].Request.TTL == "" {
		return nil
	}
	return c.RequireKeeper(ctx)
}
