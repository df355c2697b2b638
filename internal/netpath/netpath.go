// Package netpath finds out at which stage a connection to a server fails: the DNS lookup,
// the TCP connection or the TLS handshake. It sends no request and no password. Start with
// Prober.Probe.
package netpath

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"example.com/muster/machine"
)

// DefaultTimeout is how long a connection or a handshake may go unanswered. Linux has
// sent the first packet three times by then.
const DefaultTimeout = 4 * time.Second

// Target is a server, with the texts for reporting that it cannot be reached.
type Target struct {
	// What is the server in a sentence, such as "Vault".
	What string
	Host string
	Port int
	// TLS is nil where no handshake is to be tried.
	TLS *tls.Config

	// Setting says where the address is configured, and Trust is the remedy for a
	// certificate that is refused.
	Setting, Trust string
	// Identity is the remedy for a server that wants another client certificate.
	Identity string
	Peer     Peer
}

// Address is the host and port.
func (t Target) Address() string { return net.JoinHostPort(t.Host, strconv.Itoa(t.Port)) }

func (t Target) String() string { return t.What + " at " + t.Address() }

// At returns t with the host and port of an http or https URL. secure is used only for
// https.
func (t Target) At(address string, secure *tls.Config) (Target, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" {
		// The text is left out, as it may hold a password.
		return t, errors.New("the address of " + t.What + " is not a URL")
	}
	t.Host = parsed.Hostname()
	t.TLS = nil
	if parsed.Scheme == "https" {
		t.TLS = secure
	}
	usual := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[parsed.Scheme]
	if t.Port, err = strconv.Atoi(cmp.Or(parsed.Port(), usual)); err != nil {
		return t, errors.New("the address of " + t.What + " has no port")
	}
	return t, nil
}

// Proxied is for a client that obeys HTTPS_PROXY and related variables. If they apply to
// t, it returns the proxy, as that is the only server which this host must reach.
func (t Target) Proxied(scheme string) Target {
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: scheme, Host: t.Address()}})
	if err != nil || proxy == nil {
		return t
	}
	hop, err := Target{What: "the proxy for " + t.What, Setting: "HTTPS_PROXY and NO_PROXY", Peer: OtherPeer}.At(proxy.String(), nil)
	if err != nil {
		return t
	}
	return hop
}

// Prober tests connections to servers. The zero value is ready to use.
type Prober struct {
	// Resolver is nil for the system's.
	Resolver *net.Resolver
	// Timeout replaces DefaultTimeout, if set.
	Timeout time.Duration
}

func (p Prober) timeout() time.Duration { return cmp.Or(p.Timeout, DefaultTimeout) }

// Probe tests the connection to t, and returns the result as an unnamed check. If ctx ends
// first, the stage that it had reached counts as timed out.
func (p Prober) Probe(ctx context.Context, t Target) machine.Check {
	addresses, err := p.lookUp(ctx, t.Host)
	if err != nil {
		return dnsFailure(t, err)
	}
	connection, failures := p.connect(ctx, addresses, t.Port)
	if connection == nil {
		return connectFailure(t, failures)
	}
	defer connection.Close()
	if t.TLS == nil {
		return machine.Passed("%s takes connections", t)
	}
	if err := p.handshake(ctx, connection, t); err != nil {
		return tlsFailure(t, err)
	}
	if t.TLS.InsecureSkipVerify {
		return machine.Passed("%s takes TLS connections", t)
	}
	return machine.Passed("%s takes TLS connections, with a trusted certificate", t)
}

// IsDNSOutage reports whether check failed because no name server answered,
// which is one cause for all names.
func IsDNSOutage(check machine.Check) bool {
	return check.Fault == machine.DNSFault && check.Rule != nil
}

func (p Prober) lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	// A resolver gives its first server 5 s before it asks the second.
	ctx, cancel := context.WithTimeout(ctx, p.timeout()*3/2)
	defer cancel()
	return p.Resolver.LookupNetIP(ctx, "ip", host)
}

// connect tries all addresses at once. It returns the first connection, or else
// what came of each.
func (p Prober) connect(ctx context.Context, addresses []netip.Addr, port int) (net.Conn, map[netip.Addr]error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout())
	defer cancel()
	type outcome struct {
		address    netip.Addr
		connection net.Conn
		err        error
	}
	outcomes := make(chan outcome)
	for _, address := range addresses {
		go func() {
			address := address.Unmap()
			connection, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(address.String(), strconv.Itoa(port)))
			outcomes <- outcome{address, connection, err}
		}()
	}
	var first net.Conn
	failures := map[netip.Addr]error{}
	for range addresses {
		switch o := <-outcomes; {
		case o.err != nil:
			failures[o.address] = o.err
		case first == nil:
			first = o.connection
			cancel()
		default:
			_ = o.connection.Close()
		}
	}
	return first, failures
}

func (p Prober) handshake(ctx context.Context, connection net.Conn, t Target) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout())
	defer cancel()
	config := t.TLS.Clone()
	asked := false
	config.ServerName = cmp.Or(config.ServerName, t.Host)
	config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		asked = true
		switch {
		case t.TLS.GetClientCertificate != nil:
			return t.TLS.GetClientCertificate(request)
		case len(t.TLS.Certificates) > 0:
			return &t.TLS.Certificates[0], nil
		}
		return &tls.Certificate{}, nil
	}
	client := tls.Client(connection, config)
	if err := client.HandshakeContext(ctx); err != nil || !asked {
		return err
	}
	// In TLS 1.3 the server rejects a client's certificate only after the handshake.
	if err := client.SetReadDeadline(time.Now().Add(p.timeout() / 4)); err != nil {
		return fmt.Errorf("setting a deadline: %w", err)
	}
	if _, err := client.Read(make([]byte, 1)); isAlert(err) {
		return err
	}
	return nil
}
