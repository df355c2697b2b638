// Package vmtest helps tests that boot a real VM. Only tests import it. Start with
// [Image], which skips the test if there is no image.
package vmtest

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/qemuguest"
	"example.com/muster/internal/lab/sim"
)

const (
	// Timeout bounds every wait. An emulated processor on a busy host is very slow.
	Timeout = 30 * time.Minute
	// Poll is the poll interval. It is long, to leave the guest CPU time for its own work.
	Poll = time.Second

	imageVariable = "MUSTER_VM_IMAGE"
	consoleLines  = 40
)

// Image returns the folder that MUSTER_VM_IMAGE names, or skips the test.
func Image(t testing.TB) string {
	t.Helper()
	image := os.Getenv(imageVariable)
	if image == "" {
		needs.Skip(t, imageVariable+" does not name a folder that `starter lab image` has built")
	}
	if err := qemuguest.Available(image); err != nil {
		t.Fatal(err)
	}
	return image
}

// Until waits for a condition.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !holds(); time.Sleep(Poll) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// untilAnswered repeats a call until the agent has done it or refused it.
func untilAnswered(t testing.TB, call func() error) (err error) {
	t.Helper()
	Until(t, "the guest agent answers", func() bool {
		err = call()
		_, refused := errors.AsType[sim.AgentError](err)
		return err == nil || refused
	})
	return err
}

// ReadFile reads a file through the guest agent.
func ReadFile(t testing.TB, guest *qemuguest.Guest, path string) (content []byte, ok bool) {
	t.Helper()
	err := untilAnswered(t, func() (err error) {
		content, err = guest.AgentReadFile(path)
		return err
	})
	return content, err == nil
}

// Shell runs text as root through the guest agent, and returns what it prints.
// The text must be safe to repeat.
func Shell(t testing.TB, guest *qemuguest.Guest, text string) string {
	t.Helper()
	var pid int
	err := untilAnswered(t, func() (err error) {
		pid, err = guest.AgentExec([]string{"/bin/sh"}, []byte(text+"\n"))
		return err
	})
	var status sim.ExecStatus
	Until(t, "the command has ended", func() bool {
		if err == nil {
			err = untilAnswered(t, func() (err error) {
				status, err = guest.AgentExecStatus(pid)
				return err
			})
		}
		return err != nil || status.Exited
	})
	if err != nil || status.ExitCode != 0 || status.Signal != 0 {
		t.Fatalf("%s: %v, exit code %d, signal %d: %s%s", text, err, status.ExitCode, status.Signal, status.Stdout, status.Stderr)
	}
	return string(status.Stdout)
}

// LogConsole adds the end of the guest's console to the log of a test that has failed.
func LogConsole(t testing.TB, guest *qemuguest.Guest) {
	t.Helper()
	if t.Failed() {
		lines := strings.Split(guest.Console(), "\n")
		t.Logf("the VM's console ends:\n%s", strings.Join(lines[max(0, len(lines)-consoleLines):], "\n"))
	}
}
