package activities

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// plannedAtOnce lets the adapters share their reads between machines.
const plannedAtOnce = 32

// PlanInput asks what a command would do about some machines.
type PlanInput struct {
	Requests []machine.Request `json:"requests"`
	// Destroy asks about destroying them rather than bringing them up.
	Destroy bool `json:"destroy,omitempty"`
	// Hard is refused unless the configuration permits hard maps.
	Hard bool `json:"hard,omitempty"`
}

// PlanMachines looks for each machine as its run would, and changes nothing. It
// pings no minion and touches no guest.
func (a *Activities) PlanMachines(ctx context.Context, in PlanInput) ([]machine.Planned, error) {
	return poll(ctx, a, machine.CleanUp, machine.DefaultPolicy(), func(ctx context.Context, s *step) ([]machine.Planned, error) {
		if err := s.checkHard(in.Hard); err != nil {
			return nil, withoutWaiting(err)
		}
		purpose := machine.ToBuild
		if in.Destroy {
			purpose = machine.ToFind
		}
		specs := make([]machine.Spec, len(in.Requests))
		plan := make([]machine.Planned, len(in.Requests))
		for i, request := range in.Requests {
			frozen, err := s.freeze(ctx, request, purpose)
			if machine.CodeOf(err) == machine.VMGone {
				plan[i] = machine.Planned{Name: request.Name, Action: machine.WouldLeave, Outcome: machine.Absent, Reason: explain(err)}
			} else if outage := secretOutage(err); outage != nil {
				// The run itself would wait, so the command is not refused.
				plan[i] = wouldFail(request, outage)
			} else if err != nil {
				return nil, err
			}
			specs[i] = frozen.Spec
		}
		var group errgroup.Group
		group.SetLimit(plannedAtOnce)
		for queue, places := range byQueue(specs) {
			group.Go(func() error { return s.planThere(ctx, queue, in, places, plan) })
		}
		for i, spec := range specs {
			if spec.IsReferral() || spec.Name == "" {
				continue
			}
			group.Go(func() error {
				// A step's own state is for one goroutine.
				alone := &step{Activities: a, pulse: s.pulse, phase: s.phase, policy: s.policy}
				planned, err := alone.plan(ctx, spec, in.Destroy, in.Requests[i])
				if err != nil {
					failure := failureIn(err)
					planned.Action = machine.WouldFail
					planned.Reason = failure.Message
					planned.Failure = &failure
				}
				planned.Name = spec.Name
				planned.Profile = spec.Profile
				planned.Provider = spec.Provider
				planned.Driver = spec.Driver
				planned.Warnings = alone.warnings
				plan[i] = planned
				return ctx.Err()
			})
		}
		return plan, group.Wait()
	})
}

// planThere has the workers on queue fill in those places of plan.
func (s *step) planThere(ctx context.Context, queue string, in PlanInput, places []int, plan []machine.Planned) error {
	var there []machine.Planned
	err := s.ask(ctx, queue, planWorkflow, &there, PlanInput{Requests: pick(in.Requests, places), Destroy: in.Destroy})
	if err != nil && machine.CodeOf(err) != machine.NoWorker {
		return err
	}
	for i, place := range places {
		if err != nil {
			plan[place] = wouldFail(in.Requests[place], err)
		} else {
			plan[place] = there[i]
		}
	}
	return nil
}

func wouldFail(request machine.Request, err error) machine.Planned {
	failure := failureIn(err)
	return machine.Planned{Name: request.Name, Profile: request.Profile, Action: machine.WouldFail, Reason: failure.Message, Failure: &failure}
}

func (s *step) checkHard(hard bool) error {
	if !hard {
		return nil
	}
	if enabled, err := s.Config.HardMaps(); enabled || err != nil {
		return err
	}
	return machine.Fail(machine.BadInput, "-H destroys the machines that a map no longer lists, and is switched off").
		WithRemedy("To permit it, set `enable_hard_maps: True` in the file cloud. Nothing was changed.")
}

func (s *step) plan(ctx context.Context, spec machine.Spec, destroy bool, request machine.Request) (machine.Planned, error) {
	found, err := s.search(ctx, spec)
	_, cloning := errors.AsType[*machine.Wait](err)
	switch {
	case cloning && destroy:
		return machine.Planned{Action: machine.WouldDestroy, Reason: "a clone is under way, which is removed if it is ours"}, nil
	case cloning:
		return machine.Planned{Action: machine.WouldFinish, Reason: "a clone is under way", NeedsApproval: spec.NeedsApproval()}, nil
	case err != nil:
		return machine.Planned{}, err
	case destroy:
		return s.planRemoval(ctx, found, spec, request)
	case len(found.ours) > 1:
		return machine.Planned{}, found.twins(spec.Name)
	case len(found.ours) == 1:
		return s.planFound(ctx, found.ours[0], spec, request)
	}
	if err := s.checkOtherProviders(ctx, spec); err != nil {
		return machine.Planned{}, err
	}
	if len(found.strangers) > 0 {
		return machine.Planned{Action: machine.WouldLeave, Reason: found.nameTaken(spec.Name).Message, ID: found.strangers[0].ID}, found.leaveUnmanaged(spec)
	}
	if _, err := found.hypervisor.Check(ctx, spec); err != nil {
		return machine.Planned{}, err
	}
	if err := s.checkNewID(ctx, spec, machine.VM{}); err != nil {
		return machine.Planned{}, err
	}
	if spec.Deploy && !request.ReplaceKey {
		err = s.eachKeys(ctx, spec, func(master namedMaster, keys saltmaster.Keys) error {
			return checkKeys(master.name, spec.Minion.ID, keys, "", nil)
		})
	}
	return machine.Planned{Action: machine.WouldCreate, Reason: "the provider has no VM of that name", NeedsApproval: spec.NeedsApproval()}, err
}

func (s *step) planRemoval(ctx context.Context, found search, spec machine.Spec, request machine.Request) (machine.Planned, error) {
	plan, err := s.planDestroy(ctx, found, spec, request)
	planned := machine.Planned{Action: machine.WouldLeave, Outcome: plan.Outcome, Reason: plan.Why}
	if vms := slices.Concat(found.ours, found.strangers); len(vms) > 0 {
		planned.ID = vms[0].ID
	}
	if err != nil {
		planned.Outcome = ""
	}
	if err != nil || plan.Outcome != "" {
		return planned, err
	}
	vm := plan.VMs[0]
	planned.Action = machine.WouldDestroy
	planned.VM = machine.VMRef{UUID: vm.Identity.UUID, Token: vm.Marker.Token}
	planned.Reason = "it is ours"
	switch {
	case vm.Marker.Removal != nil:
		planned.Reason = "its removal has begun"
	case request.OnlyFrom != "":
		planned.Reason = "it has left " + filepath.Base(request.OnlyFrom)
	}
	if vm.Marker.Key != "" {
		planned.Reason += "; its disks and its key go with it"
	} else {
		planned.Reason += "; its disks go with it"
	}
	return planned, nil
}

// planFound is planRevisit, with the refusals of preflight and the VM's lease.
func (s *step) planFound(ctx context.Context, vm machine.VM, spec machine.Spec, request machine.Request) (machine.Planned, error) {
	planned := planRevisit(vm, spec)
	if err := s.checkFound(vm, spec); err != nil {
		return planned, err
	}
	if err := s.planHalfBuilt(ctx, &planned, vm, spec); err != nil {
		return planned, err
	}
	if err := s.checkWouldAnswer(ctx, vm, spec); err != nil {
		return planned, err
	}
	return s.planLease(ctx, planned, vm, spec, request)
}

// checkWouldAnswer finds, without a ping, what would make a finished machine fail its own.
func (s *step) checkWouldAnswer(ctx context.Context, vm machine.VM, spec machine.Spec) error {
	if !isFinished(vm, spec) || !spec.Deploy {
		return nil
	}
	if err := cannotAnswer(vm, spec); err != nil {
		return err
	}
	spec.Minion.ID = vm.Marker.MinionID
	return s.eachKeys(ctx, spec, func(master namedMaster, keys saltmaster.Keys) error { return checkOwnKey(master.name, keys, vm.Marker) })
}

func planRevisit(vm machine.VM, spec machine.Spec) machine.Planned {
	planned := machine.Planned{Action: machine.WouldLeave, ID: vm.ID, NeedsApproval: spec.NeedsApproval() && (!isFinished(vm, spec) || owesJobs(vm, spec))}
	switch {
	case !isFinished(vm, spec) && vm.Marker.Phase == "":
		planned.Action = machine.WouldFinish
		planned.Reason = "it is only just cloned"
	case !isFinished(vm, spec):
		planned.Action = machine.WouldFinish
		planned.Reason = "it is built as far as " + string(vm.Marker.Phase)
	case !IsPinged(vm, spec):
		planned.Reason = "it is finished, and has no minion of ours"
	case vm.Marker.JobsOwed:
		planned.Action = machine.WouldFinish
		planned.Reason = "its minion is up, but its start jobs have not succeeded"
	default:
		planned.Reason = "it is finished, and is only pinged"
	}
	return planned
}
