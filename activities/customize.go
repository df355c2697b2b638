package activities

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"example.com/muster/internal/drift"
	"example.com/muster/internal/guest"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// ApplyHardware sets the profile's VM settings. They are absolute values, so
// repeating it changes nothing. It runs however far the build has come, since the
// profile may have been corrected meanwhile.
func (a *Activities) ApplyHardware(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Customize, job, func(ctx context.Context, t *target) error {
		if err := t.shutDownToChange(ctx); err != nil {
			return err
		}
		if err := t.hypervisor.Configure(ctx, t.VM, t.Spec); err != nil {
			if machine.CodeOf(err) != "" {
				t.recordPartlyApplied(ctx)
			}
			return err
		}
		// This also reads the VM again, which may have new adapters.
		return t.mark(ctx, func(m *machine.Marker) { drift.Record(m, t.Spec, machine.VMStage) })
	})
}

// AwaitCustomization powers the VM on and waits for the hypervisor's verdict on
// its own customization. Until then the guest may show the template's name and
// an address that it is about to lose, so nothing is sent to it.
func (a *Activities) AwaitCustomization(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Customize, job, func(ctx context.Context, t *target) error {
		if t.finished() || staysOff(t.Spec) {
			return nil
		}
		if err := t.ensureRunning(ctx); err != nil {
			return err
		}
		t.restful = true
		err := t.hypervisor.Customized(ctx, t.VM, t.Spec)
		if failure, ok := errors.AsType[*machine.Failure](err); ok && failure.Code == machine.CustomizationFailed {
			t.addSetupLog(ctx, failure)
		} else if wait, ok := errors.AsType[*machine.Wait](err); ok && t.remaining() <= 0 {
			t.addSetupLog(ctx, &wait.Expiry)
		}
		return err
	})
}

// addSetupLog quotes the guest's own log, if one logon reaches it.
func (t *target) addSetupLog(ctx context.Context, failure *machine.Failure) {
	if !t.Spec.Deploy {
		return
	}
	_ = t.checkSecrets(ctx, t.Spec) // so that none is quoted
	var routes []Route
	if t.Spec.Guest.Windows != nil {
		routes = append(routes, Route{Transport: machine.ToolsTransport})
	}
	address, err := t.hypervisor.Address(ctx, t.VM, t.Spec)
	if err == nil {
		routes = append(routes, t.routeTo(address))
	}
	for _, route := range routes {
		var lines []string
		err = t.enter(ctx, route, func(g guest.Operations) (err error) {
			lines, err = g.SetupLog(ctx)
			return err
		})
		if err == nil {
			failure.Message += "\nThe guest's own log ends:\n" + cmp.Or(quote(lines, t.scrubOutput), "(it is empty)")
			return
		}
		if errors.Is(err, transport.ErrLogonRefused) {
			_ = t.noteRefusal(ctx, err)
			break
		}
	}
	failure.Message += "\nThe guest's own log could not be read: " + explain(err)
}

func staysOff(spec machine.Spec) bool {
	return spec.VSphere != nil && (spec.VSphere.StayOff || spec.VSphere.MakeTemplate)
}

// HandOver leaves a VM that is to get no minion as the profile asks: running,
// off, or turned into a template. The marker comes first, since a template
// cannot be written to.
func (a *Activities) HandOver(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Customize, job, func(ctx context.Context, t *target) error {
		if !staysOff(t.Spec) {
			if err := t.ensureRunning(ctx); err != nil {
				return err
			}
		}
		template := t.Spec.VSphere != nil && t.Spec.VSphere.MakeTemplate
		if err := t.mark(ctx, func(m *machine.Marker) {
			m.Created = true
			m.Template = template
		}); err != nil {
			return err
		}
		return t.hypervisor.HandOver(ctx, t.VM, t.Spec)
	})
}

// FirstBoot powers the VM on, stops a minion that came with the template, and
// moves the guest to its own address. It ends when the guest answers there.
func (a *Activities) FirstBoot(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Customize, job, func(ctx context.Context, t *target) error {
		if t.finished() {
			return t.ensureRunning(ctx)
		}
		if err := t.checkCloudInit(); err != nil {
			return err
		}
		if err := t.inGuest(ctx, func(g guest.Operations) error { return t.meet(ctx, g) }); err != nil {
			return err
		}
		if final := finalAddress(t.Spec); final != "" && t.marker().Address != final && !t.Spec.CustomizedOutside() {
			return machine.Fail(machine.CustomizationFailed, "the guest still answers at %s rather than at %s", t.marker().Address, final).
				WithRemedy("Look at the guest's network settings on its console, and check ipconfig0.").
				Waiting("the guest to move to " + final)
		}
		return nil
	})
}

// checkCloudInit refuses an address that nothing would give to a Linux guest.
func (t *target) checkCloudInit() error {
	network := t.Spec.Guest.Network
	switch {
	case t.Spec.Guest.Linux == nil || t.VM.CloudInit || t.Spec.CustomizedOutside():
	case network.Address.IsValid():
		return machine.Fail(machine.CustomizationFailed, "VM %s has no cloud-init drive, so nothing would give it the address %s", t.VM.ID, network.Address).
			WithRemedy("Install cloud-init in the template and give it a drive, as `ide2: STORAGE:cloudinit` does, or remove ipconfig0.")
	case len(network.DNSServers) > 0 || network.SearchDomain != "":
		t.warnf("VM %s has no cloud-init drive, so it keeps the template's DNS settings", t.VM.ID)
	}
	return nil
}

func (t *target) meet(ctx context.Context, g guest.Operations) error {
	if _, err := g.StopInherited(ctx); err != nil {
		return err
	}
	state, err := g.Inspect(ctx)
	if err != nil {
		return err
	}
	if state.Busy != "" {
		return stillBusy(state)
	}
	if state.SetupError != "" {
		_ = t.checkSecrets(ctx, t.Spec) // so that none is quoted
		t.warnf("cloud-init finished with errors: %s", quote(strings.Split(state.SetupError, "\n"), t.scrubOutput))
	}
	network := t.Spec.Guest.Network
	if t.Spec.CustomizedOutside() || !network.Address.IsValid() && len(network.DNSServers) == 0 && network.SearchDomain == "" {
		return nil
	}
	if err := t.setNetwork(ctx, g); err != nil {
		return err
	}
	if network.Address.IsValid() && !slices.Contains(state.Addresses, network.Address.Addr()) {
		return machine.Fail(machine.CustomizationFailed, "the guest was told to take the address %s, but has %v", network.Address, state.Addresses).
			WithRemedy("Look at the guest's network settings on its console, and check ipconfig0.").
			Waiting("the guest to move to " + network.Address.Addr().String())
	}
	return nil
}

// setNetwork keeps the record of the guest's address true. A guest that cannot take an
// address goes back to its old one, and may then be given another.
func (t *target) setNetwork(ctx context.Context, g guest.Operations) error {
	err := g.SetNetwork(ctx, t.Spec.Guest.Network)
	switch {
	case err == nil && t.Spec.Guest.Windows != nil:
		return t.record(ctx, machine.NetworkStage)
	case machine.CodeOf(err) == machine.CustomizationFailed:
		// If this fails, a corrected address only costs a rebuild.
		_ = t.mark(ctx, func(m *machine.Marker) { drift.Forget(m, machine.NetworkStage) })
	}
	return err
}

func stillBusy(state guest.State) error {
	return machine.Fail(machine.CustomizationFailed, "the guest is still busy: %s", state.Busy).
		WithRemedy("Look at the VM's console. If it is only slow, raise the phase's timeout under muster.phases.").
		Waiting("the guest to finish (" + state.Busy + ")")
}

// CustomizeGuest clears up after a template's minion, then sets the computer
// name, time zone and domain. The guest applies only what differs.
func (a *Activities) CustomizeGuest(ctx context.Context, job Job, known IDFilter) (Report, error) {
	return a.advance(ctx, machine.Customize, job, func(ctx context.Context, t *target) error {
		if t.finished() {
			return t.customizeAgain(ctx)
		}
		err := t.inGuest(ctx, func(g guest.Operations) error {
			inherited, err := g.StopInherited(ctx)
			if err != nil {
				return err
			}
			t.warnOfSharedIdentity(inherited)
			if err := t.removeStrays(ctx, inherited, known); err != nil {
				return err
			}
			return t.customize(ctx, g)
		})
		if err != nil {
			return err
		}
		if t.Spec.CustomizedOutside() {
			return t.finish(ctx)
		}
		return t.finish(ctx, machine.NetworkStage, machine.GuestStage)
	})
}

// customizeAgain applies a name, time zone or domain that was corrected after the reboot
// phase failed.
func (t *target) customizeAgain(ctx context.Context) error {
	if t.Spec.CustomizedOutside() || t.marker().Phase.Reached(machine.Reboot) || t.hasApplied(machine.GuestStage) {
		return nil
	}
	if err := t.inGuest(ctx, func(g guest.Operations) error { return t.customize(ctx, g) }); err != nil {
		return err
	}
	return t.record(ctx, machine.GuestStage)
}

func (t *target) warnOfSharedIdentity(inherited guest.Inherited) {
	if inherited.MachineID {
		t.warnf("this clone seems to have kept the template's /etc/machine-id, so DHCP may give all its clones one address; empty that file in the template")
	}
	if inherited.HostKeys {
		t.warnf("this clone seems to have kept the template's SSH host keys, so all its clones can pose as each other; have the template make new ones at first boot")
	}
}

func (t *target) customize(ctx context.Context, g guest.Operations) error {
	if t.Spec.CustomizedOutside() {
		return nil
	}
	wanted := t.Spec.Guest
	customization := guest.Customization{ComputerName: wanted.ComputerName, TimeZone: wanted.TimeZone}
	if join := wanted.Join; join != nil {
		state, err := g.Inspect(ctx)
		if err != nil {
			return err
		}
		if !state.Generalized && !join.AllowUngeneralized && !sameDomain(state.Domain, join.Domain) {
			return machine.Fail(machine.CustomizationFailed, "this clone was never generalized, so it would join %s with the template's machine SID", join.Domain).
				WithRemedy("Run `sysprep /generalize` in the template, or set domain_join.allow_ungeneralized: True.")
		}
		account, err := t.account(ctx, join.Account)
		if err != nil {
			return err
		}
		customization.Join = &guest.Join{Domain: join.Domain, OU: join.OU, Account: account}
	}
	err := g.Customize(ctx, customization)
	if machine.CodeOf(err) == machine.CustomizationFailed && customization.Join != nil {
		// The join comes last, so the name and the time zone may have been set.
		join := []machine.Change{{Key: "domain_join"}}
		_ = t.mark(ctx, func(m *machine.Marker) { drift.RecordPart(m, t.Spec, machine.GuestStage, join) })
	}
	return err
}
