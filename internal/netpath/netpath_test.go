package netpath

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/lab/blackhole"
	"example.com/muster/machine"
)

// A verdict that an answer brings gets all the time it needs, and one that only
// silence brings gets little.
const (
	ample = time.Minute
	brief = 500 * time.Millisecond
)

func vaultAt(t *testing.T, url string, secure *tls.Config) Target {
	t.Helper()
	target, err := Target{What: "Vault", Setting: "its url", Trust: "Name its CA.", Identity: "Show a certificate.", Peer: VaultPeer}.At(url, secure)
	if err != nil {
		t.Fatal(err)
	}
	return target
}

func expect(t *testing.T, check machine.Check, fault machine.Fault, texts ...string) {
	t.Helper()
	if check.Fault != fault || check.OK != (fault == "") {
		t.Errorf("got %+v, want the fault %q", check, fault)
	}
	for _, text := range texts {
		if !strings.Contains(check.Detail, text) {
			t.Errorf("want %q in %q", text, check.Detail)
		}
	}
}

func serveTLS(t *testing.T, config *tls.Config) (url string, trusting *tls.Config) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = config
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return server.URL, &tls.Config{RootCAs: roots}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	probe := func(url string, secure *tls.Config) machine.Check {
		return Prober{Timeout: ample}.Probe(t.Context(), vaultAt(t, url, secure))
	}
	url, trusting := serveTLS(t, nil)
	expect(t, probe(url, trusting), "", "trusted certificate")
	expect(t, probe(url, &tls.Config{RootCAs: x509.NewCertPool()}), machine.TLSFault, "not trusted", "Acme Co", "Name its CA.")

	mutual, trusting := serveTLS(t, &tls.Config{ClientAuth: tls.RequireAnyClientCert})
	expect(t, probe(mutual, trusting), machine.TLSFault, "certificate required", "Show a certificate.")

	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	expect(t, probe(plain.URL, trusting), "", "takes connections")
	expect(t, probe("https://"+plain.Listener.Addr().String(), trusting), machine.TLSFault, "does not speak TLS")
}

func TestDroppedIsNotRefused(t *testing.T) {
	t.Parallel()
	// No other test listens on this address, so the port stays free once it is closed.
	address, restore := blackhole.At(t, "127.0.53.1:0")
	target := vaultAt(t, "http://"+address.String(), nil)
	dropped := Prober{Timeout: brief}.Probe(t.Context(), target)
	expect(t, dropped, machine.DroppedFault, address.String(), "allow egress to 127.0.53.1/32 on TCP port", string(VaultPeer))
	want := &machine.Rule{Addresses: []string{"127.0.53.1"}, Port: int(address.Port()), Protocols: []string{"TCP"}, ChartValue: string(VaultPeer)}
	if diff := cmp.Diff(want, dropped.Rule); diff != "" {
		t.Error(diff)
	}
	restore()
	expect(t, Prober{Timeout: ample}.Probe(t.Context(), target), machine.RefusedFault, "nothing listens", "its url")
}

func TestAServerThatSaysNothingIsNotDropped(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	target := vaultAt(t, "https://"+listener.Addr().String(), &tls.Config{})
	expect(t, Prober{}.Probe(t.Context(), target), machine.SilentFault, "says nothing")
}

// nameServer answers every question with that response code, or not at all if it
// is negative.
func nameServer(t *testing.T, code int) *net.Resolver {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		for packet := make([]byte, 1500); code >= 0; {
			n, from, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			packet[2] = 0x81
			packet[3] = 0x80 | byte(code)
			_, _ = socket.WriteTo(packet[:n], from)
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", socket.LocalAddr().String())
	}}
}

func TestAnUnknownNameIsNotABlockedNameServer(t *testing.T) {
	t.Parallel()
	const serverFailure, noSuchName, noAnswer = 2, 3, -1
	target := vaultAt(t, "https://vault.test:8200", nil)
	for _, code := range []int{serverFailure, noSuchName} {
		check := Prober{Resolver: nameServer(t, code), Timeout: ample}.Probe(t.Context(), target)
		expect(t, check, machine.DNSFault, "does not resolve", "vault.test")
		if IsDNSOutage(check) {
			t.Errorf("the answer %d was taken for none", code)
		}
	}
	check := Prober{Resolver: nameServer(t, noAnswer), Timeout: brief}.Probe(t.Context(), target)
	expect(t, check, machine.DNSFault, "UDP and TCP port 53", string(DNSPeer))
	if !IsDNSOutage(check) {
		t.Error("silence was taken for an answer")
	}
}

func TestSeveralAddressesAreJudgedByTheMostTelling(t *testing.T) {
	v4 := netip.MustParseAddr("192.0.2.1")
	v6 := netip.MustParseAddr("2001:db8::1")
	target := vaultAt(t, "https://vault.vault.svc", nil)
	for _, c := range []struct {
		v4, v6 error
		fault  machine.Fault
		text   string
	}{
		{context.DeadlineExceeded, syscall.ENETUNREACH, machine.DroppedFault, "to 192.0.2.1/32 on TCP port 443"},
		{syscall.EPERM, syscall.EACCES, machine.DroppedFault, "192.0.2.1/32 and 2001:db8::1/128"},
		{syscall.ETIMEDOUT, syscall.ECONNREFUSED, machine.DroppedFault, "select its pods"},
		{syscall.ECONNREFUSED, syscall.ENETUNREACH, machine.RefusedFault, "refused"},
		{syscall.EHOSTUNREACH, syscall.EHOSTUNREACH, machine.NoRouteFault, "no route to host"},
	} {
		expect(t, connectFailure(target, map[netip.Addr]error{v4: c.v4, v6: c.v6}), c.fault, c.text)
	}
}

func TestTheRuleForDNSNamesEveryServer(t *testing.T) {
	got := nameServers("# nameserver 192.0.2.9\nsearch a.test\nnameserver 192.0.2.1\nnameserver\t2001:db8::1 \n")
	if diff := cmp.Diff([]string{"192.0.2.1", "2001:db8::1"}, got); diff != "" {
		t.Error(diff)
	}
}
