package main

import (
	"github.com/spf13/cobra"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

func (a *app) enrollCommand() *cobra.Command {
	var request machine.Request
	command := &cobra.Command{
		Use:   "enroll -p PROFILE NAME --host ADDRESS",
		Short: "Make a minion of a machine that already exists",
		Long: `Runs seed-key, install, accept and verify-ping on the machine at ADDRESS, with
the profile's login, installer, minion settings and grains. The machine is not
renamed or restarted, and no hypervisor is involved.

A minion that is already installed keeps its key, version and service account.
With --replace-key this repairs one whose id is both accepted and denied.`,
		Example: "  starter enroll -p proxmox-windows desktop.example.com --host 192.0.2.240 --replace-key",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			request.Name = names[0]
			if request.Profile == "" {
				return badInputf("-p needs a value")
			}
			return a.carryOut(command.Context(), order{
				workflow: workflows.EnrollName, purpose: machine.ToEnroll, entries: cloudconfig.Entries(request), parallel: 1,
			})
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := command.Flags()
	flags.StringVarP(&request.Profile, "profile", "p", "", "the `profile` that has the login, installer and minion settings")
	flags.StringVar(&request.Host, "host", "", "the machine's `address`")
	flags.BoolVar(&request.Reinstall, "reinstall", false, "run the profile's installer even if Salt is installed")
	flags.BoolVar(&request.SetServiceAccount, "set-service-account", false, "move an installed minion to the profile's service account")
	addReplaceKey(command, &request.ReplaceKey)
	addYes(command, new(bool)) // enroll never asks, but scripts pass -y to every command
	cobra.CheckErr(command.MarkFlagRequired("profile"))
	cobra.CheckErr(command.MarkFlagRequired("host"))
	a.completeProfiles(command)
	return command
}
