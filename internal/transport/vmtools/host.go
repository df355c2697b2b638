package vmtools

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/vmware/govmomi/guest"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"

	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

const (
	connectTimeout = 10 * time.Second
	// idleTimeout drops a connection before the host does, under a transfer.
	idleTimeout = 3 * time.Second
)

// host is the way to one ESXi host. It has an HTTP client of its own, as
// vCenter's carries vCenter's cookie, pin and time limit.
type host struct {
	// name is the host as vCenter knows it, and address where it is reached.
	name, address string
	http          *http.Client
}

// route returns the host behind a transfer's URL, and the URL to use there.
func (c *Client) route(ctx context.Context, offered string) (*host, string, error) {
	target, err := url.Parse(offered)
	if err != nil || target.Host == "" {
		// The URL is left out: its token gives access to the file.
		return nil, "", unreachable(c.vm, "vCenter gave no usable address for a file transfer").Retry()
	}
	if target.Scheme != "https" {
		return nil, "", machine.Fail(machine.TLSFailed, "vCenter offered a file transfer to %s without HTTPS", target.Host).
			WithRemedy("Check that `url` in the provider leads straight to vCenter, " + orWinRM)
	}
	c.mu.Lock()
	h := c.hosts[target.Host]
	c.mu.Unlock()
	if h == nil {
		err := callVCenter(ctx, c.session, c.vm, "looking up its ESXi host", func(ctx context.Context, vim *vim25.Client) (err error) {
			h, err = c.findHost(ctx, vim, target)
			return err
		})
		if err != nil {
			return nil, "", err
		}
		c.mu.Lock()
		c.hosts[target.Host] = h
		c.mu.Unlock()
	}
	target.Host = h.address
	return h, target.String(), nil
}

func (c *Client) findHost(ctx context.Context, vim *vim25.Client, offered *url.URL) (*host, error) {
	files, err := guest.NewOperationsManager(vim, c.vm).FileManager(ctx)
	if err != nil {
		return nil, err
	}
	// TransferURL prefers the host's management address to its name, and notes the
	// thumbprint that vCenter has for it.
	target, err := files.TransferURL(ctx, offered.String())
	if err != nil {
		return nil, err
	}
	check := certificateCheck{name: target.Hostname(), thumbprint: vim.Thumbprint(target.Host), provider: vim.DefaultTransport().TLSClientConfig}
	port := cmp.Or(target.Port(), "443")
	return &host{name: offered.Hostname(), address: net.JoinHostPort(target.Hostname(), port), http: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:                 http.ProxyFromEnvironment,
			DialContext:           (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig:       &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: check.verify}, //nolint:gosec // verify does it
			TLSHandshakeTimeout:   connectTimeout,
			ResponseHeaderTimeout: callTimeout,
			IdleConnTimeout:       idleTimeout,
		},
	}}, nil
}

func (h *host) String() string {
	if h.name == "*" || strings.HasPrefix(h.address, h.name+":") {
		return "the ESXi host " + h.address
	}
	return fmt.Sprintf("the ESXi host %s at %s", h.name, h.address)
}

// certificateCheck takes the certificate that vCenter vouches for, or else one
// that the provider's own TLS settings accept.
type certificateCheck struct {
	name, thumbprint string
	provider         *tls.Config
}

type untrustedError struct{ presented, expected string }

func (u untrustedError) Error() string {
	return fmt.Sprintf("its SHA-1 thumbprint is %s, and vCenter has %s", u.presented, cmp.Or(u.expected, "none"))
}

func (c certificateCheck) verify(state tls.ConnectionState) error {
	leaf := state.PeerCertificates[0]
	vouched := c.thumbprint != "" &&
		(strings.EqualFold(c.thumbprint, soap.ThumbprintSHA1(leaf)) || strings.EqualFold(c.thumbprint, soap.ThumbprintSHA256(leaf)))
	if vouched || c.providerAccepts(state) {
		return nil
	}
	return untrustedError{soap.ThumbprintSHA1(leaf), c.thumbprint}
}

func (c certificateCheck) providerAccepts(state tls.ConnectionState) bool {
	provider := cmp.Or(c.provider, &tls.Config{MinVersion: tls.VersionTLS12})
	options := x509.VerifyOptions{DNSName: c.name, Roots: provider.RootCAs, Intermediates: x509.NewCertPool()}
	var raw [][]byte
	for _, certificate := range state.PeerCertificates {
		options.Intermediates.AddCert(certificate)
		raw = append(raw, certificate.Raw)
	}
	if !provider.InsecureSkipVerify {
		if _, err := state.PeerCertificates[0].Verify(options); err != nil {
			return false
		}
	}
	return (provider.VerifyPeerCertificate == nil || provider.VerifyPeerCertificate(raw, nil) == nil) &&
		(provider.VerifyConnection == nil || provider.VerifyConnection(state) == nil)
}

// classify turns the error of a transfer into a final failure or a retryable outage.
func (h *host) classify(ctx context.Context, doing string, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the URL and its token
	}
	if callers, ok := errors.AsType[transport.CallerError](err); ok {
		return callers
	}
	if ctx.Err() != nil {
		return interrupted(ctx, doing+" through "+h.String())
	}
	if untrusted, ok := errors.AsType[untrustedError](err); ok {
		return machine.Fail(machine.TLSFailed, "the certificate of %s is not trusted: %v", h, untrusted).
			WithRemedy("Reconnect the host in vCenter if its certificate was replaced, or set `ca_file` in the provider to the CA that signed it.")
	}
	return machine.Fail(machine.GuestUnreachable, "no usable answer from %s while %s: %.300v", h, doing, err).
		WithRemedy("VMware Tools moves files through the VM's host, not through vCenter: let the worker reach %s, %s", h.address, orWinRM).Retry()
}
