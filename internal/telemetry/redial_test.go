package telemetry

import (
	"bufio"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"
)

// flakyListener fails once before it accepts.
type flakyListener struct {
	net.Listener
	failed bool
}

func (l *flakyListener) Accept() (net.Conn, error) {
	if !l.failed {
		l.failed = true
		return nil, syscall.EMFILE
	}
	return l.Listener.Accept()
}

func TestTheRelayOutlastsAFailedAcceptARestartAndAStall(t *testing.T) {
	dir := t.TempDir()
	var listener net.Listener
	if err := withSocketPath(dir, func(path string) (err error) {
		listener, err = net.Listen("unix", path)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	accepted := make(chan net.Conn, 100)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		acceptAll(&flakyListener{Listener: listener}, func(conn net.Conn) {
			_, _ = io.WriteString(conn, "{}\n")
			accepted <- conn
		})
	}()
	defer func() {
		_ = listener.Close()
		<-ended
	}()

	// The first daemon took metrics, and those that follow do not.
	first, gone := net.Pipe()
	r := &relay{conn: first, hello: greeting{TakesMetrics: true}}
	go r.reconnect(dir, first)
	defer r.close()
	_ = gone.Close()

	for _, after := range []string{"a restart", "a stall"} {
		for end := time.Now().Add(time.Minute); !r.send(relayMessage{Message: after}); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(end) {
				t.Fatalf("no connection after %s", after)
			}
		}
		for line := ""; !strings.Contains(line, after); { // a dial that timed out leaves an empty one
			conn := <-accepted
			defer conn.Close()
			line, _ = bufio.NewReader(conn).ReadString('\n')
		}
		if r.send(relayMessage{Measurement: &measurement{}}) {
			t.Error("a measurement went to a daemon that has no metrics")
		}
		if after == "a restart" && r.send(relayMessage{Message: strings.Repeat("x", 16<<20)}) {
			t.Fatal("the write did not stall")
		}
	}
}
