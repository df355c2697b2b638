package activities

import (
	"context"
	"slices"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// InstallSalt runs the installer with the service stopped. It is safe to repeat
// because the installer runs detached, under a lock, and leaves a result.
func (a *Activities) InstallSalt(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, t *target) error {
		installation, err := t.installation(ctx)
		if err != nil {
			return err
		}
		return t.inGuest(ctx, func(g guest.Operations) error {
			installed, err := g.Install(ctx, installation)
			if err != nil {
				return err
			}
			if err := t.record(ctx, machine.InstallStage); err != nil {
				return err
			}
			if err := checkAuthVersion(t.Spec, installed.Version); err != nil || !installed.RebootWanted {
				return err
			}
			if t.Existing != nil {
				t.warnf("the installer asked for a restart, which is left to you")
				return nil
			}
			// The boot comes from the same look, as the installer may restart by itself.
			t.restartFrom = installed.Service.BootID
			return nil
		})
	})
}

func (t *target) installation(ctx context.Context) (guest.Installation, error) {
	if settings := t.Spec.Guest.Windows; settings != nil {
		return guest.Installation{Installer: settings.Installer, InstallDir: settings.InstallDir, Grace: t.policy.InstallerGrace}, nil
	}
	settings := t.Spec.Guest.Linux
	install := settings.Install
	private, err := t.private(ctx, t.Spec)
	if err != nil {
		return guest.Installation{}, err
	}
	env, err := t.variables(ctx, private.ScriptEnv)
	return guest.Installation{Linux: guest.LinuxInstallation{
		Script: install.Script, Args: private.ScriptArgs, Env: env, Packages: install.Packages, TmpDir: settings.TmpDir, Run: runID(ctx),
	}}, err
}

// ConfigureMinion puts key, configuration and grains in the root that the guest
// names, and removes the staging folder. The guest changes only what differs.
func (a *Activities) ConfigureMinion(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, t *target) error {
		configuration, err := t.configuration(ctx)
		if err != nil {
			return err
		}
		return t.inGuest(ctx, func(g guest.Operations) error {
			if _, err := g.Configure(ctx, configuration); err != nil {
				return err
			}
			return g.RemoveStaging(ctx)
		})
	})
}

func (t *target) configuration(ctx context.Context) (c guest.Configuration, err error) {
	c = guest.Configuration{MinionID: t.Spec.Minion.ID, Key: t.marker().Key, Preserve: t.Existing != nil}
	private, err := t.private(ctx, t.Spec)
	if err != nil {
		return c, err
	}
	if c.Config, err = t.fill(ctx, private.MinionConfig); err != nil {
		return c, err
	}
	if c.Grains, err = t.fill(ctx, private.Grains); err != nil {
		return c, err
	}
	if settings := t.Spec.Guest.Windows; settings != nil {
		c.DelayedStart = settings.DelayedStart
		c.Account, err = t.serviceAccount(ctx, settings.ServiceAccount)
	}
	return c, err
}

// serviceAccount is nil where the service is to keep the account that it has.
func (t *target) serviceAccount(ctx context.Context, wanted *machine.ServiceAccount) (*guest.Account, error) {
	switch {
	case t.Existing != nil && t.Existing.KeepAccount:
		return nil, nil
	case wanted != nil && !t.LocalSystem:
		account, err := t.account(ctx, wanted.Login)
		if err == nil {
			err = t.mark(ctx, func(m *machine.Marker) { m.Account = account.Username })
		}
		return &account, err
	case t.Existing != nil || t.marker().Account != "":
		// An account that was set earlier has been given up, or left the profile.
		return &guest.Account{Username: guest.LocalSystem}, nil
	}
	return nil, nil
}

// RemoveStaleKeys makes sure, just before the minion starts, that its key will not be
// denied. This is the latest moment at which --replace-key can remove the old one.
func (a *Activities) RemoveStaleKeys(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, t *target) error {
		if t.marker().Withdrawn {
			if err := t.mark(ctx, func(m *machine.Marker) { m.Withdrawn = false }); err != nil {
				return err
			}
		}
		id := t.Spec.Minion.ID
		ours := t.marker().Key
		var stale []string
		err := t.eachKeys(ctx, t.Spec, func(master namedMaster, keys saltmaster.Keys) error {
			stale = append(stale, staleKeys(keys, ours, t.Replace)...)
			return checkKeys(master.name, id, keys, ours, t.Replace)
		})
		if err != nil || len(stale) == 0 {
			return err
		}
		if err := t.refuseIfAnswering(ctx, t.Spec, ours); err != nil {
			return err
		}
		// A running minion would be denied again between two removals.
		if err := t.inGuest(ctx, func(g guest.Operations) error { return g.StopMinion(ctx) }); err != nil {
			return err
		}
		return t.eachKeys(ctx, t.Spec, func(master namedMaster, keys saltmaster.Keys) error {
			for _, key := range staleKeys(keys, ours, t.Replace) {
				if _, err := master.Remove(ctx, id, key); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// staleKeys are those to replace, and ours where all that it has is a denial.
func staleKeys(keys saltmaster.Keys, ours string, replace []string) []string {
	var stale []string
	for _, bucket := range saltmaster.Buckets() {
		if key := keys[bucket]; key != ours && slices.Contains(replace, key) && !slices.Contains(stale, key) {
			stale = append(stale, key)
		}
	}
	if keys[saltmaster.Denied] == ours && keys[saltmaster.Accepted] != ours && keys[saltmaster.Pending] != ours {
		stale = append(stale, ours)
	}
	return stale
}

// StartMinion starts the service and watches the minion's process stay up.
func (a *Activities) StartMinion(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, t *target) error {
		var service guest.Service
		err := t.inGuest(ctx, func(g guest.Operations) (err error) {
			service, err = t.keepUp(ctx, g)
			return err
		})
		if err != nil {
			return err
		}
		if service.State != guest.ServiceRunning || service.ProcessID == 0 {
			t.progress.SettlingSince = 0
		} else if t.settled(t.policy.ServiceSettle) {
			return t.finish(ctx, machine.MinionStage)
		}
		// A minion that answers is up, whatever the user's states do to it next.
		if answers, _ := t.answersEverywhere(ctx); answers {
			return t.finish(ctx, machine.MinionStage)
		}
		return machine.Fail(machine.InstallFailed, "the salt-minion service is %s, and its process never stayed up for %s", service.State, t.policy.ServiceSettle).
			WithRemedy("%s", t.system().serviceRemedy).
			Waiting("the minion's process to stay up")
	})
}
