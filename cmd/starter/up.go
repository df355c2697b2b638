package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"example.com/muster/machine"
	"example.com/muster/workflows"
)

type upFlags struct {
	selection
	yes         bool
	parallel    int
	onFailure   string
	replaceKey  bool
	maxFailures int
	noDeploy    bool
	hard        bool
	maxDestroy  *int
	ttl         string
}

func (a *app) upCommand() *cobra.Command {
	var flags upFlags
	command := &cobra.Command{
		Use:   "up (-m MAP [NAME...] | -p PROFILE NAME...)",
		Short: "Build machines, or finish them, until their minions answer",
		Long: `Builds each machine: preflight, clone, customize, reboot, seed-key, install,
accept, verify-ping. It is safe to run again at any point. A half-built machine
is finished, and one that was ready before is only pinged. A machine starts once
those that it requires have succeeded, and a failure holds back no other.
Where the profile has require_approval, it first waits for "starter approve".

  ready       the minion answered, with its own key accepted
  unchanged   it was ready before, and still answers
  created     the VM is powered on, with no minion (deploy: False)
  unmanaged   a map's name belongs to a VM that Muster did not build
  failed      see the code, what was seen, and what to do next`,
		Example: "  starter up -p proxmox-windows desktop.example.com\n  starter up -m /etc/salt/cloud.maps.d/inframap.conf -y",
		RunE:    func(command *cobra.Command, names []string) error { return a.up(command.Context(), flags, names) },
	}
	a.addSelection(command, &flags.selection)
	addYes(command, &flags.yes)
	addParallel(command, &flags.parallel)
	addMaxFailures(command, &flags.maxFailures)
	addReplaceKey(command, &flags.replaceKey)
	addNoDeploy(command, &flags.noDeploy)
	addHard(command, &flags.hard)
	addMaxDestroy(command, &flags.maxDestroy)
	addTTL(command, &flags.ttl)
	command.Flags().StringVar(&flags.onFailure, "on-failure", string(machine.KeepOnFailure), "`keep` a VM that fails, as evidence, or destroy it")
	completeWords(command, "on-failure", string(machine.KeepOnFailure), string(machine.DestroyOnFailure))
	return command
}

func addYes(command *cobra.Command, yes *bool) {
	command.Flags().BoolVarP(yes, "assume-yes", "y", false, "do not ask first")
}

func addReplaceKey(command *cobra.Command, replace *bool) {
	command.Flags().BoolVar(replace, "replace-key", false, "remove another key that holds a named machine's id, unless a minion answers to it")
}

func addNoDeploy(command *cobra.Command, noDeploy *bool) {
	command.Flags().BoolVar(noDeploy, "no-deploy", false, "only clone and power on, as with deploy: False")
}

func (a *app) up(ctx context.Context, flags upFlags, names []string) error {
	o, err := a.upOrder(flags, names)
	if err != nil {
		return err
	}
	return a.carryOut(ctx, o)
}

func (a *app) upOrder(flags upFlags, names []string) (order, error) {
	o := order{
		workflow: workflows.ProvisionName, purpose: machine.ToBuild, parallel: flags.parallel, maxFailures: flags.maxFailures,
		wholeMap: flags.mapFile != "" && len(names) == 0, hard: flags.hard, maxDestroy: flags.maxDestroy,
	}
	onFailure := cmp.Or(machine.OnFailure(flags.onFailure), machine.KeepOnFailure)
	switch {
	case onFailure != machine.KeepOnFailure && onFailure != machine.DestroyOnFailure:
		return o, badInputf("--on-failure must be keep or destroy, not %q", onFailure)
	case flags.replaceKey && len(names) == 0:
		return o, badInputf("--replace-key needs the machines' names: it is never applied to a whole map")
	case o.maxDestroy != nil && !o.hard:
		return o, badInputf("--max-destroy goes only with -H")
	case o.hard && !o.wholeMap:
		return o, badInputf("-H needs a whole map: give -m MAP and no names")
	}
	if flags.mapFile != "" && !flags.yes {
		o.ask = "bring up"
	}
	var err error
	o.entries, err = a.entries(flags.selection, names)
	for i := range o.entries {
		request := &o.entries[i].Request
		request.OnFailure = onFailure
		request.ReplaceKey = flags.replaceKey
		request.NoDeploy = flags.noDeploy
		request.TTL = flags.ttl
	}
	return o, err
}
