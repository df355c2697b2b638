package main

import "github.com/spf13/cobra"

// newLabCommand returns `starter lab`, which only groups its subcommands.
func newLabCommand(out *output) *cobra.Command {
	command := &cobra.Command{
		Use:   "lab",
		Short: "Run a simulated data centre to try Muster on",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newLabServeCommand(), newLabImageCommand(out), newLabStateCommand(out), newLabChatCommand(out))
	return command
}

func addLabDir(command *cobra.Command, dir *string) {
	command.Flags().StringVar(dir, "dir", "", "the lab's `folder`")
	cobra.CheckErr(command.MarkFlagRequired("dir"))
	cobra.CheckErr(command.MarkFlagDirname("dir"))
}
