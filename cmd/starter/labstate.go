package main

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/lab"
)

// labStateCommand is `starter lab state`.
type labStateCommand struct {
	out *output
	dir string
}

func newLabStateCommand(out *output) *cobra.Command {
	c := &labStateCommand{out: out}
	command := &cobra.Command{
		Use:   "state --dir D",
		Short: "Print the simulators' own truth: VMs, keys, events, jobs, chat and violations",
		Args:  cobra.NoArgs,
		RunE:  runWith(c.run),
	}
	addLabDir(command, &c.dir)
	return command
}

func (c *labStateCommand) run(ctx context.Context, _ []string) error {
	state, err := lab.ReadState(ctx, c.dir)
	if err != nil {
		return badinput.Mark(err)
	}
	return c.out.write(state, nil)
}
