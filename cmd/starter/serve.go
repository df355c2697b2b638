package main

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/muster/internal/control"
)

func (a *app) serveCommand() *cobra.Command {
	var listen string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve the Temporal UI and advance every run, as a daemon",
		Long: `Advances every run in the state folder until interrupted: paused ones, those of
other starter commands, and those begun in the UI. It also sees the leases in the
VMs' markers to their ends, so "up --ttl" needs it.

To begin one there, choose Start Workflow, with the task queue "muster", the type
"Provision" and the input {"profile": "...", "name": "..."}.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withUI(command.Context(), listen, func(ctx context.Context, c connection) error {
				log := a.observation.log
				log.Info("Advancing every run. Ctrl-C pauses them.")
				return c.Serve(ctx, func(run control.Run) {
					log.Info("working on a run", "machine", run.Name, "phase", string(run.Phase()), "workflow", run.Workflow)
				})
			})
		},
	}
	addListen(command, &listen)
	return command
}
