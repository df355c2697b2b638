package winrm

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/internal/tlsconfig"
	"example.com/muster/machine"
)

// timeouts are fields so that tests can shorten them.
type timeouts struct {
	// connect covers the name lookup, TCP and TLS.
	connect time.Duration
	// operation and poll are how long the guest may work on a request, and on a Receive.
	operation, poll time.Duration
	// reply is how much longer than that an answer may take to arrive.
	reply time.Duration
	// cleanup is how long a cancelled Run, or Close, may spend on its shell.
	cleanup time.Duration
}

// endpoint is one guest's listener.
type endpoint struct {
	// address is host and port as dialled; authority is the same without an IPv6 zone.
	address, authority string
	// tls is nil for HTTP.
	tls      *tls.Config
	timeouts timeouts
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,253}$`)

func newEndpoint(host string, settings machine.WinRM) (*endpoint, error) {
	name := host
	if ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")); err == nil {
		host = ip.String()
		name = ip.WithZone("").String()
	} else if !hostName.MatchString(host) {
		return nil, machine.Fail(machine.BadInput, "the guest's address %.80q is neither an IP address nor a host name", host).
			WithRemedy("Give the address alone, with no scheme, port or prefix length.")
	}
	if settings.Port < 1 || settings.Port > 65535 {
		return nil, machine.Fail(machine.BadInput, "%d is not a port for WinRM", settings.Port).
			WithRemedy("Set winrm_port; Windows uses 5985 for HTTP and 5986 for HTTPS.")
	}
	port := strconv.Itoa(settings.Port)
	e := &endpoint{
		address:   net.JoinHostPort(host, port),
		authority: net.JoinHostPort(name, port),
		timeouts: timeouts{
			connect: 15 * time.Second, operation: time.Minute, poll: 20 * time.Second,
			reply: 30 * time.Second, cleanup: 3 * time.Second,
		},
	}
	if settings.HTTPS {
		config, err := tlsconfig.Client(settings.TLS)
		if err != nil {
			return nil, err
		}
		config.ServerName = name
		e.tls = config
	}
	return e, nil
}

func (e *endpoint) url() string {
	if e.tls != nil {
		return "https://" + e.authority + "/wsman"
	}
	return "http://" + e.authority + "/wsman"
}

// Probe returns nil when a WinRM listener answers. It sends no credentials, so
// it can be repeated without risk of a lockout.
func Probe(ctx context.Context, host string, settings machine.WinRM) (err error) {
	e, err := newEndpoint(host, settings)
	if err != nil {
		return err
	}
	ctx, noted := outcall.Start(ctx, outcall.WinRM, "probe", e.address)
	defer noted.End(&err)
	_, err = e.logonMethods(ctx)
	return e.classify(ctx, err)
}

// logonMethods returns the schemes that the listener offers, in lower case. It
// takes a connection of its own, as Windows hangs up on an anonymous request.
func (e *endpoint) logonMethods(ctx context.Context) ([]string, error) {
	w, err := e.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer w.close()
	defer w.limit(ctx, e.timeouts.reply)()
	answer, err := w.post(http.Header{"Content-Type": {soapType}}, nil)
	if err != nil {
		return nil, err
	}
	if answer.status != http.StatusUnauthorized {
		return nil, statusError(answer.status)
	}
	var methods []string
	for _, value := range answer.header.Values("WWW-Authenticate") {
		for offer := range strings.SplitSeq(value, ",") {
			if words := strings.Fields(offer); len(words) > 0 && !strings.Contains(words[0], "=") {
				methods = append(methods, strings.ToLower(words[0]))
			}
		}
	}
	return methods, nil
}
