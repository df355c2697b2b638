package winrmsim

import (
	"crypto/tls"
	"net"
)

// Faults lists the faults to inject. Each count decreases as its fault fires, and what is
// left survives Stop and Start.
type Faults struct {
	// ResetConnections resets the next n connections at their first bytes.
	ResetConnections int
	// RefuseLogons answers the next n logons with 401 whatever the password, as
	// during sysprep. They count towards the lockout.
	RefuseLogons int
	// ForgetSessions answers the next n sealed requests with 401, and does not
	// act on them. No logon has failed.
	ForgetSessions int
	// CutAfterStdin resets the connection once, when so many more bytes of
	// stdin have been delivered.
	CutAfterStdin int
	// DropReply carries out the next request of that kind, then resets the
	// connection instead of answering.
	DropReply Action
	// BusySends turns down the next n Sends with error 170.
	BusySends int
	// TimedOutSends delivers the next n Sends, yet answers that they timed out.
	TimedOutSends int
}

// Inject replaces the pending faults.
func (s *Service) Inject(faults Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = faults
}

// Pending returns the faults that have not taken effect yet.
func (s *Service) Pending() Faults {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults
}

// Refuse closes the ports, or opens them again. Connections and shells stay.
func (s *Service) Refuse(refusing bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := s.refusing != refusing
	s.refusing = refusing
	if !changed || s.boot == nil {
		return nil
	}
	if refusing {
		s.boot.closeListeners()
		return nil
	}
	return s.listen(s.boot)
}

// takeFault decrements one of the counts in s.faults, and reports whether it was
// positive.
func (s *Service) takeFault(count *int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *count <= 0 {
		return false
	}
	*count--
	return true
}

func (s *Service) dropsReply(action Action) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if action == "" || s.faults.DropReply != action {
		return false
	}
	s.faults.DropReply = ""
	return true
}

// cutsStdin returns how many bytes of a Send are delivered, and whether the connection is
// reset after them.
func (s *Service) cutsStdin(size int) (delivered int, cut bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	left := s.faults.CutAfterStdin
	if left <= 0 {
		return size, false
	}
	delivered = min(size, left)
	s.faults.CutAfterStdin -= delivered
	return delivered, delivered == left
}

type resettingListener struct {
	net.Listener
	service *Service
}

func (l resettingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil && l.service.takeFault(&l.service.faults.ResetConnections) {
		conn = resetOnReadConn{conn}
	}
	return conn, err
}

// resetOnReadConn resets the connection after the client's first bytes. Waiting for them
// keeps the reset from racing the client's connect.
type resetOnReadConn struct{ net.Conn }

func (c resetOnReadConn) Read(into []byte) (int, error) {
	_, _ = c.Conn.Read(into)
	reset(c.Conn)
	return 0, net.ErrClosed
}

// reset closes with an RST rather than a FIN.
func reset(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
