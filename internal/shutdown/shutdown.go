// Package shutdown decides what signals mean to Muster's programs.
package shutdown

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// ExitInterrupted is the exit status of a program that was stopped before its end.
const ExitInterrupted = 130

// ErrHangUp is the cause of a context that SIGHUP has ended. Nobody asked for that
// stop, so a daemon must not report it as a success.
var ErrHangUp = errors.New("stopped by SIGHUP, as when a terminal closes; to outlive a terminal, use nohup or a service")

// OnSignal returns a context that ends at SIGINT, SIGTERM or SIGHUP, but for a SIGHUP
// under nohup. A second signal ends the process at once. Call it once, in main.
//
// From then on a write to a closed stdout or stderr fails, where it would have
// killed the process in the middle of its work without a word.
func OnSignal() context.Context {
	// The programs that Muster starts would inherit an ignored SIGPIPE, so it is caught.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	stops := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		stops = append(stops, syscall.SIGHUP)
	}
	received := make(chan os.Signal, 1)
	signal.Notify(received, stops...)
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		first := <-received
		signal.Stop(received)
		if first == syscall.SIGHUP {
			cancel(ErrHangUp)
			return
		}
		cancel(nil)
	}()
	return ctx
}

// HungUp reports whether SIGHUP has ended a context from OnSignal.
func HungUp(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrHangUp) }

// DaemonExit prints why a daemon has stopped, if that is an error, and returns its exit status.
// ctx is from OnSignal. An error from before the daemon had started is bad input.
func DaemonExit(ctx context.Context, program string, err error, started bool) int {
	status := 1
	switch {
	case HungUp(ctx):
		err = ErrHangUp
		status = ExitInterrupted
	case err == nil:
		return 0
	case !started:
		status = 2
	}
	fmt.Fprintln(os.Stderr, program+":", err)
	return status
}
