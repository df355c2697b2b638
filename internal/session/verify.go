package session

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"

	"example.com/muster/internal/step"
	"example.com/muster/internal/target"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// mismatchSettlePeriods is for how many boot_settle periods a hypervisor may be behind
// its guest. VMware Tools reports a new address only every half minute.
const mismatchSettlePeriods = 4

// logOnVerified logs on only where something shows that the VM itself answers. The
// guest's own proof of identity comes too late, as it needs the logon.
func (s *Session) logOnVerified(ctx context.Context, route Route, logOn func(Route) error) error {
	if route.Transport == machine.ToolsTransport || s.System().VerifiesServer {
		return logOn(route)
	}
	marker := s.Marker()
	if route.Transport == machine.SSHTransport {
		route.HostKey = marker.HostKey
	}
	// An enrolled machine has only the address that its administrator gave.
	if s.Hypervisor == nil {
		return logOn(route)
	}
	var keyChanged error
	if route.HostKey != "" {
		if route.Address != marker.Address {
			if err := s.verifyAddress(ctx, route.Address); err != nil {
				return err
			}
		}
		keyChanged = logOn(route)
		if !errors.Is(keyChanged, transport.ErrHostKey) {
			return keyChanged
		}
	}

	// Clones may share the template's keys, so a key alone proves too little.
	err := s.verifyAddress(ctx, route.Address)
	if err == nil && route.Transport == machine.SSHTransport {
		route.ReportedKeys, err = s.reportedKeys(ctx)
	}
	if err == nil && route.Transport == machine.SSHTransport {
		route.KeysFromTools, err = s.toolsCanReadKeys(ctx)
	}
	if err != nil {
		return err
	}
	// A pinned host key is replaced only by one that the hypervisor reports.
	if keyChanged != nil && route.KeysFromTools {
		return logOn(route)
	}
	if keyChanged != nil && len(route.ReportedKeys) == 0 {
		return keyChanged
	}
	route.HostKey = ""
	err = logOn(route)
	if failure, ok := errors.AsType[*machine.Failure](err); ok && errors.Is(err, transport.ErrHostKey) {
		// cloud-init may have replaced the keys between the two readings.
		return s.waitOnMismatch(failure, "SSH to show a host key that the hypervisor reports")
	}
	return err
}

// verifyAddress returns nil if a password may be sent to address.
func (s *Session) verifyAddress(ctx context.Context, address string) error {
	// Any address that the profile does not give has just come from the hypervisor.
	if !s.System().SendsPassword || !slices.Contains(fixedAddresses(s.Spec), address) {
		return nil
	}
	marker := s.Marker()
	proven := marker.Address == address
	if wanted := s.resolve(ctx, address); len(wanted) > 0 && !s.Agent.Unresponsive {
		reported, err := s.Hypervisor.Addresses(ctx, s.VM)
		if err == nil {
			return s.compareAddresses(address, wanted, reported)
		}
		if err := s.awaitAgent(err, proven); err != nil {
			return err
		}
	}
	if proven || slices.Contains(marker.Silent, address) {
		return nil
	}
	return machine.Fail(machine.WrongGuest, "nothing shows that it is VM %s which answers at %s: the hypervisor cannot tell, "+
		"and Muster did not find the address silent before power-on; it was sent no password", s.VM.ID, address).
		WithRemedy("Power the VM off and run the same command again. Or have the hypervisor's agent run in the guest, or %s.", s.System().VerifyRemedy)
}

func (s *Session) compareAddresses(address string, wanted, reported []netip.Addr) error {
	if !slices.ContainsFunc(wanted, func(ip netip.Addr) bool { return !slices.Contains(reported, ip) }) {
		return nil
	}
	failure := machine.Fail(machine.WrongGuest, "something answers at %s, but the hypervisor reports %v for VM %s; it was sent no password", address, reported, s.VM.ID).
		WithRemedy("Check the address in the profile, and that no other machine has it. If it leads to the VM through NAT, %s.", s.System().VerifyRemedy)
	return s.waitOnMismatch(failure, "the hypervisor to report "+address+" for the VM")
}

// resolve looks up address. It returns none for a name that is unknown, or that only a
// gateway can look up.
func (s *Session) resolve(ctx context.Context, address string) []netip.Addr {
	if ip, err := netip.ParseAddr(address); err == nil {
		return []netip.Addr{ip.WithZone("").Unmap()}
	}
	if s.System().Gateway != nil {
		return nil
	}
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", address) // the logon reports an unknown name
	for i, ip := range ips {
		ips[i] = ip.WithZone("").Unmap()
	}
	return ips
}

// reportedKeys returns none if the hypervisor cannot tell.
func (s *Session) reportedKeys(ctx context.Context) ([]string, error) {
	if s.Agent.Unresponsive {
		return nil, nil
	}
	keys, err := s.Hypervisor.HostKeys(ctx, s.VM)
	if machine.CodeOf(err) == machine.PermissionDenied && s.System().SendsPassword {
		s.Warnf("the SSH host key is taken on first use, as the hypervisor does not let Muster read it: %s", step.Describe(err))
	}
	if err != nil {
		return nil, s.awaitAgent(err, false)
	}
	return keys, nil
}

// toolsCanReadKeys reports whether VMware Tools is ready, and has a password to log on with.
func (s *Session) toolsCanReadKeys(ctx context.Context) (bool, error) {
	if s.Spec.VSphere == nil || !s.System().SendsPassword || s.Agent.Unresponsive {
		return false, nil
	}
	if err := s.guests.Connector.ProbeGuest(ctx, s.Spec, s.VM, Route{Transport: machine.ToolsTransport}); err != nil {
		return false, s.awaitAgent(awaitGuest(err), false)
	}
	return true, nil
}

// awaitAgent turns the error of a GuestReporter into nil if the hypervisor cannot tell. A
// guest's agent may start later than its SSH or WinRM server, so a silent one is given
// boot_settle, unless the guest has proved itself before.
func (s *Session) awaitAgent(err error, proven bool) error {
	if code := machine.CodeOf(err); code == machine.NoAddress || code == machine.PermissionDenied {
		return nil
	}
	wait, silent := errors.AsType[*machine.Wait](err)
	if !silent {
		return err
	}
	// Each call to a silent agent holds up the hypervisor, so this attempt makes no more.
	s.Agent.Unresponsive = s.HasLasted(&s.Agent.AwaitedSince, s.Policy.BootSettle)
	if proven || s.Agent.Unresponsive {
		return nil
	}
	return machine.Fail(machine.WrongGuest, "the hypervisor has not confirmed which machine answers: %s", wait.Expiry.Message).
		WithRemedy("%s", wait.Expiry.Remedy).Waiting(wait.For + ", to confirm that it is the VM which answers")
}

// waitOnMismatch waits while the hypervisor and the network disagree, and makes failure
// final only once that has lasted.
func (s *Session) waitOnMismatch(failure *machine.Failure, awaited string) error {
	if s.HasLasted(&s.Agent.MismatchSince, mismatchSettlePeriods*s.Policy.BootSettle) {
		return failure
	}
	return failure.Waiting(awaited)
}

// fixedAddresses are those at which the profile says that the guest answers.
func fixedAddresses(spec machine.Spec) []string {
	addresses := slices.Compact([]string{spec.Guest.Address, target.FinalAddress(spec)})
	return slices.DeleteFunc(addresses, func(address string) bool { return address == "" })
}
