package local

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/machine"
)

// Salt's commands.
const (
	salt    = "salt"
	saltKey = "salt-key"
	saltRun = "salt-run"
)

// maxOutput holds the highstate results of a whole job.
const maxOutput = 128 << 20

// command is one run of one of Salt's commands.
type command struct {
	program string
	// arguments is called once a process slot is free, which can take long. If it returns
	// none, nothing is run.
	arguments func() ([]string, error)
	// guard, if set, is called just before the process starts, and can prevent that.
	guard func() error
	// quiet, if set, ends the command once it has printed something, and then
	// nothing for that long.
	quiet time.Duration
}

// output is what a command printed. Its exit status says little: Salt exits 0
// after some failures, and 1 or 2 for a minion that is merely down.
type output struct {
	stdout, stderr string
	failed         bool
}

func fixedArguments(arguments ...string) func() ([]string, error) {
	return func() ([]string, error) { return arguments, nil }
}

func (r *route) find(program string) (string, error) {
	path, err := exec.LookPath(filepath.Join(r.master.CommandDir, program))
	if err != nil {
		return "", machine.Fail(machine.MasterRefused, "Salt's command %s cannot be found in %s: %v", program, cmp.Or(r.master.CommandDir, "PATH"), errors.Unwrap(err)).
			WithRemedy("Set `muster: salt_command_dir:` to the folder that holds salt, salt-key and salt-run. " + IfElsewhere)
	}
	return path, nil
}

// run uses no shell, and has each JSON value printed on a line of its own.
func (r *route) run(ctx context.Context, c command) (_ output, err error) {
	path, err := r.find(c.program)
	if err != nil {
		return output{}, err
	}
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-r.open.Done():
		return output{}, r.closedError()
	case <-ctx.Done():
		return output{}, ctx.Err()
	}
	arguments, err := c.arguments()
	if err != nil || len(arguments) == 0 {
		return output{}, err
	}

	ctx, noted := outcall.Start(ctx, outcall.SaltCommand, c.program, "")
	defer noted.End(&err)
	limited, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	defer context.AfterFunc(r.open, cancel)()
	stdout := &capture{end: cancel, quiet: c.quiet}
	stderr := &capture{end: cancel}
	process := exec.CommandContext(limited, path, append([]string{"-c", r.master.ConfigDir, "--out=json", "--out-indent=-1"}, arguments...)...)
	// Salt changes to the master's user, who may not be let into our folder.
	process.Dir = "/"
	process.Env = append(os.Environ(), "PYTHONUNBUFFERED=1")
	process.Stdout = stdout
	process.Stderr = stderr
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process.Cancel = func() error { return syscall.Kill(-process.Process.Pid, syscall.SIGKILL) }
	process.WaitDelay = 5 * time.Second
	if c.guard != nil {
		if err := c.guard(); err != nil {
			return output{}, err
		}
	}
	err = process.Run()

	switch {
	case r.open.Err() != nil:
		return output{}, r.closedError()
	case ctx.Err() != nil:
		return output{}, ctx.Err()
	case stdout.full || stderr.full:
		return output{}, machine.Fail(machine.MasterRefused, "%s printed more than %d MiB", c.program, maxOutput>>20).
			WithRemedy("Make the job return less, or lower the master's log_level.")
	case errors.Is(limited.Err(), context.DeadlineExceeded):
		return output{}, machine.Fail(machine.MasterUnreachable, "%s did not finish in %v, and was killed", c.program, r.timeout).
			WithRemedy("Check that salt-master is running and not overloaded, and read its log.").Retry()
	case process.ProcessState == nil:
		return output{}, machine.Fail(machine.MasterRefused, "%s cannot be started: %v", path, err).
			WithRemedy("Check that it runs from a shell, as the same user.").Retry()
	}
	return output{stdout: stdout.text.String(), stderr: stderr.text.String(), failed: err != nil}, nil
}

func (r *route) closedError() error { return fmt.Errorf("the client for %s is closed", r) }

// capture gathers one stream, and ends the command when that is full or has gone quiet.
type capture struct {
	end   func()
	quiet time.Duration

	text  bytes.Buffer
	full  bool
	timer *time.Timer
}

func (c *capture) Write(more []byte) (int, error) {
	c.full = c.full || c.text.Len()+len(more) > maxOutput
	if c.full {
		c.end()
		return len(more), nil
	}
	if c.timer != nil {
		c.timer.Reset(c.quiet)
	} else if c.quiet > 0 {
		c.timer = time.AfterFunc(c.quiet, c.end)
	}
	return c.text.Write(more)
}

// values returns the lines that are JSON, among which Salt mixes prose.
func (o output) values() []json.RawMessage {
	var values []json.RawMessage
	for line := range strings.Lines(o.stdout) {
		if value := json.RawMessage(strings.TrimSpace(line)); json.Valid(value) {
			values = append(values, value)
		}
	}
	return values
}

// result returns a runner's result, which follows any progress events.
func (o output) result() json.RawMessage {
	if values := o.values(); len(values) > 0 {
		return values[len(values)-1]
	}
	return nil
}

// errorLine returns the most informative line of a failed command's output.
func (o output) errorLine() string {
	var text string
	if json.Unmarshal(o.result(), &text) == nil && text != "" {
		return saltmaster.Cause(text)
	}
	text = strings.TrimSpace(cmp.Or(o.stderr, o.stdout))
	return saltmaster.Cause(text[strings.LastIndex(text, "\n")+1:])
}

// failure classifies the error of a command that did not do its work.
func (r *route) failure(program string, o output) error {
	said := o.errorLine()
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(said), phrase) })
	}
	switch {
	case mentions("no permissions to access", "permission denied", "failed to authenticate", "authentication error", "authentication failure", "authorization error"):
		return r.notPermitted(program + " said: " + said)
	case mentions("master is not responding", "is master running", "could not be contacted"):
		return machine.Fail(machine.MasterUnreachable, "%s is not running, or does not answer %s", r, program).
			WithRemedy("Start salt-master, or read its log.").Retry()
	}
	return machine.Fail(machine.MasterRefused, "%s failed on %s: %s", program, r, said).
		WithRemedy("Run `%s -c %s` by hand as the same user, and read the master's log.", program, r.master.ConfigDir).Retry()
}

func (r *route) notPermitted(seen string) error {
	return machine.Fail(machine.PermissionDenied, "user %d may not manage %s: %s", os.Geteuid(), r, seen).
		WithRemedy("Run Muster as root or as the master's user, or list a salt-api under `muster: masters:`.")
}
