package upgrade

import (
	"context"
	"slices"
	"strings"

	"example.com/muster/activities"
	"example.com/muster/workflows"
)

const machinesScope = "machines"

// The order of restarts. A lease comes before any run that could rewrite its VM's
// marker. A turn names its holder's successor, and a fleet those of its members.
const (
	leaseOrder = iota
	runOrder
	turnOrder
)

// Machines is the scope of everything but chat requests. siteQueues are the task
// queues that providers have of their own.
func Machines(siteQueues ...string) Scope {
	kinds := map[string]Kind{
		activities.LeaseWorkflow:       {Restart: restartLease, Order: leaseOrder, HasOlderInput: isFirstFormatLease},
		workflows.FleetName:            {Restart: restartFleet, Order: runOrder},
		activities.AddressLockWorkflow: {Restart: restartTurn, Order: turnOrder},
		// A fleet starts its own pages, and a run that wants a gate starts that.
		workflows.FleetPageName:           {Order: runOrder},
		activities.CloneSemaphoreWorkflow: {Order: runOrder},
		// Each standing worker starts one.
		workflows.LeaseSweepName: {Order: runOrder},
	}
	for _, name := range workflows.MachineWorkflowNames() {
		kinds[name] = Kind{Restart: restartMachine, Order: runOrder}
	}
	// These are short and leave nothing half done, and whoever asked has gone with the older release.
	for _, name := range []string{
		workflows.DoctorName, workflows.ValidateName, workflows.PlanName, workflows.CatalogName, workflows.ListName, workflows.QueryName,
		workflows.SealingKeyName, workflows.AddClaimName, workflows.DropClaimName, activities.EditLeaseWorkflow,
	} {
		kinds[name] = Kind{Order: runOrder}
	}
	return Scope{Name: machinesScope, Kinds: kinds, HasQueue: func(queue string) bool {
		return queue == workflows.TaskQueue || inStateFolder(queue) || slices.Contains(siteQueues, queue)
	}}
}

func inStateFolder(queue string) bool { return strings.HasPrefix(queue, workflows.TaskQueue+"/") }

// restartTurn keeps the template's address for the clone that may be on it.
func restartTurn(ctx context.Context, old OldRun) (Restart, error) {
	var holder activities.Execution
	if !old.Memo(activities.HolderKey, &holder) || len(old.UnseenSignals(activities.ReleaseAddressLockSignal)) > 0 {
		return Restart{Skip: true}, nil
	}
	now, err := followUp(ctx, old.Temporal, holder)
	return Restart{Skip: !isOpen(now), Memo: map[string]any{activities.HolderKey: executionOf(now)}}, err
}
