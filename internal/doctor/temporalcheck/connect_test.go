package temporalcheck

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/muster/machine"
)

func TestRefusedCredentialsAreNotSentToTemporalAgain(t *testing.T) {
	for code, want := range map[codes.Code]machine.Fault{codes.Unauthenticated: machine.LoginFault, codes.PermissionDenied: machine.PermissionFault} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		var calls atomic.Int64
		server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
			calls.Add(1)
			return status.Error(code, "Request unauthorized.")
		}))
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		t.Setenv("TEMPORAL_ADDRESS", listener.Addr().String())

		checks := ThroughWorkers(t.Context(), time.Minute)
		if checks[0].Fault != want || calls.Load() != 1 {
			t.Errorf("%s: got %+v after %d calls, want %s after one", code, checks[0], calls.Load(), want)
		}
		for _, check := range checks[1:] {
			if check.Cause != temporalCheck {
				t.Errorf("%s: want a symptom, got %+v", code, check)
			}
		}
	}
}
