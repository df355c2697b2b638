package embedded

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"testing"

	"go.temporal.io/server/common/log/tag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"example.com/muster/internal/embedded/join"
)

func bareServer(t *testing.T, pickPorts func() (ports, error)) (*server, *tls.Config) {
	t.Helper()
	database := filepath.Join(t.TempDir(), "temporal.db")
	must(t, createDatabase(database, nil))
	e, err := join.NewEndpoint("")
	must(t, err)
	srv, err := startServer(database, e, slog.New(slog.DiscardHandler), pickPorts)
	must(t, err)
	t.Cleanup(func() { must(t, srv.stop()) })
	config, err := e.TLSConfig()
	must(t, err)
	return srv, config
}

// answers reports whether a call got as far as the gRPC server on a port.
func answers(t *testing.T, port int, creds credentials.TransportCredentials) bool {
	t.Helper()
	conn, err := grpc.NewClient(address(port), grpc.WithTransportCredentials(creds))
	must(t, err)
	defer conn.Close()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(testContext(t), &grpc_health_v1.HealthCheckRequest{})
	return status.Code(err) != codes.Unavailable
}

func TestNoPortAnswersWithoutTheCertificate(t *testing.T) {
	srv, ours := bareServer(t, freePorts)
	other, err := join.NewEndpoint("")
	must(t, err)
	theirs, err := other.TLSConfig()
	must(t, err)
	anonymous := ours.Clone()
	untrusted := ours.Clone()
	anonymous.Certificates = nil
	untrusted.Certificates = theirs.Certificates

	for _, port := range []int{srv.ports.frontend, srv.ports.history, srv.ports.matching} {
		if !answers(t, port, credentials.NewTLS(ours)) {
			t.Errorf("port %d refuses its own certificate", port)
		}
		for name, creds := range map[string]credentials.TransportCredentials{
			"plain text":                   insecure.NewCredentials(),
			"no certificate":               credentials.NewTLS(anonymous),
			"another server's certificate": credentials.NewTLS(untrusted),
		} {
			if answers(t, port, creds) {
				t.Errorf("port %d answers with %s", port, name)
			}
		}
	}
}

func TestLostRaceForAPortIsRetried(t *testing.T) {
	taken, err := net.Listen("tcp", address(0))
	must(t, err)
	defer taken.Close()
	picks := 0
	srv, config := bareServer(t, func() (ports, error) {
		p, err := freePorts()
		picks++
		if picks <= 3 {
			*[]*int{&p.frontend, &p.history, &p.matching}[picks-1] = taken.Addr().(*net.TCPAddr).Port
		}
		return p, err
	})
	if picks < 4 || !answers(t, srv.ports.frontend, credentials.NewTLS(config)) {
		t.Errorf("no server after %d tries", picks)
	}
}

func TestWhatTheServerCannotSurviveBecomesAnError(t *testing.T) {
	srv := &server{fatal: make(chan error, 1)}
	logger := &serverLogger{log: slog.New(slog.DiscardHandler), fatal: srv.fatal}
	wantError(t, srv.catchFatal(func() error {
		logger.Fatal("cannot serve", tag.Error(errors.New("no more files")))
		return nil
	}), "cannot serve: no more files")

	logger.Error("operation failed", tag.Error(errors.New("context canceled")))
	logger.Error("operation failed", tag.Error(errors.New("select: database disk image is malformed (11)")))
	if len(srv.fatal) != 1 || !errors.Is(<-srv.fatal, errCorrupt) {
		t.Error("damage found while running was not reported")
	}

	for _, cause := range []string{"commit: database or disk is full (13)", "commit: disk I/O error (778)"} {
		logger.Error("operation failed", tag.Error(errors.New(cause)))
		if len(srv.fatal) != 1 {
			t.Fatalf("%q was not reported", cause)
		}
		wantError(t, (&folder{}).wrap(<-srv.fatal), "make room on it")
	}
}
