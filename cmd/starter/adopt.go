package main

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/muster/internal/batch"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// adoptCommand is `starter adopt`.
type adoptCommand struct {
	site *site
	out  *output

	selection selection
	yes       bool
	parallel  int
}

func newAdoptCommand(s *site, out *output) *cobra.Command {
	c := &adoptCommand{site: s, out: out}
	command := &cobra.Command{
		Use:   "adopt (-m MAP [NAME...] | -p PROFILE NAME...)",
		Short: "Mark VMs that salt-cloud built as ours",
		Long: `Puts this site's marker on each VM, with its minion id and the key that is accepted
under that id. The guest is not touched. From then on "destroy" removes the VM and
that key, -a works on it, and "up" only pings it.

  adopted     the VM now has the marker
  unchanged   it was ours already
  absent      a map's name has no VM
  failed      as for a template, a name that two VMs have, or another site's VM`,
		Example: "  starter adopt -m inframap.conf",
		RunE:    runWith(c.run),
	}
	c.selection.addFlags(command, s)
	addYes(command, &c.yes)
	addParallel(command, &c.parallel)
	return command
}

func (c *adoptCommand) run(ctx context.Context, names []string) error {
	entries, err := c.selection.entries(c.site, names)
	if err != nil {
		return err
	}
	o := batch.Order{Workflow: workflows.AdoptName, Purpose: machine.ToFind, Entries: entries, Parallel: c.parallel}
	return executeOrder(ctx, c.site, c.out, o, verbUnless(c.yes, "adopt"))
}
