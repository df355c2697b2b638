package vcsim

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/vmware/govmomi/vim25/types"
)

const (
	commandInterpreter = `C:\Windows\System32\cmd.exe`
	maxCommandLine     = 8191
	exitCodeRetention  = 5 * time.Minute
)

// cmdArguments is the one form of cmd.exe's arguments that is modelled: a command
// with none of cmd's operators, and then redirections to quoted paths.
var cmdArguments = regexp.MustCompile(`^(?i:/d /s /c) "([^<>|&^%]+?)(?: < "([^"%]+)")?(?: > "([^"%]+)")?(?: 2> "([^"%]+)")?"$`)

// process is a program that Tools started. Output that is not redirected is lost.
type process struct {
	info                           types.GuestProcessInfo
	command, stdin, stdout, stderr string
	kill                           context.CancelFunc
}

func (p *process) running() bool { return p.info.EndTime == nil }

func (p *process) end(exitCode int) {
	p.kill()
	p.info.EndTime = new(time.Now())
	p.info.ExitCode = int32(exitCode)
}

// endProcesses ends and forgets every process, as happens when Tools stops.
func (t *tools) endProcesses() {
	for _, p := range t.processes {
		p.end(1)
	}
	t.processes = nil
}

func (t *tools) forgetProcesses(age time.Duration) {
	t.processes = slices.DeleteFunc(t.processes, func(p *process) bool { return !p.running() && time.Since(*p.info.EndTime) >= age })
}

func (t *tools) isOpen(path string) bool {
	return slices.ContainsFunc(t.processes, func(p *process) bool {
		return p.running() && slices.Contains([]string{normalizePath(p.stdin), normalizePath(p.stdout), normalizePath(p.stderr)}, normalizePath(path))
	})
}

// ExpireProcesses forgets the exit code of every guest process that has ended,
// as five minutes would.
func (v *VCenter) ExpireProcesses() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, m := range v.vms {
		m.tools.forgetProcesses(0)
	}
}

func (v *VCenter) startProgram(r *types.StartProgramInGuest) (any, *fault) {
	l, failure := v.logOn(r.Vm, r.Auth, executeGuest)
	if failure != nil {
		return nil, failure
	}
	if r.Spec == nil {
		return nil, badArgument("spec")
	}
	spec := r.Spec.GetGuestProgramSpec()
	if normalizePath(spec.ProgramPath) != normalizePath(commandInterpreter) {
		return nil, fileNotFound(spec.ProgramPath)
	}
	ctx, kill := context.WithCancel(context.Background())
	v.lastID++
	p := &process{kill: kill, info: types.GuestProcessInfo{
		Name:      "cmd.exe",
		Pid:       4 * int64(v.lastID),
		Owner:     l.user,
		CmdLine:   `"` + spec.ProgramPath + `" ` + spec.Arguments,
		StartTime: time.Now(),
	}}
	if input, ok := v.prepareCommand(l.vm, p, spec); ok {
		go v.execute(ctx, l, p, input)
	} else {
		p.end(1)
	}
	l.tools.processes = append(l.tools.processes, p)
	return returned[int64]{p.info.Pid}, nil
}

// prepareCommand parses cmd.exe's arguments and opens the redirections, as cmd.exe does
// before it runs a command. It returns the content of stdin.
func (v *VCenter) prepareCommand(m *vm, p *process, spec *types.GuestProgramSpec) (input []byte, ok bool) {
	parts := cmdArguments.FindStringSubmatch(spec.Arguments)
	hasRoot := slices.ContainsFunc(spec.EnvVariables, func(variable string) bool {
		return strings.HasPrefix(strings.ToLower(variable), "systemroot=")
	})
	switch {
	case len(p.info.CmdLine) > maxCommandLine:
		v.config.Violations.Addf("a command line has %d characters, more than cmd.exe takes", len(p.info.CmdLine))
		return nil, false
	case len(spec.EnvVariables) > 0 && !hasRoot:
		v.config.Violations.Addf("a program on %s was given environment variables, which replace all that Windows sets", m.name)
		return nil, false
	case parts == nil:
		v.config.Violations.Addf(`cmd.exe on %s was given something other than /d /s /c "COMMAND < "IN" > "OUT" 2> "ERR""`, m.name)
		return nil, false
	}
	p.command = parts[1]
	p.stdin = parts[2]
	p.stdout = parts[3]
	p.stderr = parts[4]
	if p.stdin != "" {
		var failure *fault
		input, failure = m.readFile(p.stdin)
		if failure != nil {
			return nil, false
		}
	}
	for _, output := range []string{p.stdout, p.stderr} {
		if output != "" && (m.tools.isOpen(output) || m.writeFile(output, nil) != nil) {
			return nil, false
		}
	}
	return input, true
}

func (v *VCenter) execute(ctx context.Context, l logon, p *process, input []byte) {
	var stdout, stderr bytes.Buffer
	exitCode := l.host.Execute(ctx, p.command, bytes.NewReader(input), &stdout, &stderr)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.refreshGuest(l.vm)
	if !p.running() {
		return // it was killed, or the guest restarted
	}
	for path, output := range map[string][]byte{p.stdout: stdout.Bytes(), p.stderr: stderr.Bytes()} {
		if path != "" {
			l.writeFile(path, output) // cannot fail: prepareCommand has written there already
		}
	}
	p.end(exitCode)
}

// listProcesses leaves out pids that it does not know, without an error.
func (v *VCenter) listProcesses(r *types.ListProcessesInGuest) (any, *fault) {
	l, failure := v.logOn(r.Vm, r.Auth, queryGuest)
	if failure != nil {
		return nil, failure
	}
	l.tools.forgetProcesses(exitCodeRetention)
	var found []types.GuestProcessInfo
	for _, p := range l.tools.processes {
		if len(r.Pids) == 0 || slices.Contains(r.Pids, p.info.Pid) {
			found = append(found, p.info)
		}
	}
	return returned[[]types.GuestProcessInfo]{found}, nil
}

func (v *VCenter) terminateProcess(r *types.TerminateProcessInGuest) (any, *fault) {
	l, failure := v.logOn(r.Vm, r.Auth, executeGuest)
	if failure != nil {
		return nil, failure
	}
	for _, p := range l.tools.processes {
		if p.info.Pid == r.Pid && p.running() {
			p.end(1)
			return nil, nil
		}
	}
	return nil, newFault(&types.GuestProcessNotFound{Pid: r.Pid}, "The guest process %d was not found.", r.Pid)
}
