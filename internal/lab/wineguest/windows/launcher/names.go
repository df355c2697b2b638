//go:build windows

package main

import (
	"fmt"
	"os"

	"golang.org/x/sys/windows/registry"

	"example.com/muster/internal/lab/wineguest/wire"
)

// nameMachine sets the machine's names, which Wine resets to the Unix host's at each
// boot.
func nameMachine(names wire.Names) error {
	for _, v := range []struct{ key, name, value string }{
		{`Control\ComputerName\ComputerName`, "ComputerName", names.ComputerName},
		{`Control\ComputerName\ActiveComputerName`, "ComputerName", names.ComputerName},
		{`Services\Tcpip\Parameters`, "Hostname", names.Hostname},
		{`Services\Tcpip\Parameters`, "NV Hostname", names.Hostname},
		{`Services\Tcpip\Parameters`, "Domain", names.Domain},
		{`Services\Tcpip\Parameters`, "NV Domain", names.Domain},
	} {
		key, _, err := registry.CreateKey(registry.LOCAL_MACHINE, `SYSTEM\CurrentControlSet\`+v.key, registry.SET_VALUE)
		if err != nil {
			return fmt.Errorf("opening %s: %w", v.key, err)
		}
		err = key.SetStringValue(v.name, v.value)
		key.Close()
		if err != nil {
			return fmt.Errorf("setting %s in %s: %w", v.name, v.key, err)
		}
	}
	if err := recordHardware(names); err != nil {
		return fmt.Errorf("recording the hardware: %w", err)
	}
	if err := os.Setenv("USERDOMAIN", names.ComputerName); err != nil {
		return err
	}
	return os.Setenv("COMPUTERNAME", names.ComputerName)
}

// recordHardware leaves the traces of Sysprep, or else of the template's own hardware.
func recordHardware(names wire.Names) error {
	if names.UUID == "" {
		return nil
	}
	seen := []string{names.UUID}
	if !names.Generalized {
		seen = append(seen, "7e3a1f60-0000-4000-8000-00000000feed")
	}
	for _, uuid := range seen {
		key, _, err := registry.CreateKey(registry.LOCAL_MACHINE, `SYSTEM\HardwareConfig\{`+uuid+`}`, registry.QUERY_VALUE)
		if err != nil {
			return err
		}
		key.Close()
	}
	if !names.Generalized {
		return nil
	}
	setup, err := registry.OpenKey(registry.LOCAL_MACHINE, `SYSTEM\Setup`, registry.SET_VALUE)
	if err != nil {
		return err
	}
	defer setup.Close()
	return setup.SetStringsValue("CloneTag", []string{"Mon Jan 05 09:00:00 2026"})
}
