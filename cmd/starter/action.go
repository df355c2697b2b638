package main

import (
	"context"
	"strings"

	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// cloudAction is -a.
func (a *app) cloudAction(ctx context.Context, names []string) error {
	f := a.cloud
	for _, name := range names {
		if key, _, isSetting := strings.Cut(name, "="); isSetting {
			return badInputf("-a takes only names, so %.100s=... is refused: stop always powers off at once, and reboot always asks the guest", key)
		}
	}
	o := order{purpose: machine.ToFind}
	switch f.action {
	case "destroy":
		return a.cloudDestroy(ctx, names)
	case "show_instance":
		return a.showInstances(ctx, names)
	case string(machine.PowerStart):
		o.workflow = workflows.StartName
		o.ask = "power on"
		a.shape = powerShape(machine.Started)
	case string(machine.PowerStop):
		o.workflow = workflows.StopName
		o.ask = "cut the power of"
		a.shape = powerShape(machine.Stopped)
	case string(machine.PowerReboot):
		o.workflow = workflows.RebootName
		o.ask = "reboot"
		a.shape = actionShape
	default:
		return badInputf("-a takes start, stop, reboot, destroy or show_instance; Muster does not have the action %q", f.action)
	}
	var err error
	f.byName = true
	if o.entries, err = a.entries(f.selection, names); err != nil {
		return err
	}
	if o.parallel, err = a.window(ctx); err != nil {
		return err
	}
	if f.yes {
		o.ask = ""
	}
	return a.carryOut(ctx, o)
}
