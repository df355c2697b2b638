package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/batch"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// upCommand is `starter up`.
type upCommand struct {
	site *site
	out  *output

	selection   selection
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

func newUpCommand(s *site, out *output) *cobra.Command {
	c := &upCommand{site: s, out: out}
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
		RunE:    runWith(c.run),
	}
	c.selection.addFlags(command, s)
	addYes(command, &c.yes)
	addParallel(command, &c.parallel)
	addMaxFailures(command, &c.maxFailures)
	addReplaceKey(command, &c.replaceKey)
	addNoDeploy(command, &c.noDeploy)
	addHard(command, &c.hard)
	addMaxDestroy(command, &c.maxDestroy)
	command.Flags().Func("ttl", "destroy each new VM, with its key, this `long` after its build, such as 8h or 7d", c.setTTL)
	command.Flags().StringVar(&c.onFailure, "on-failure", string(machine.KeepOnFailure), "`keep` a VM that fails, as evidence, or destroy it")
	completeWords(command, "on-failure", string(machine.KeepOnFailure), string(machine.DestroyOnFailure))
	return command
}

func (c *upCommand) setTTL(text string) error {
	c.ttl = text
	_, err := machine.ParseTTL(text)
	return err
}

func (c *upCommand) run(ctx context.Context, names []string) error {
	o, err := c.order(names)
	if err != nil {
		return err
	}
	// As in salt-cloud, only a map is confirmed.
	yes := c.yes || c.selection.mapFile == ""
	return executeOrder(ctx, c.site, c.out, o, verbUnless(yes, "bring up"))
}

// order checks the flags, and turns them into an order.
func (c *upCommand) order(names []string) (batch.Order, error) {
	o := batch.Order{
		Workflow:    workflows.ProvisionName,
		Purpose:     machine.ToBuild,
		Parallel:    c.parallel,
		MaxFailures: c.maxFailures,
		WholeMap:    c.selection.isWholeMap(names),
		Hard:        c.hard,
		MaxDestroy:  c.maxDestroy,
	}
	onFailure := cmp.Or(machine.OnFailure(c.onFailure), machine.KeepOnFailure)
	switch {
	case onFailure != machine.KeepOnFailure && onFailure != machine.DestroyOnFailure:
		return o, badinput.Errorf("--on-failure must be keep or destroy, not %q", onFailure)
	case c.replaceKey && len(names) == 0:
		return o, badinput.Errorf("--replace-key needs the machines' names: it is never applied to a whole map")
	case o.MaxDestroy != nil && !o.Hard:
		return o, badinput.Errorf("--max-destroy goes only with -H")
	case o.Hard && !o.WholeMap:
		return o, badinput.Errorf("-H needs a whole map: give -m MAP and no names")
	}
	var err error
	o.Entries, err = c.selection.entries(c.site, names)
	for i := range o.Entries {
		request := &o.Entries[i].Request
		request.OnFailure = onFailure
		request.ReplaceKey = c.replaceKey
		request.NoDeploy = c.noDeploy
		request.TTL = c.ttl
	}
	return o, err
}
