//go:build windows

package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"example.com/muster/internal/lab/wineguest/wire"
)

const (
	exitAborted    = 2
	exitRestarting = 1641
	// exitHang tells setup.nsi not to exit.
	exitHang = 28257
)

// options are an installer's switches or properties.
type options map[string]string

func (o options) has(name string) bool {
	_, ok := o[name]
	return ok
}

// setup is run by the installers as: exe|msi|remove RELEASE [NAME=VALUE]...
func setup(arguments []string) (int, error) {
	if len(arguments) < 2 {
		return exitAborted, errors.New("usage: setup exe|msi|remove RELEASE [NAME=VALUE ...]")
	}
	kind := arguments[0]
	r := release(arguments[1])
	given := options{}
	for _, argument := range arguments[2:] {
		name, value, _ := strings.Cut(argument, "=")
		given[name] = strings.TrimSpace(value)
	}
	if kind == "remove" {
		return abortOn(removeInstallation())
	}
	var faults wire.InstallFaults
	if err := wire.Call(wire.OpInstall, wire.CommandLine{Line: strings.Join(arguments, " ")}, &faults); err != nil {
		return exitAborted, err
	}
	switch {
	case faults.SkipWork:
		return faults.ExitCode, nil
	case kind == "msi":
		return setupMSI(r, given, faults)
	default:
		return setupExe(r, given, faults)
	}
}

func abortOn(err error) (int, error) {
	if err != nil {
		return exitAborted, err
	}
	return 0, nil
}

func setupExe(r release, given options, faults wire.InstallFaults) (int, error) {
	if !given.has("silent") {
		violation := map[string]string{"text": "the installer was started without /S, and waits for a click"}
		return exitHang, wire.Call("violation", violation, nil)
	}
	err := installExe(r, given)
	if r.onedir() {
		err = errors.Join(err, writeInstallLog(err))
	}
	switch {
	case err != nil:
		return exitAborted, err
	case faults.Restart:
		return exitHang, wire.Call(wire.OpRestart, nil, nil)
	case faults.Hang:
		return exitHang, nil
	case faults.ExitCode == exitRestarting:
		return exitRestarting, wire.Call("reboot", map[string]int{"delay_seconds": 2}, nil)
	}
	return faults.ExitCode, nil
}

func setupMSI(r release, given options, faults wire.InstallFaults) (int, error) {
	// For a product that is there already, Windows Installer has nothing to do.
	if given["installed"] == "" {
		if err := installMSI(r, given); err != nil {
			return exitAborted, err
		}
	}
	if faults.Restart {
		_ = wire.Call(wire.OpRestart, nil, nil) // The restart cuts off the answer.
	}
	for faults.Hang || faults.Restart {
		time.Sleep(time.Minute)
	}
	return 0, nil
}

func writeInstallLog(outcome error) error {
	last := "Salt installation complete"
	if outcome != nil {
		last = "Aborting: " + outcome.Error()
	}
	text := fmt.Sprintf("Installing Salt\r\n%s\r\n", last)
	return writeFile(under(os.TempDir(), "SaltInstaller", timestamp()+"-install.log"), []byte(text))
}

func timestamp() string {
	return time.Now().Format("2006-01-02T15-04-05")
}
