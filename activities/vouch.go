package activities

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// GuestReporter tells what a hypervisor knows of a guest, by a way that no other machine
// on the network can answer. Each method returns a *machine.Wait while the guest is
// silent, and fails as machine.NoAddress or machine.PermissionDenied where it can
// never tell.
type GuestReporter interface {
	// Addresses are those that the guest has on the VM's NICs.
	Addresses(ctx context.Context, vm machine.VM) ([]netip.Addr, error)
	// HostKeys are the guest's SSH host keys, as hostkey.Describe names them. It
	// returns none where they cannot be read.
	HostKeys(ctx context.Context, vm machine.VM) ([]string, error)
}

// witnessWatch is how one attempt has fared with the GuestReporter. The next starts afresh,
// which only makes it wait longer. The times are values of Progress.Worked.
type witnessWatch struct {
	// awaitedSince is when the guest answered and its agent did not.
	awaitedSince time.Duration
	// silent is set once the attempt has stopped asking.
	silent bool
	// disagreedSince is when the hypervisor began to report another address or host
	// key than the one that answers.
	disagreedSince time.Duration
}

// disagreementSettles is for how many boot_settle periods a hypervisor may be behind
// its guest. VMware Tools reports a new address only every half minute.
const disagreementSettles = 4

// logOnVouched logs on only where something shows that the VM itself answers. The
// guest's own proof of identity comes too late, as it needs the logon.
func (t *target) logOnVouched(ctx context.Context, route Route, logOn func(Route) error) error {
	if route.Transport == machine.ToolsTransport || t.system().verifiesServer {
		return logOn(route)
	}
	marker := t.marker()
	if route.Transport == machine.SSHTransport {
		route.HostKey = marker.HostKey
	}
	// An enrolled machine has only the address that its administrator gave.
	if t.hypervisor == nil {
		return logOn(route)
	}
	var keyChanged error
	if route.HostKey != "" {
		if route.Address != marker.Address {
			if err := t.vouchForAddress(ctx, route.Address); err != nil {
				return err
			}
		}
		keyChanged = logOn(route)
		if !errors.Is(keyChanged, transport.ErrHostKey) {
			return keyChanged
		}
	}

	// Clones may share the template's keys, so a key alone proves too little.
	err := t.vouchForAddress(ctx, route.Address)
	if err == nil && route.Transport == machine.SSHTransport {
		route.ReportedKeys, err = t.reportedKeys(ctx)
	}
	if err == nil && route.Transport == machine.SSHTransport {
		route.KeysFromTools, err = t.toolsCanReadKeys(ctx)
	}
	if err != nil {
		return err
	}
	// Only the hypervisor's word replaces a pin.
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
		return t.disagreement(failure, "SSH to show a host key that the hypervisor reports")
	}
	return err
}

// vouchForAddress returns nil if a password may be sent to address.
func (t *target) vouchForAddress(ctx context.Context, address string) error {
	// Any address that the profile does not give has just come from the hypervisor.
	if !t.system().sendsPassword || !slices.Contains(fixedAddresses(t.Spec), address) {
		return nil
	}
	marker := t.marker()
	proven := marker.Address == address
	if wanted := t.resolve(ctx, address); len(wanted) > 0 && !t.witness.silent {
		reported, err := t.hypervisor.Addresses(ctx, t.VM)
		if err == nil {
			return t.judgeAddress(address, wanted, reported)
		}
		if err := t.awaitWitness(err, proven); err != nil {
			return err
		}
	}
	if proven || slices.Contains(marker.Silent, address) {
		return nil
	}
	return machine.Fail(machine.WrongGuest, "nothing shows that it is VM %s which answers at %s: the hypervisor cannot tell, "+
		"and Muster did not find the address silent before power-on; it was sent no password", t.VM.ID, address).
		WithRemedy("Power the VM off and run the same command again. Or have the hypervisor's agent run in the guest, or %s.", t.system().verifyRemedy)
}

func (t *target) judgeAddress(address string, wanted, reported []netip.Addr) error {
	if !slices.ContainsFunc(wanted, func(ip netip.Addr) bool { return !slices.Contains(reported, ip) }) {
		return nil
	}
	failure := machine.Fail(machine.WrongGuest, "something answers at %s, but the hypervisor reports %v for VM %s; it was sent no password", address, reported, t.VM.ID).
		WithRemedy("Check the address in the profile, and that no other machine has it. If it leads to the VM through NAT, %s.", t.system().verifyRemedy)
	return t.disagreement(failure, "the hypervisor to report "+address+" for the VM")
}

// resolve returns none for a name that only a gateway looks up, or that is unknown.
func (t *target) resolve(ctx context.Context, address string) []netip.Addr {
	if ip, err := netip.ParseAddr(address); err == nil {
		return []netip.Addr{ip.WithZone("").Unmap()}
	}
	if t.system().viaGateway {
		return nil
	}
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", address) // the logon reports an unknown name
	for i, ip := range ips {
		ips[i] = ip.WithZone("").Unmap()
	}
	return ips
}

// reportedKeys returns none if the hypervisor cannot tell.
func (t *target) reportedKeys(ctx context.Context) ([]string, error) {
	if t.witness.silent {
		return nil, nil
	}
	keys, err := t.hypervisor.HostKeys(ctx, t.VM)
	if machine.CodeOf(err) == machine.PermissionDenied && t.system().sendsPassword {
		t.warnf("the SSH host key is taken on first use, as the hypervisor does not let Muster read it: %s", explain(err))
	}
	if err != nil {
		return nil, t.awaitWitness(err, false)
	}
	return keys, nil
}

// toolsCanReadKeys reports whether VMware Tools is ready, and has a password to log on with.
func (t *target) toolsCanReadKeys(ctx context.Context) (bool, error) {
	if t.Spec.VSphere == nil || !t.system().sendsPassword || t.witness.silent {
		return false, nil
	}
	if err := t.Adapters.ProbeGuest(ctx, t.Spec, t.VM, Route{Transport: machine.ToolsTransport}); err != nil {
		return false, t.awaitWitness(awaitGuest(err), false)
	}
	return true, nil
}

// awaitWitness turns the error of a GuestReporter into nil if the hypervisor cannot tell. A
// guest's agent may start later than its SSH or WinRM server, so a silent one is given
// boot_settle, unless the guest has proved itself before.
func (t *target) awaitWitness(err error, proven bool) error {
	if code := machine.CodeOf(err); code == machine.NoAddress || code == machine.PermissionDenied {
		return nil
	}
	wait, silent := errors.AsType[*machine.Wait](err)
	if !silent {
		return err
	}
	// Each call to a silent agent holds up the hypervisor, so this attempt makes no more.
	t.witness.silent = t.lasted(&t.witness.awaitedSince, t.policy.BootSettle)
	if proven || t.witness.silent {
		return nil
	}
	return machine.Fail(machine.WrongGuest, "the hypervisor has not confirmed which machine answers: %s", wait.Expiry.Message).
		WithRemedy("%s", wait.Expiry.Remedy).Waiting(wait.For + ", to confirm that it is the VM which answers")
}

// disagreement makes failure final only once it has lasted.
func (t *target) disagreement(failure *machine.Failure, awaited string) error {
	if t.lasted(&t.witness.disagreedSince, disagreementSettles*t.policy.BootSettle) {
		return failure
	}
	return failure.Waiting(awaited)
}

// fixedAddresses are those at which the profile says that the guest answers.
func fixedAddresses(spec machine.Spec) []string {
	addresses := slices.Compact([]string{spec.Guest.Address, finalAddress(spec)})
	return slices.DeleteFunc(addresses, func(address string) bool { return address == "" })
}
