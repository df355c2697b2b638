package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"example.com/muster/internal/version"
)

// versionCommand is `starter version`.
type versionCommand struct{ out *output }

func newVersionCommand(out *output) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE:  runWith(versionCommand{out}.run),
	}
}

func (c versionCommand) run(context.Context, []string) error {
	build := version.Current()
	return c.out.write(build, func(w io.Writer) {
		fmt.Fprintf(w, "Muster starter %s (%s, Temporal server %s)\n", build, build.Go, build.TemporalServer)
	})
}
