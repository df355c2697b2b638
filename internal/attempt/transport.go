package attempt

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// Transport is an HTTP transport that writes no byte of a request once the
// request's attempt has lapsed. See StillLive.
type Transport struct {
	base *http.Transport
}

// NewTransport wraps and modifies base. It limits base to HTTP/1.1, where a connection
// carries one request at a time.
func NewTransport(base *http.Transport) *Transport {
	dial := base.DialContext
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &guardedConn{Conn: conn}, nil
	}
	base.Protocols = new(http.Protocols)
	base.Protocols.SetHTTP1(true)
	return &Transport{base}
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { guard(ctx, info.Conn) }}
	return t.base.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
}

// CloseIdleConnections is what http.Client calls by the same name.
func (t *Transport) CloseIdleConnections() { t.base.CloseIdleConnections() }

// guard ties conn's writes to ctx's attempt, until the next request takes conn.
func guard(ctx context.Context, conn net.Conn) {
	switch conn := conn.(type) {
	case *tls.Conn:
		guard(ctx, conn.NetConn())
	case *guardedConn:
		check := func() error { return StillLive(ctx) }
		conn.check.Store(&check)
	}
}

// guardedConn lies below TLS, so that nothing but the system call follows its check.
type guardedConn struct {
	net.Conn
	check atomic.Pointer[func() error]
}

func (c *guardedConn) Write(data []byte) (int, error) {
	if check := c.check.Load(); check != nil {
		if err := (*check)(); err != nil {
			return 0, err
		}
	}
	return c.Conn.Write(data)
}
