package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"example.com/muster/internal/control"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

// listCommand is `starter list`.
type listCommand struct {
	site *site
	out  *output
}

func newListCommand(s *site, out *output) *cobra.Command {
	c := &listCommand{site: s, out: out}
	return &cobra.Command{
		Use:   "list",
		Short: "List the machines that Muster has built, from the hypervisors",
		Long: `Asks every provider for the VMs that carry this site's marker. It needs nothing
from earlier runs, and changes nothing. "ready" means that the machine once was:
no minion is pinged. For every VM, ours or not, use "starter -Q".`,
		Args: cobra.NoArgs,
		RunE: runWith(c.run),
	}
}

func (c *listCommand) run(ctx context.Context, _ []string) error { return c.site.Connect(ctx, c.list) }

func (c *listCommand) list(ctx context.Context, ctl *control.Controller) error {
	inventory, err := ctl.Inventory(ctx)
	if err != nil {
		return err
	}
	warn(inventory.Warnings...)
	ctl.AddLeaseTroubles(ctx, inventory.Machines)
	var leases []*machine.Lease
	for _, listed := range inventory.Machines {
		leases = append(leases, listed.Lease)
	}
	warnOfLeases(ctx, ctl, leases)
	document := machine.Inventory{Machines: inventory.Machines, Failures: inventory.Failures}
	if err := c.out.write(document, func(w io.Writer) { writeInventory(w, document) }); err != nil {
		return err
	}
	if len(inventory.Failures) > 0 {
		return exitStatus(exitFailed)
	}
	return nil
}

func writeInventory(w io.Writer, inventory machine.Inventory) {
	fmt.Fprintln(w, "NAME\tSTATUS\tPOWER\tPROVIDER\tID\tPROFILE\tADDRESS\tLEASE ENDS")
	for _, m := range inventory.Machines {
		power := "off"
		ends := ""
		if m.Running {
			power = "on"
		} else if m.Suspended != "" {
			power = string(m.Suspended)
		}
		if m.Lease != nil {
			ends = localTime(m.Lease.Ends)
		}
		display.Row(w, m.Name, string(m.Status), power, m.Provider, m.ID, m.Profile, m.Address, ends)
	}
	for _, failure := range inventory.Failures {
		display.Failure(w, "Not listed", &failure)
	}
}
