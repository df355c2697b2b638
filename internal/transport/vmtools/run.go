package vmtools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/sleep"
	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

const (
	shell = `C:\Windows\System32\cmd.exe`
	// maxCommandLine is cmd's limit, which counts its own quoted path.
	maxCommandLine = 8191 - len(shell) - len(`"" `)

	maxStdout = 16 * megabyte
	maxStderr = megabyte

	// The pause between polls of a process doubles from firstPoll to lastPoll.
	firstPoll = 20 * time.Millisecond
	lastPoll  = time.Second
	// maxMissedPolls is how many polls in a row may fail, so that a brief fault of vCenter
	// does not end a healthy command.
	maxMissedPolls = 3
)

// Run runs commandLine under cmd.exe. Tools has no pipes, so input and output
// are files in a temporary folder, which is deleted however the call ends.
// Stderr is cut at 1 MB, and more than 16 MB of stdout is an error.
func (c *Client) Run(ctx context.Context, commandLine string, stdin io.Reader) (_ transport.Output, err error) {
	ctx, noted := outcall.Start(ctx, outcall.VMwareTools, "run", "")
	defer noted.End(&err)
	if strings.ContainsFunc(commandLine, unicode.IsControl) || strings.Count(commandLine, `"`)%2 != 0 {
		return transport.Output{}, badCommand("has a control character or an open quote")
	}
	input, err := measure(ctx, stdin)
	if err != nil {
		return transport.Output{}, err
	}
	defer input.close()

	startBy := time.Now().Add(startTimeout + transferTime(input.size))
	w, err := c.newWorkspace(ctx, startBy)
	if err != nil {
		return transport.Output{}, err
	}
	output, err := w.run(ctx, commandLine, input, startBy)
	w.remove(ctx)
	if err == nil {
		w.sweepOthers(ctx)
	}
	return output, err
}

func (w *workspace) run(ctx context.Context, commandLine string, input *payload, startBy time.Time) (transport.Output, error) {
	pid, err := w.launch(ctx, commandLine, input, startBy)
	if err != nil {
		return transport.Output{}, err
	}
	code, err := w.wait(ctx, pid)
	if err != nil {
		return transport.Output{}, err
	}
	return w.collect(ctx, code)
}

func badCommand(problem string) error {
	return machine.Fail(machine.Internal, "the command line for the guest %s", problem).WithRemedy("Report this as a bug in Muster.")
}

// launch gives up at startBy, after which another worker may sweep the folder.
func (w *workspace) launch(ctx context.Context, commandLine string, input *payload, startBy time.Time) (pid int64, err error) {
	// Even between quotes, cmd replaces %NAME%.
	if strings.ContainsAny(w.path, `"%`) || strings.ContainsFunc(w.path, unicode.IsControl) {
		return 0, unreachable(w.vm, "cmd.exe cannot be given the temporary folder %q", w.path).
			WithRemedy("Set `win_username` to an account whose TEMP has no percent sign or quote, " + orWinRM)
	}
	arguments := fmt.Sprintf(`/d /s /c "%s < "%s" > "%s" 2> "%s""`, commandLine, w.file(stdinFile), w.file(stdoutFile), w.file(stderrFile))
	if length := len(utf16.Encode([]rune(arguments))); length > maxCommandLine {
		return 0, badCommand(fmt.Sprintf("comes to %d characters, and cmd.exe takes %d", length, maxCommandLine))
	}
	ctx, cancel := context.WithDeadlineCause(ctx, startBy, unreachable(w.vm, "the command could not be started in time").Retry())
	defer cancel()
	if err := w.upload(ctx, w.file(stdinFile), input); err != nil {
		return 0, err
	}
	if err := attempt.Check(ctx); err != nil {
		return 0, err
	}
	w.mayBeRunning = true
	err = w.call(ctx, "starting a command", func(ctx context.Context, l logon) error {
		reply, err := methods.StartProgramInGuest(ctx, l.vim, &types.StartProgramInGuest{
			This: l.processes, Vm: w.vm, Auth: l.auth,
			Spec: &types.GuestProgramSpec{ProgramPath: shell, Arguments: arguments},
		})
		if err == nil {
			pid = reply.Returnval
		}
		return err
	})
	return pid, err
}

// wait returns the exit code once the process has ended.
func (w *workspace) wait(ctx context.Context, pid int64) (int, error) {
	missed := 0
	for delay := firstPoll; sleep.For(ctx, delay); delay = min(2*delay, lastPoll) {
		processes, err := w.processes(ctx, pid)
		if err != nil {
			final := faultOf(err) != nil || machine.CodeOf(err) != "" || errors.Is(err, transport.ErrLogonRefused)
			missed++
			if final || missed > maxMissedPolls {
				return 0, err
			}
			continue
		}
		missed = 0
		// After a restart the pid may be another program's.
		i := slices.IndexFunc(processes, w.usedBy)
		if i < 0 {
			w.mayBeRunning = false
			return 0, unreachable(w.vm, "process %d vanished, as it does when the guest or Tools restarts", pid).Retry()
		}
		if processes[i].EndTime != nil {
			w.mayBeRunning = false
			return int(processes[i].ExitCode), nil
		}
	}
	return 0, interrupted(ctx, "waiting for a command")
}

// processes lists those with the given ids, or all. It includes the ones that
// Tools started and that ended within the last five minutes.
func (c *Client) processes(ctx context.Context, pids ...int64) (processes []types.GuestProcessInfo, err error) {
	err = c.call(ctx, "waiting for a command", func(ctx context.Context, l logon) error {
		reply, err := methods.ListProcessesInGuest(ctx, l.vim, &types.ListProcessesInGuest{This: l.processes, Vm: c.vm, Auth: l.auth, Pids: pids})
		if err == nil {
			processes = reply.Returnval
		}
		return err
	})
	return processes, err
}

func (w *workspace) collect(ctx context.Context, exitCode int) (transport.Output, error) {
	stdout, size, err := w.download(ctx, w.file(stdoutFile), maxStdout)
	if err != nil {
		return transport.Output{}, err
	}
	if size > maxStdout {
		return transport.Output{}, machine.Fail(machine.GuestScriptFailed, "a command in the guest wrote %d bytes, and the limit is %d MB", size, maxStdout/megabyte).
			WithRemedy("Check for very large files in Salt's conf folder, and for anything that makes PowerShell print as it starts.")
	}
	stderr, _, err := w.download(ctx, w.file(stderrFile), maxStderr)
	if err != nil {
		return transport.Output{}, err
	}
	return transport.Output{Stdout: stdout, Stderr: stderr, ExitCode: exitCode}, nil
}
