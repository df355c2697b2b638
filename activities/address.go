package activities

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"time"

	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// probeTimeout allows for a lost first packet on a LAN.
const probeTimeout = 2 * time.Second

// checkOwnAddress fails if something answers on the fixed address that the
// machine is to end on.
func checkOwnAddress(ctx context.Context, spec machine.Spec) error {
	address := finalAddress(spec)
	if address == "" {
		address = spec.Guest.Address
	}
	if failure := addressInUse(ctx, spec, address); failure != nil {
		return failure
	}
	return ctx.Err()
}

// addressInUse counts only an accepted connection: a refusal may come from a
// firewall on the way, with nobody behind it.
func addressInUse(ctx context.Context, spec machine.Spec, address string) *machine.Failure {
	if address == "" {
		return nil
	}
	ports := slices.Clone(spec.Policy.ProbePorts)
	if own := systemOf(spec).port; own != 0 && !slices.Contains(ports, own) {
		ports = append(ports, own)
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	open := make(chan int, len(ports))
	for _, port := range ports {
		go func() {
			connection, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(port)))
			if err != nil {
				open <- 0
				return
			}
			_ = connection.Close()
			open <- port
		}()
	}
	for range ports {
		if port := <-open; port != 0 {
			return machine.Fail(machine.AddressInUse, "%s already answers on port %d, and %s is not powered on", address, port, spec.Name).
				WithRemedy("Shut down whatever has that address, such as an earlier clone of the template, or give this machine another.")
		}
	}
	return nil
}

// ensureRunning powers the VM on, unless that would put two machines on one address.
func (t *target) ensureRunning(ctx context.Context) error {
	if t.hypervisor == nil || t.VM.Running && !t.VM.Starting {
		return nil
	}
	if t.VM.Starting {
		// Whatever answers on the address now may be this VM.
		return t.hypervisor.PowerOn(ctx, t.VM)
	}
	blocked := checkOwnAddress(ctx, t.Spec)
	if blocked == nil && t.Readdresses() {
		// A clone from another state folder takes no turns with ours, but moves on too.
		if failure := addressInUse(ctx, t.Spec, t.Spec.Guest.Address); failure != nil {
			blocked = failure
			if !t.settled(t.policy.StaleLock) {
				blocked = failure.Waiting(t.Spec.Guest.Address + " to fall free")
			}
		}
	}
	if blocked == nil {
		if err := t.noteSilence(ctx); err != nil {
			return err
		}
		if err := t.hypervisor.PowerOn(ctx, t.VM); err != nil {
			return err
		}
	}
	// What answered may be this very VM, booted by a twin run since it was read.
	vm, err := t.hypervisor.Read(ctx, t.VM)
	if err != nil {
		return err
	}
	if !vm.Running && blocked != nil {
		return blocked
	}
	t.VM.Running = vm.Running
	return nil
}

// noteSilence records, just before power-on, the addresses at which nothing answers.
// Where the hypervisor cannot tell, only those are sent a password.
func (t *target) noteSilence(ctx context.Context) error {
	var silent []string
	for _, address := range fixedAddresses(t.Spec) {
		answers, err := t.answersAt(ctx, address)
		if err != nil {
			return err
		}
		if !answers {
			silent = append(silent, address)
		}
	}
	marker := t.marker()
	// cloud-init makes new host keys whenever the VM's settings have changed.
	forgetKey := marker.HostKey != "" && t.VM.CloudInit && !marker.Ready()
	if slices.Equal(silent, marker.Silent) && !forgetKey {
		return nil
	}
	return t.mark(ctx, func(m *machine.Marker) {
		m.Silent = silent
		if forgetKey {
			m.HostKey = ""
		}
	})
}

// answersAt probes address in the way that a logon would reach it, unless
// ensureRunning has just done so.
func (t *target) answersAt(ctx context.Context, address string) (bool, error) {
	if !t.system().viaGateway {
		probed := address == cmp.Or(finalAddress(t.Spec), t.Spec.Guest.Address) || t.Readdresses()
		return !probed && addressInUse(ctx, t.Spec, address) != nil, ctx.Err()
	}
	err := t.Adapters.ProbeGuest(ctx, t.Spec, t.VM, t.routeTo(address))
	if unreachable(err) && !errors.Is(err, transport.ErrGateway) {
		return false, nil
	}
	return err == nil, awaitGuest(err)
}
