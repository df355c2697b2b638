package activities

import (
	"context"
	"strings"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/saltkey"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// PreflightExisting is Preflight for a machine that this run does not clone. It
// pins the identity of the guest at that address for the rest of the run, and
// decides what of an installed minion is kept.
func (a *Activities) PreflightExisting(ctx context.Context, spec machine.Spec, request machine.Request) (PreflightResult, error) {
	return poll(ctx, a, machine.Preflight, spec.Policy, func(ctx context.Context, s *step) (PreflightResult, error) {
		if err := s.checkMasters(ctx, spec); err != nil {
			return PreflightResult{}, err
		}
		if err := s.checkSecrets(ctx, spec); err != nil {
			return PreflightResult{}, err
		}
		t, state, err := s.meetExisting(ctx, spec)
		if err != nil {
			return PreflightResult{}, err
		}
		if t.Existing.OwnVM, err = s.findOwnVM(ctx, spec, state.Identity); err != nil {
			return PreflightResult{}, err
		}
		if state.Salt != nil {
			if t.Spec, err = s.respell(spec, request, state.Salt.MinionID); err != nil {
				return PreflightResult{}, err
			}
			t.VM.Marker.MinionID = t.Spec.Minion.ID
			if err := t.keepMinion(ctx, state, request); err != nil {
				return PreflightResult{}, err
			}
		}
		if !t.Existing.KeepInstall {
			if err := s.checkInstaller(&t.Spec); err != nil {
				return PreflightResult{}, err
			}
		}
		s.warnOfUnmanagedMasters(spec)
		if err := t.checkEnrolledSpelling(ctx); err != nil {
			return PreflightResult{}, err
		}
		t.Replace, _, err = s.checkID(ctx, t.Spec, t.marker().Key, request.ReplaceKey)
		return PreflightResult{Finding: Unfinished, Job: t.Job, Warnings: s.warnings}, err
	})
}

// checkEnrolledSpelling passes a minion that is accepted as it is, whatever its namesakes.
func (t *target) checkEnrolledSpelling(ctx context.Context) error {
	if t.Existing.KeyAccepted {
		return nil
	}
	ownID := ""
	if own := t.Existing.OwnVM; own != nil {
		ownID = own.VM.Marker.MinionID
	}
	return t.checkSpelling(ctx, t.Spec, ownID)
}

// meetExisting makes first contact with the guest at the spec's address.
func (s *step) meetExisting(ctx context.Context, spec machine.Spec) (*target, guest.State, error) {
	marker := &machine.Marker{Name: spec.Name, MinionID: spec.Minion.ID, Address: spec.Guest.Address}
	t := &target{step: s, Job: Job{Spec: spec, Existing: &Existing{}, VM: machine.VM{Name: spec.Name, Running: true, Marker: marker}}}
	var state guest.State
	_, err := t.reach(ctx, func(g guest.Operations) (err error) {
		state, err = g.Inspect(ctx)
		return err
	})
	t.VM.Identity = state.Identity
	if state.Salt != nil {
		// A minion that never started has no key, and SeedKey then makes one.
		t.VM.Marker.Key, _ = saltkey.Fingerprint(state.Salt.PublicKey)
		if strings.EqualFold(state.Salt.MinionID, spec.Minion.ID) {
			t.Spec.Minion.ID = state.Salt.MinionID
		}
	}
	return t, state, err
}

// keepMinion decides what stays of an installed minion. What an earlier run of
// ours left half done is nobody's working minion, so that is finished instead.
func (t *target) keepMinion(ctx context.Context, state guest.State, request machine.Request) error {
	salt := *state.Salt
	existing := t.Existing
	if err := t.findKey(ctx, salt); err != nil {
		return err
	}
	existing.MinionRunning = salt.Service.State == guest.ServiceRunning
	existing.KeepInstall = !request.Reinstall && state.InstallBegun == state.InstallDone
	existing.KeepAccount = !request.SetServiceAccount && (!state.InstallBegun || existing.KeyAccepted)

	resetsAccount := request.Reinstall && t.Spec.Guest.Windows != nil
	if account := salt.Service.Account; resetsAccount && existing.KeepAccount && account != "" && !strings.EqualFold(account, guest.LocalSystem) {
		return machine.Fail(machine.BadInput, "the minion runs as %s, and the installer would reset that to LocalSystem", account).
			WithRemedy("Put the account in the profile's win_service_account, and add --set-service-account.")
	}
	if existing.KeepInstall {
		return checkAuthVersion(t.Spec, salt.Version)
	}
	return nil
}

// findKey learns whether the installed key is accepted, and refuses one that is
// accepted under another id.
func (t *target) findKey(ctx context.Context, salt guest.Installed) error {
	existing := t.Existing
	key := t.marker().Key
	if key == "" {
		return nil
	}
	hasOtherID := salt.MinionID != t.Spec.Minion.ID && machine.CheckName(salt.MinionID) == nil
	return t.eachKeys(ctx, t.Spec, func(master namedMaster, keys saltmaster.Keys) error {
		existing.KeyAccepted = existing.KeyAccepted || keys[saltmaster.Accepted] == key
		if !hasOtherID {
			return nil
		}
		own, err := master.Keys(ctx, salt.MinionID)
		if own[saltmaster.Accepted] == key {
			return machine.Fail(machine.KeyConflict, "the machine at %s is already the minion %s on the master %s", t.Spec.Guest.Address, salt.MinionID, master.name).
				WithRemedy("Check --host, or enroll it under that name. To rename it, first delete its key with `salt-key -d %s`.", salt.MinionID)
		}
		return err
	})
}
