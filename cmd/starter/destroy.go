package main

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/muster/machine"
	"example.com/muster/workflows"
)

type destroyFlags struct {
	selection
	yes         bool
	parallel    int
	maxFailures int
	keyOnly     bool
	unprotect   bool
}

func (a *app) destroyCommand() *cobra.Command {
	var flags destroyFlags
	command := &cobra.Command{
		Use:   "destroy (-m MAP [NAME...] | [-p PROFILE] NAME...)",
		Short: "Remove machines that Muster built, and their keys",
		Long: `Cancels any run that is working on each machine, then powers its VM off, removes
its key from the master and deletes the VM with its disks.

Only a VM with this site's marker is touched, and only the key that the marker
names. With neither -m nor -p, every provider is searched for the name.

  destroyed   this command removed the VM
  absent      there is no VM of that name
  unmanaged   a map's name belongs to a VM that Muster did not build
  failed      as when it is protected, or claimed by another map than -m`,
		Example: "  starter destroy desktop.example.com\n  starter destroy -m inframap.conf -y",
		RunE:    func(command *cobra.Command, names []string) error { return a.destroy(command.Context(), flags, names) },
	}
	a.addSelection(command, &flags.selection)
	addYes(command, &flags.yes)
	addParallel(command, &flags.parallel)
	addMaxFailures(command, &flags.maxFailures)
	command.Flags().BoolVar(&flags.keyOnly, "key-only", false, "remove only the keys of named machines whose VMs were deleted by hand")
	command.Flags().BoolVar(&flags.unprotect, "unprotect", false, "destroy the named machines in spite of prevent_destroy or protection")
	return command
}

func (a *app) destroy(ctx context.Context, flags destroyFlags, names []string) error {
	flags.byName = true
	if flags.unprotect && (len(names) == 0 || flags.keyOnly) {
		return badInputf("--unprotect needs the names of machines whose VMs are to be destroyed: it is never applied to a whole map")
	}
	if flags.keyOnly {
		return a.forgetKeys(ctx, flags, names)
	}
	entries, err := a.entries(flags.selection, names)
	if err != nil {
		return err
	}
	for i := range entries {
		entries[i].Request.Unprotect = flags.unprotect
	}
	o := order{workflow: workflows.DestroyName, purpose: machine.ToFind, entries: entries, parallel: flags.parallel, maxFailures: flags.maxFailures}
	o.wholeMap = flags.mapFile != "" && len(names) == 0
	if !flags.yes {
		o.ask = "destroy, with disks and keys,"
	}
	return a.carryOut(ctx, o)
}
