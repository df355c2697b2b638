package activities

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/netpath"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// inGuest runs work in the machine's guest, booting it first if it is off.
func (t *target) inGuest(ctx context.Context, work func(guest.Operations) error) error {
	if err := t.ensureRunning(ctx); err != nil {
		return err
	}
	reached, err := t.reach(ctx, work)
	if reached {
		return err
	}
	// The user's own states may close the way in as soon as the minion is up. But one
	// that is being enrolled may have answered all along, with our work undone.
	if t.Existing != nil && !t.progress.Minion.Started || t.minionIsOutdated() {
		return err
	}
	if answers, _ := t.answersEverywhere(ctx); answers {
		return errOvertaken
	}
	return err
}

// reach runs work in the guest, and records how it was reached or that it refused.
func (t *target) reach(ctx context.Context, work func(guest.Operations) error) (reached bool, err error) {
	route, err := t.visit(ctx, work)
	if route.Transport != "" {
		return true, cmp.Or(err, t.noteRoute(ctx, route))
	}
	if errors.Is(err, transport.ErrLogonRefused) {
		err = t.noteRefusal(ctx, err)
	}
	return false, err
}

// noteRoute records the way in, the login and the host key that worked.
func (t *target) noteRoute(ctx context.Context, route Route) error {
	second := t.loginIndex() > 0
	user := ""
	if len(t.login().usernames) > 1 {
		user = t.username
	}
	t.progress.Unrecorded = machine.Refusals{}
	m := t.marker()
	hostKey := cmp.Or(t.hostKey, m.HostKey)
	sameWay := m.Transport == route.Transport && m.Address == route.Address && m.HostKey == hostKey
	if sameWay && m.Refusals.Count == 0 && m.SecondLogin == second && m.User == user {
		return nil
	}
	return t.mark(ctx, func(m *machine.Marker) {
		m.Transport = route.Transport
		m.Address = route.Address
		m.SecondLogin = second
		m.User = user
		m.Refusals = machine.Refusals{}
		m.HostKey = hostKey
	})
}

// visit runs work in the guest and changes nothing itself. It returns the route
// only if the right guest is known to have taken the logon.
func (t *target) visit(ctx context.Context, work func(guest.Operations) error) (route Route, err error) {
	if t.hypervisor == nil || !t.system().toolsFallback {
		return t.visitByNetwork(ctx, work)
	}
	// The first way in that works is kept, or each restart would change it.
	if used := t.marker().Transport; used != machine.ToolsTransport {
		route, err = t.visitByNetwork(ctx, work)
		if route.Transport != "" || used != "" || !t.winRMHadItsChance(ctx, err) {
			return route, err
		}
	}
	route = Route{Transport: machine.ToolsTransport}
	// Here the address is only for show, so not knowing it is no obstacle.
	route.Address, _ = t.hypervisor.Address(ctx, t.VM, t.Spec)
	err = t.enter(ctx, route, work)
	if reachedGuest(err) {
		return route, err
	}
	return Route{}, awaitGuest(err)
}

// winRMHadItsChance allows for WinRM starting later in a boot than VMware Tools.
func (t *target) winRMHadItsChance(ctx context.Context, err error) bool {
	if machine.CodeOf(err) == machine.TLSFailed {
		t.warnf("WinRM is not used: %s", explain(err))
		return true
	}
	wait, waiting := errors.AsType[*machine.Wait](err)
	if !waiting || wait.Expiry.Code == machine.GuestLoginFailed ||
		t.Adapters.ProbeGuest(ctx, t.Spec, t.VM, Route{Transport: machine.ToolsTransport}) != nil {
		t.progress.ToolsSince = 0
		return false
	}
	return t.lasted(&t.progress.ToolsSince, t.policy.BootSettle)
}

func (t *target) visitByNetwork(ctx context.Context, work func(guest.Operations) error) (Route, error) {
	addresses, err := t.addresses(ctx)
	if err != nil {
		return Route{}, err
	}
	began := t.pulse.worked()
	if t.progress.DroppedSince != 0 {
		// This look is far shorter than a transport's own.
		if wait := t.dropped(ctx, addresses, began); wait != nil {
			return Route{}, wait
		}
		t.progress.DroppedSince = 0
	}
	for _, address := range addresses {
		route := t.routeTo(address)
		err = t.enter(ctx, route, work)
		if reachedGuest(err) {
			return route, err
		}
		if machine.FailureIn(err).Code != machine.WrongGuest && !unreachable(err) {
			return Route{}, err
		}
	}
	// A quick failure was an answer, and needs no second connection to tell.
	if unreachable(err) && t.pulse.worked()-began >= netpath.DefaultTimeout {
		if wait := t.dropped(ctx, addresses, began); wait != nil {
			return Route{}, wait
		}
	}
	fixed := len(addresses) == 1 && (addresses[0] == t.Spec.Guest.Address || addresses[0] == finalAddress(t.Spec))
	if wrongGuest, ok := errors.AsType[*machine.Failure](err); ok && !fixed {
		// A reported address may be stale, and a first one may have passed on.
		return Route{}, wrongGuest.Waiting("the right guest to answer")
	}
	return Route{}, awaitGuest(err)
}

func (t *target) routeTo(address string) Route {
	return Route{Transport: t.system().transport, Address: address}
}

// enter sends credentials only where something answers without them.
func (t *target) enter(ctx context.Context, route Route, work func(guest.Operations) error) error {
	if err := t.Adapters.ProbeGuest(ctx, t.Spec, t.VM, route); err != nil {
		// Whatever a probe says, it has not reached the guest.
		if wait, ok := errors.AsType[*machine.Wait](err); ok {
			return wait.Expiry.Retry()
		}
		return err
	}
	return t.logOnVouched(ctx, route, func(route Route) error { return t.logOn(ctx, route, work) })
}

// awaitGuest makes a wait of a guest that cannot be reached, as is normal in a boot.
func awaitGuest(err error) error {
	if outage, _ := errors.AsType[*machine.Outage](err); unreachable(err) {
		return outage.Expiry.Waiting("the guest to answer (" + outage.Expiry.Message + ")")
	}
	return err
}

// visitOnce is visit for work that is optional: a refused logon is recorded for
// the pacing, and not tried again.
func (t *target) visitOnce(ctx context.Context, work func(guest.Operations) error) error {
	_, err := t.visit(ctx, work)
	if errors.Is(err, transport.ErrLogonRefused) {
		_ = t.noteRefusal(ctx, err)
	}
	return err
}

// addresses lists where the guest may be, the likeliest first.
func (t *target) addresses(ctx context.Context) ([]string, error) {
	first := t.Spec.Guest.Address
	final := finalAddress(t.Spec)
	if t.Existing != nil {
		return []string{first}, nil
	}
	if t.Spec.CustomizedOutside() && cmp.Or(first, final) != "" {
		return []string{cmp.Or(first, final)}, nil // it has had no other since it was customized
	}
	if final != "" && t.marker().Address == final {
		return []string{final}, nil
	}
	if first == "" {
		var err error
		if first, err = t.hypervisor.Address(ctx, t.VM, t.Spec); err != nil && final == "" {
			return nil, err
		}
	}
	addresses := []string{first, final}
	if t.VM.CloudInit {
		slices.Reverse(addresses) // cloud-init and Cloudbase-Init apply the final one by itself
	}
	return slices.DeleteFunc(slices.Compact(addresses), func(address string) bool { return address == "" }), nil
}

func unreachable(err error) bool {
	outage, ok := errors.AsType[*machine.Outage](err)
	return ok && outage.Expiry.Code == machine.GuestUnreachable
}

// reachedGuest reports whether err, from work in a guest, shows that the right
// guest took the logon.
func reachedGuest(err error) bool {
	if wait, ok := errors.AsType[*machine.Wait](err); ok {
		return wait.Expiry.Code != machine.GuestLoginFailed && wait.Expiry.Code != machine.WrongGuest
	}
	if code := machine.CodeOf(err); code != "" {
		return slices.Contains([]machine.Code{
			machine.CustomizationFailed, machine.InstallerRejected, machine.InstallFailed, machine.ServiceCrashLoop,
		}, code)
	}
	return err == nil
}
