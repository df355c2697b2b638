// Package blackhole makes a loopback port that drops connections as a firewall does,
// without root: the kernel ignores them while a listener's queue is full. Tests call
// [At].
package blackhole

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"
)

// maxQueued is more connections than any kernel queues for the shortest backlog.
const maxQueued = 16

// At drops connections to an IPv4 loopback address until the test ends or restore
// is called. Port 0 takes a free one.
func At(t testing.TB, address string) (dropped netip.AddrPort, restore func()) {
	t.Helper()
	want, err := netip.ParseAddrPort(address)
	if err != nil || !want.Addr().Is4() || !want.Addr().IsLoopback() {
		t.Fatalf("%q is not an IPv4 loopback address and a port", address)
	}
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(want))
	if err != nil {
		t.Fatal(err)
	}
	restore = func() { _ = listener.Close() }
	t.Cleanup(restore)
	if err := shortenQueue(listener); err != nil {
		t.Fatal(err)
	}
	for range maxQueued {
		connection, err := net.DialTimeout("tcp4", listener.Addr().String(), time.Second/2)
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
			return netip.MustParseAddrPort(listener.Addr().String()), restore
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = connection.Close() })
	}
	t.Fatal("the listener's queue does not fill up")
	return dropped, restore
}

func shortenQueue(listener *net.TCPListener) error {
	socket, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	var listenErr error
	err = socket.Control(func(fd uintptr) { listenErr = syscall.Listen(int(fd), 0) })
	return errors.Join(err, listenErr)
}
