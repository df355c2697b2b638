package activities

import (
	"context"
	"errors"
	"net"
	"slices"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// Finding is what preflight concludes.
type Finding string

// The findings.
const (
	// Unfinished means that there is no VM yet, or a half-built one.
	Unfinished Finding = "unfinished"
	// Finished means that the machine was ready once, or needs no minion.
	Finished Finding = "finished"
	// Unmanaged means that a VM which is not ours has a map's name.
	Unmanaged Finding = "stranger"
	// Cloning means that a clone under way must end before anything is known.
	Cloning Finding = "cloning"
)

// PreflightResult is the result of preflight.
type PreflightResult struct {
	Finding  Finding  `json:"finding"`
	Job      Job      `json:"job"`
	Warnings []string `json:"warnings,omitempty"`
	// KnownIDs is what the masters held before the guest first booted.
	KnownIDs IDFilter `json:"known_ids,omitempty"`
	// OwesJobs is set for a finished machine whose start jobs the run would try again.
	OwesJobs bool `json:"owes_jobs,omitempty"`
	// MarkerOutdated is set for a finished machine for which RecordFiles has something to write.
	MarkerOutdated bool `json:"marker_outdated,omitempty"`
	// Leasable is set if the request's ttl would put a lease on a half-built VM.
	Leasable bool `json:"leasable,omitempty"`
}

// HasWork reports whether the run would change anything.
func (s PreflightResult) HasWork() bool { return s.Finding == Unfinished || s.OwesJobs }

// Preflight finds out, without changing anything, whether the machine can be built.
func (a *Activities) Preflight(ctx context.Context, spec machine.Spec, replaceKey bool, ttl string, requester machine.Person) (PreflightResult, error) {
	return poll(ctx, a, machine.Preflight, spec.Policy, func(ctx context.Context, s *step) (PreflightResult, error) {
		survey, err := s.survey(ctx, spec, replaceKey)
		if err == nil && survey.Finding == Unfinished {
			survey.Leasable, err = s.isLeasable(ctx, survey.Job.VM, spec, ttl, requester)
		}
		survey.Warnings = s.warnings
		return survey, err
	})
}

// AwaitClone waits until no clone is under way at the machine's ids.
func (a *Activities) AwaitClone(ctx context.Context, job Job) error {
	_, err := poll(ctx, a, machine.Clone, job.Spec.Policy, func(ctx context.Context, s *step) (search, error) {
		return s.searchAs(ctx, job.Spec, job.Owner)
	})
	return err
}

func (s *step) survey(ctx context.Context, spec machine.Spec, replaceKey bool) (PreflightResult, error) {
	if spec.Deploy {
		if err := s.checkMasters(ctx, spec); err != nil {
			return PreflightResult{}, err
		}
	}
	found, err := s.search(ctx, spec)
	survey := PreflightResult{Finding: Unfinished, Job: Job{Spec: spec, Owner: found.owner}}
	if _, cloning := errors.AsType[*machine.Wait](err); cloning {
		survey.Finding = Cloning
		return survey, nil
	}
	switch {
	case err != nil:
		return survey, err
	case len(found.ours) > 1:
		return survey, found.twins(spec.Name)
	case len(found.ours) == 1:
		survey.Job.VM = found.ours[0]
		if err := s.checkFound(found.ours[0], spec); err != nil {
			return survey, err
		}
		if isFinished(found.ours[0], spec) {
			survey.Finding = Finished
			survey.OwesJobs = owesJobs(found.ours[0], spec)
			s.warnOfFinished(found.ours[0], spec)
			survey.MarkerOutdated, err = s.markerOutdated(found.ours[0], spec)
			return survey, err
		}
		if _, err := s.compareHalfBuilt(ctx, found.ours[0], spec); err != nil {
			return survey, err
		}
	case len(found.strangers) > 0:
		survey.Finding = Unmanaged
		if err := s.checkOtherProviders(ctx, spec); err != nil {
			return survey, err
		}
		return survey, found.leaveUnmanaged(spec)
	default:
		if err := s.checkOtherProviders(ctx, spec); err != nil {
			return survey, err
		}
		warnings, err := found.hypervisor.Check(ctx, spec)
		if err != nil {
			return survey, err
		}
		for _, warning := range warnings {
			s.warnf("%s", warning)
		}
		if survey.Job.Bottleneck, err = found.hypervisor.Bottleneck(ctx, spec); err != nil {
			return survey, err
		}
	}
	err = s.checkBuild(ctx, &survey, replaceKey)
	if code := machine.CodeOf(err); code == machine.AddressInUse || code == machine.KeyConflict {
		// A twin run may have booted the machine, or made its key, since the search.
		if again, searchErr := s.searchAs(ctx, spec, found.owner); searchErr != nil || movedOn(survey.Job.VM, again.ours) {
			failure, _ := errors.AsType[*machine.Failure](err)
			return survey, failure.Waiting("another run that is building " + spec.Name)
		}
	}
	return survey, err
}

func isFinished(vm machine.VM, spec machine.Spec) bool {
	marker := vm.Marker
	return marker.Ready() || marker.Adopted || vm.Template || marker.Created && !marker.Template && !spec.Deploy
}

func owesJobs(vm machine.VM, spec machine.Spec) bool { return vm.Marker.JobsOwed && IsPinged(vm, spec) }

// checkFound fails if spec may not be used on the VM that the machine already has.
func (s *step) checkFound(vm machine.VM, spec machine.Spec) error {
	if vm.Marker.Removal != nil {
		return beingRemoved(vm)
	}
	return s.checkProfile(vm, spec)
}

// checkProfile keeps the work on a guarded profile's VM under that profile's rule.
func (s *step) checkProfile(vm machine.VM, spec machine.Spec) error {
	begun := vm.Marker.Profile
	if begun == spec.Profile || isFinished(vm, spec) && !owesJobs(vm, spec) {
		return nil
	}
	if guarded, err := s.Config.NeedsApproval(begun); err != nil || !guarded {
		return err
	}
	return machine.Fail(machine.BadInput, "%s was begun with the profile %s, which needs approval, so %s cannot finish it", spec.Name, begun, spec.Profile).
		WithRemedy("Ask for it with the profile %s, or destroy it first. Nothing was changed.", begun)
}

func (s *step) warnOfFinished(vm machine.VM, spec machine.Spec) {
	// A profile that is gone has probably been renamed, and RecordFiles puts that right.
	profiles, _ := s.Config.Profiles()
	if built := vm.Marker.Profile; built != spec.Profile && slices.Contains(profiles, built) {
		s.warnf("%s was built from the profile %s, and is finished, so %s is not applied to it", spec.Name, built, spec.Profile)
	}
}

func movedOn(before machine.VM, now []machine.VM) bool {
	if len(now) == 0 {
		return false
	}
	return before.Marker == nil || before.Running != now[0].Running || before.Marker.Key != now[0].Marker.Key
}

func (s *step) checkMasters(ctx context.Context, spec machine.Spec) error {
	return s.eachMaster(spec, func(master namedMaster) error { return master.Check(ctx) })
}

func (s *step) checkBuild(ctx context.Context, survey *PreflightResult, replaceKey bool) (err error) {
	job := &survey.Job
	var marker machine.Marker
	if job.VM.Marker != nil {
		marker = *job.VM.Marker
	}
	if !job.VM.Running && !staysOff(job.Spec) {
		if err := checkOwnAddress(ctx, job.Spec); err != nil {
			return err
		}
	}
	if !job.Spec.Deploy {
		return nil
	}
	if err := s.checkInstaller(&job.Spec); err != nil {
		return err
	}
	if err := s.checkSecrets(ctx, job.Spec); err != nil {
		return err
	}
	if err := s.checkLogin(ctx, job.Spec); err != nil {
		return err
	}
	if err := s.checkJobs(ctx, job.Spec); err != nil {
		return err
	}
	if err := s.checkNewID(ctx, job.Spec, job.VM); err != nil {
		return err
	}
	s.warnOfUnmanagedMasters(job.Spec)
	// A key that came under a free id since the first boot may be the template's
	// minion's. Customize removes it if so, and RemoveStaleKeys refuses it if not.
	early := !marker.Phase.Reached(machine.Customize)
	maybeStray := early && marker.IDWasFree && (job.VM.Running || job.VM.Suspended != "") && !replaceKey
	if !maybeStray {
		if job.Replace, job.IDWasFree, err = s.checkID(ctx, job.Spec, marker.Key, replaceKey); err != nil {
			return err
		}
	}
	if early {
		survey.KnownIDs, err = s.knownIDs(ctx, job.Spec, maybeStray)
	}
	return err
}

// checkID looks for other keys under the minion's id, and returns those that
// --replace-key permits removing later.
func (s *step) checkID(ctx context.Context, spec machine.Spec, ours string, replaceKey bool) (replace []string, free bool, err error) {
	id := spec.Minion.ID
	free = true
	err = s.eachKeys(ctx, spec, func(master namedMaster, keys saltmaster.Keys) error {
		free = free && len(keys) == 0
		for _, bucket := range saltmaster.Buckets() {
			if key := keys[bucket]; replaceKey && key != "" && key != ours && !slices.Contains(replace, key) {
				replace = append(replace, key)
			}
		}
		if denied := keys[saltmaster.Denied]; !replaceKey && denied != "" && denied != ours {
			s.warnf("the master %s has a denied entry for %s with another key (%s); it blocks nothing and is left alone", master.name, id, denied)
		}
		return checkKeys(master.name, id, keys, ours, replace)
	})
	if err != nil || len(replace) == 0 {
		return nil, free, err
	}
	return replace, free, s.refuseIfAnswering(ctx, spec, ours)
}

// warnOfUnmanagedMasters speaks only where it is evident: a name may be an
// alias, and a salt-api on loopback may serve any of them.
func (s *step) warnOfUnmanagedMasters(spec machine.Spec) {
	if len(spec.Minion.Masters) > len(spec.Masters) {
		s.warnf("the minion is given %d masters, but muster.masters lists %d: its key is not accepted on the others",
			len(spec.Minion.Masters), len(spec.Masters))
		return
	}
	var managed []string
	for _, master := range spec.Masters {
		address := net.ParseIP(hostOf(master))
		if address == nil || address.IsLoopback() {
			return
		}
		managed = append(managed, address.String())
	}
	for _, host := range spec.Minion.Masters {
		if address := net.ParseIP(host); address != nil && !slices.Contains(managed, address.String()) {
			s.warnf("minion.master names %s, which is not the address of any master under muster.masters", host)
		}
	}
}
