package guestcontract

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/winrmsim"
	"example.com/muster/internal/transport"
	"example.com/muster/internal/transport/winrm"
	"example.com/muster/machine"
)

// ReservePort holds a port on 127.0.0.1 until the test ends, so that no other test's
// guests are given the same number.
func ReservePort(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().(*net.TCPAddr).Port
}

// WithWinRM returns a network like base on which each guest runs the lab's WinRM server
// on that port.
func WithWinRM(base sim.Network, port int, violations *sim.Violations) sim.Network {
	return winrmNetwork{base, winrmsim.Config{HTTPPort: port, Violations: violations}}
}

type winrmNetwork struct {
	sim.Network
	config winrmsim.Config
}

func (n winrmNetwork) WinRM(host sim.WindowsHost) sim.WinRMService {
	return winrmsim.New(n.config, host)
}

// WinRMRunner returns a runner that reaches a guest through the product's WinRM client.
// It looks up the guest's address at each call.
func WinRMRunner(guest sim.Guest, port int) transport.Runner { return winrmRunner{guest, port} }

type winrmRunner struct {
	guest sim.Guest
	port  int
}

func (r winrmRunner) Run(ctx context.Context, commandLine string, stdin io.Reader) (transport.Output, error) {
	nics := r.guest.Report().Interfaces
	if len(nics) == 0 || len(nics[0].Addresses) == 0 {
		return transport.Output{}, errors.New("the guest has no address")
	}
	address := nics[0].Addresses[0].Addr().String()
	client, err := winrm.New(address, machine.WinRM{Port: r.port}, "Administrator", Password)
	if err != nil {
		return transport.Output{}, err
	}
	defer client.Close()
	return client.Run(ctx, commandLine, stdin)
}
