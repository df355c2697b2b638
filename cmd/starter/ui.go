package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/control"
	"example.com/muster/internal/embedded"
	"example.com/muster/internal/shutdown"
)

// uiCommand is `starter ui`.
type uiCommand struct {
	site *site
	out  *output

	listen string
}

func newUICommand(s *site, out *output) *cobra.Command {
	c := &uiCommand{site: s, out: out}
	command := &cobra.Command{
		Use:   "ui",
		Short: "Serve the Temporal UI for the state folder",
		Long: `Serves the Temporal UI until interrupted, and advances no run. The address that
it prints holds a token which gives full control: keep it to yourself.`,
		Args: cobra.NoArgs,
		RunE: runWith(c.run),
	}
	addListen(command, &c.listen)
	return command
}

func (c *uiCommand) run(ctx context.Context, _ []string) error {
	c.site.Unbound = true
	return c.serveDuring(ctx, func(ctx context.Context, _ *control.Controller) error {
		fmt.Fprintln(os.Stderr, "No run advances here; `starter serve` does that too. Ctrl-C stops the UI.")
		<-ctx.Done()
		return nil
	})
}

// serveDuring prints the UI's address, and serves the UI until work returns.
func (c *uiCommand) serveDuring(ctx context.Context, work func(context.Context, *control.Controller) error) error {
	if c.site.Remote() {
		return badinput.Errorf("TEMPORAL_ADDRESS is set to %s: use that Temporal's own UI, and `worker` to do the work", control.RemoteAddress())
	}
	err := c.site.OpenEmbedded(ctx, func(ctx context.Context, ctl *control.Controller, server *embedded.Temporal) error {
		ui, err := server.ServeUI(c.listen)
		if err != nil {
			return err
		}
		defer ui.Close()
		document := struct {
			URL string `json:"url"`
		}{ui.URL()}
		if err := c.out.write(document, func(w io.Writer) { fmt.Fprintln(w, ui.URL()) }); err != nil {
			return err
		}
		return work(ctx, ctl)
	})
	if err == nil && shutdown.HungUp(ctx) {
		return hangUpError{shutdown.ErrHangUp}
	}
	return err
}
