package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

func (a *app) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the machines that Muster has built, from the hypervisors",
		Long: `Asks every provider for the VMs that carry this site's marker. It needs nothing
from earlier runs, and changes nothing. "ready" means that the machine once was:
no minion is pinged. For every VM, ours or not, use "starter -Q".`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return a.withTemporal(command.Context(), a.list) },
	}
}

func (a *app) list(ctx context.Context, c connection) error {
	inventory, err := c.Inventory(ctx)
	if err != nil {
		return err
	}
	warn(inventory.Warnings...)
	c.AddLeaseTroubles(ctx, inventory.Machines)
	warnOfLeases(ctx, c, leasesIn(inventory.Machines))
	document := machine.Inventory{Machines: inventory.Machines, Failures: inventory.Failures}
	if err := a.write(document, func(w io.Writer) { writeInventory(w, document) }); err != nil {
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
