package main

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/batch"
	"example.com/muster/internal/cloudconfig"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// enrollCommand is `starter enroll`.
type enrollCommand struct {
	site *site
	out  *output

	request machine.Request
}

func newEnrollCommand(s *site, out *output) *cobra.Command {
	c := &enrollCommand{site: s, out: out}
	command := &cobra.Command{
		Use:   "enroll -p PROFILE NAME --host ADDRESS",
		Short: "Make a minion of a machine that already exists",
		Long: `Runs seed-key, install, accept and verify-ping on the machine at ADDRESS, with
the profile's login, installer, minion settings and grains. The machine is not
renamed or restarted, and no hypervisor is involved.

A minion that is already installed keeps its key, version and service account.
With --replace-key this repairs one whose id is both accepted and denied.`,
		Example:           "  starter enroll -p proxmox-windows desktop.example.com --host 192.0.2.240 --replace-key",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              runWith(c.run),
	}
	flags := command.Flags()
	flags.StringVarP(&c.request.Profile, "profile", "p", "", "the `profile` that has the login, installer and minion settings")
	flags.StringVar(&c.request.Host, "host", "", "the machine's `address`")
	flags.BoolVar(&c.request.Reinstall, "reinstall", false, "run the profile's installer even if Salt is installed")
	flags.BoolVar(&c.request.SetServiceAccount, "set-service-account", false, "move an installed minion to the profile's service account")
	addReplaceKey(command, &c.request.ReplaceKey)
	addIgnoredYes(command)
	cobra.CheckErr(command.MarkFlagRequired("profile"))
	cobra.CheckErr(command.MarkFlagRequired("host"))
	completeProfiles(command, s)
	return command
}

func (c *enrollCommand) run(ctx context.Context, names []string) error {
	if c.request.Profile == "" {
		return badinput.Errorf("-p needs a value")
	}
	c.request.Name = names[0]
	return executeOrder(ctx, c.site, c.out, enrollOrder(c.request), "")
}

func enrollOrder(request machine.Request) batch.Order {
	return batch.Order{Workflow: workflows.EnrollName, Purpose: machine.ToEnroll, Entries: cloudconfig.Entries(request), Parallel: 1}
}
