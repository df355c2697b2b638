package ssh

import (
	"bufio"
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	gossh "golang.org/x/crypto/ssh"

	"example.com/muster/internal/telemetry/outcall"
)

// maxGreeting bounds what a server may say before its version line.
const maxGreeting = 8 << 10

// link is one connection to a guest, with that to its gateway.
type link struct {
	// conn leads to the guest, and socket is the TCP connection under it.
	conn, socket net.Conn
	client       *gossh.Client
	hostKey      string

	once   sync.Once
	closed chan struct{}
}

// Probe reports whether an SSH server answers at the guest's address. It needs
// and sends no credentials but the gateway's, without which there is no way there.
func Probe(ctx context.Context, config Config) (err error) {
	ctx, noted := outcall.Start(ctx, outcall.SSH, "probe", config.guest().address())
	defer noted.End(&err)
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	l, err := dial(ctx, limited, config)
	if err != nil {
		return err
	}
	defer l.close()
	defer context.AfterFunc(limited, l.close)()
	defer time.AfterFunc(dialTimeout, l.close).Stop()
	_, _ = io.WriteString(l.conn, "SSH-2.0-Muster\r\n") // a failure shows in the read
	lines := bufio.NewScanner(io.LimitReader(l.conn, maxGreeting))
	for lines.Scan() {
		if strings.HasPrefix(lines.Text(), "SSH-") {
			return nil
		}
	}
	return config.guest().classify(ctx, errNoGreeting)
}

// dial reaches the guest's port before limited ends. ctx is the caller's own.
func dial(ctx, limited context.Context, config Config) (*link, error) {
	hops := config.hops()
	first := hops[0]
	guest := config.guest()
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(limited, "tcp", first.address())
	if err != nil {
		return nil, first.classify(ctx, err)
	}
	l := &link{conn: socket, socket: socket, closed: make(chan struct{})}
	if !first.gateway {
		return l, nil
	}
	defer context.AfterFunc(limited, l.close)()
	gateway, _, err := first.logOn(limited, socket)
	if err != nil {
		l.close()
		return nil, first.classify(ctx, err)
	}
	forwarding, cancel := context.WithTimeout(limited, dialTimeout)
	defer cancel()
	if l.conn, err = gateway.DialContext(forwarding, "tcp", guest.address()); err != nil {
		l.close()
		return nil, guest.classify(ctx, err)
	}
	return l, nil
}

func open(ctx context.Context, config Config) (*link, error) {
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	l, err := dial(ctx, limited, config)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(limited, l.close)()
	if l.client, l.hostKey, err = config.guest().logOn(limited, l.conn); err != nil {
		l.close()
		return nil, config.guest().classify(ctx, err)
	}
	go func() {
		_ = l.client.Wait() // whoever uses the link next learns why
		l.close()
	}()
	return l, nil
}

// watch drops the link to a guest that has stopped answering, as one does that
// is powered off or moved: TCP alone would take many minutes to notice.
func (l *link) watch(pause time.Duration) {
	for {
		select {
		case <-l.closed:
			return
		case <-time.After(pause):
		}
		silence := time.AfterFunc(3*pause, l.close)
		_, _, _ = l.client.SendRequest("keepalive@openssh.com", true, nil) // a refusal is an answer too
		silence.Stop()
	}
}

func (l *link) alive() bool {
	select {
	case <-l.closed:
		return false
	default:
		return true
	}
}

// close ends everything that runs over the socket, and never blocks.
func (l *link) close() {
	l.once.Do(func() {
		close(l.closed)
		l.socket.Close()
	})
}
