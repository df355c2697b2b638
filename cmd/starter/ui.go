package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.com/muster/internal/control"
)

func (a *app) uiCommand() *cobra.Command {
	var listen string
	command := &cobra.Command{
		Use:   "ui",
		Short: "Serve the Temporal UI for the state folder",
		Long: `Serves the Temporal UI until interrupted, and advances no run. The address that
it prints holds a token which gives full control: keep it to yourself.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a.unbound = true
			return a.withUI(command.Context(), listen, func(ctx context.Context, _ connection) error {
				fmt.Fprintln(os.Stderr, "No run advances here; `starter serve` does that too. Ctrl-C stops the UI.")
				<-ctx.Done()
				return nil
			})
		},
	}
	addListen(command, &listen)
	return command
}

func addListen(command *cobra.Command, listen *string) {
	command.Flags().StringVar(listen, "listen", "127.0.0.1:0", "the UI's `host:port`; port 0 takes a free one")
}

func (a *app) withUI(ctx context.Context, listen string, work func(context.Context, connection) error) error {
	if a.remote() {
		return badInputf("TEMPORAL_ADDRESS is set to %s: use that Temporal's own UI, and `worker` to do the work", control.RemoteAddress())
	}
	a.servesUntilStopped = true
	return a.withTemporal(ctx, func(ctx context.Context, c connection) error {
		ui, err := c.server.ServeUI(listen)
		if err != nil {
			return err
		}
		defer ui.Close()
		document := struct {
			URL string `json:"url"`
		}{ui.URL()}
		if err := a.write(document, func(w io.Writer) { fmt.Fprintln(w, ui.URL()) }); err != nil {
			return err
		}
		return work(ctx, c)
	})
}
