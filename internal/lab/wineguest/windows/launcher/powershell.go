//go:build windows

package main

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"

	"example.com/muster/internal/lab/wineguest/wire"
)

// powershell runs pwsh.exe with our arguments, and exits as it does.
func powershell() error {
	line := wire.CommandLine{Line: windows.UTF16PtrToString(windows.GetCommandLine())}
	if err := wire.Call(wire.OpCommandLine, line, nil); err != nil {
		return err
	}
	pwsh := exec.Command(`C:\lab\pwsh\pwsh.exe`, withProfile(os.Args[1:])...)
	pwsh.Stdin = os.Stdin
	pwsh.Stdout = os.Stdout
	pwsh.Stderr = os.Stderr
	if page, _ := windows.GetConsoleCP(); page == 0 {
		// With no console, pwsh.exe under Wine runs nothing and exits 0.
		pwsh.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	}
	err := pwsh.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	}
	return err
}

// withProfile drops -NoProfile. The prelude is loaded by the profile, which is the only
// hook that runs before every kind of command without changing the command's text.
func withProfile(arguments []string) []string {
	var kept []string
	for i, argument := range arguments {
		if abbreviates(argument, "command", 1) || abbreviates(argument, "file", 1) {
			return append(kept, arguments[i:]...)
		}
		if !abbreviates(argument, "noprofile", 3) {
			kept = append(kept, argument)
		}
	}
	return kept
}

func abbreviates(argument, parameter string, shortest int) bool {
	name := strings.ToLower(strings.TrimLeft(argument, "-/"))
	return len(name) < len(argument) && len(name) >= shortest && strings.HasPrefix(parameter, name)
}
