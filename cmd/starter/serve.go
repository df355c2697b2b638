package main

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/muster/internal/control"
)

// serveCommand is `starter serve`, which is `starter ui` with workers.
type serveCommand struct {
	ui       uiCommand
	observer *observer
}

func newServeCommand(s *site, out *output, observer *observer) *cobra.Command {
	c := &serveCommand{ui: uiCommand{site: s, out: out}, observer: observer}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve the Temporal UI and advance every run, as a daemon",
		Long: `Advances every run in the state folder until interrupted: paused ones, those of
other starter commands, and those begun in the UI. It also sees the leases in the
VMs' markers to their ends, so "up --ttl" needs it.

To begin one there, choose Start Workflow, with the task queue "muster", the type
"Provision" and the input {"profile": "...", "name": "..."}.`,
		Args: cobra.NoArgs,
		RunE: runWith(c.run),
	}
	addListen(command, &c.ui.listen)
	return command
}

func (c *serveCommand) run(ctx context.Context, _ []string) error {
	return c.ui.serveDuring(ctx, func(ctx context.Context, ctl *control.Controller) error {
		log := c.observer.log
		log.Info("Advancing every run. Ctrl-C pauses them.")
		return ctl.Serve(ctx, func(run control.Run) {
			log.Info("working on a run", "machine", run.Name, "phase", string(run.Phase()), "workflow", run.Workflow)
		})
	})
}
