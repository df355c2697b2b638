//go:build windows

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
	"unsafe"

	"golang.org/x/sys/windows"

	"example.com/muster/internal/lab/wineguest/wire"
)

// starter starts one process at a time, so that none inherits another's pipes.
type starter struct {
	mu sync.Mutex
}

// process is a command's first process, and the job that holds all of them.
type process struct {
	handle, job           windows.Handle
	stdin, stdout, stderr *os.File
}

func (s *starter) start(command wire.Command) (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &process{}
	startup := windows.StartupInfo{Flags: windows.STARTF_USESTDHANDLES}
	startup.Cb = uint32(unsafe.Sizeof(startup))
	for _, pipe := range []struct {
		ours   **os.File
		theirs *windows.Handle
	}{{&p.stdin, &startup.StdInput}, {&p.stdout, &startup.StdOutput}, {&p.stderr, &startup.StdErr}} {
		var ours, theirs windows.Handle
		if err := windows.CreatePipe(&ours, &theirs, nil, 1<<20); err != nil {
			return nil, fmt.Errorf("making a pipe: %w", err)
		}
		if pipe.ours == &p.stdin {
			ours, theirs = theirs, ours
		}
		defer release(theirs)
		*pipe.ours = os.NewFile(uintptr(ours), "pipe")
		*pipe.theirs = theirs
		if err := windows.SetHandleInformation(theirs, windows.HANDLE_FLAG_INHERIT, windows.HANDLE_FLAG_INHERIT); err != nil {
			return nil, fmt.Errorf("sharing a pipe: %w", err)
		}
	}
	return p, p.create(command, &startup)
}

func (p *process) create(command wire.Command, startup *windows.StartupInfo) error {
	line := `C:\Windows\System32\cmd.exe /c ` + command.Line
	folder := os.Getenv("USERPROFILE")
	environment := os.Environ()
	if command.Task {
		line = command.Line
		folder = `C:\Windows\System32`
		environment = systemEnvironment()
	}
	wideLine, err := windows.UTF16PtrFromString(line)
	if err != nil {
		return err
	}
	block := utf16.Encode([]rune(strings.Join(environment, "\x00") + "\x00\x00"))
	const flags = windows.CREATE_NO_WINDOW | windows.CREATE_SUSPENDED | windows.CREATE_UNICODE_ENVIRONMENT
	var info windows.ProcessInformation
	err = windows.CreateProcess(nil, wideLine, nil, nil, true, flags, &block[0], windows.StringToUTF16Ptr(folder), startup, &info)
	if err != nil {
		return fmt.Errorf("starting the command: %w", err)
	}
	defer release(info.Thread)
	p.handle = info.Process
	if p.job, err = confine(info.Process); err != nil {
		_ = windows.TerminateProcess(info.Process, 1) // It has not run yet.
		return fmt.Errorf("putting the command in a job: %w", err)
	}
	_, err = windows.ResumeThread(info.Thread)
	return err
}

// confine puts a process in a new job that nothing breaks away from or outlives.
func confine(process windows.Handle) (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return 0, err
	}
	return job, windows.AssignProcessToJobObject(job, process)
}

func systemEnvironment() []string {
	environment := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return name == "TEMP" || name == "TMP"
	})
	return append(environment, `TEMP=C:\Windows\Temp`, `TMP=C:\Windows\Temp`)
}

func (p *process) wait() uint32 {
	defer release(p.handle)
	var code uint32
	if _, err := windows.WaitForSingleObject(p.handle, windows.INFINITE); err != nil {
		return uint32(windows.ERROR_GEN_FAILURE)
	}
	if windows.GetExitCodeProcess(p.handle, &code) != nil {
		return uint32(windows.ERROR_GEN_FAILURE)
	}
	return code
}

func (p *process) kill() {
	_ = windows.TerminateJobObject(p.job, 1) // Closing the job would do the same.
}

func release(handle windows.Handle) {
	_ = windows.CloseHandle(handle) // Nothing is left to do with it.
}
