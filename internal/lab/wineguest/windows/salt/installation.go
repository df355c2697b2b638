//go:build windows

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"
)

const parametersKey = `SYSTEM\CurrentControlSet\Services\` + serviceName + `\Parameters`

// installation is where one release goes. The folders may hold environment variables.
type installation struct {
	release    release
	home, root string
}

func (i installation) programs() string {
	if i.release.onedir() {
		return under(i.home)
	}
	return under(i.home, "bin")
}

func (i installation) copyPrograms() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.ReadFile(self)
	if err != nil {
		return err
	}
	files := map[string][]byte{"ssm.exe": program, releaseFile: []byte(i.release)}
	if i.release.onedir() {
		files["salt-minion.exe"] = program
		files["salt-call.exe"] = program
	} else {
		files["python.exe"] = program
		files[`..\salt-call.bat`] = []byte(`@"%~dp0bin\python.exe" -E -s "%~dp0bin\Scripts\salt-call" %*` + "\r\n")
	}
	for name, content := range files {
		if err := writeFile(filepath.Join(i.programs(), name), content); err != nil {
			return err
		}
	}
	for _, folder := range []string{`conf\pki\minion`, `conf\minion.d`, `var\log\salt`, `var\cache\salt\minion`, `var\run`} {
		if err := os.MkdirAll(under(i.root, folder), 0o755); err != nil {
			return err
		}
	}
	return nil
}

func (i installation) createService(start, delayed bool) error {
	manager, err := mgr.Connect()
	if err != nil {
		return err
	}
	defer func() { _ = manager.Disconnect() }() // Nothing is left to do with it.
	var service *mgr.Service
	// A deleted service lingers until the last handle to it is closed.
	err = retry(func() error {
		config := mgr.Config{DisplayName: serviceName, StartType: mgr.StartAutomatic, ServiceStartName: "LocalSystem"}
		service, err = manager.CreateService(serviceName, filepath.Join(i.programs(), "ssm.exe"), config)
		return err
	})
	if err != nil {
		return fmt.Errorf("registering the service: %w", err)
	}
	defer service.Close()
	application := "salt-minion.exe"
	arguments := fmt.Sprintf(`-c "%s" -l quiet`, under(i.root, "conf"))
	if !i.release.onedir() {
		application = "python.exe"
		arguments = fmt.Sprintf(`-E -s "%s" %s`, filepath.Join(i.programs(), "Scripts", "salt-minion"), arguments)
	}
	err = errors.Join(
		setValues(parametersKey, registry.Key.SetExpandStringValue, map[string]string{
			"Application": filepath.Join(i.programs(), application), "AppParameters": arguments, "AppDirectory": i.programs(),
		}),
		setValues(parametersKey, registry.Key.SetDWordValue, map[string]uint32{"AppRestartDelay": 60000, "AppStopMethodConsole": 24000}),
	)
	if err == nil && delayed {
		err = setValues(filepath.Dir(parametersKey), registry.Key.SetDWordValue, map[string]uint32{"DelayedAutostart": 1})
	}
	if err == nil && start {
		_ = service.Start() // A failed start does not fail the real installers.
	}
	return err
}

func deleteService() error {
	manager, err := mgr.Connect()
	if err != nil {
		return err
	}
	defer func() { _ = manager.Disconnect() }() // Nothing is left to do with it.
	service, err := manager.OpenService(serviceName)
	if errors.Is(err, windows.ERROR_SERVICE_DOES_NOT_EXIST) {
		return nil
	} else if err != nil {
		return err
	}
	defer service.Close()
	err = retry(func() error {
		status, err := service.Query()
		if err != nil || status.State == svc.Stopped {
			return err
		}
		_, err = service.Control(svc.Stop)
		return errors.Join(errors.New("the service does not stop"), err)
	})
	if err != nil {
		return err
	}
	return service.Delete()
}

// retry repeats try for up to a minute, which gives a stopping service time to release
// its files and handles.
func retry(try func() error) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// writeConfig writes the stock configuration, or a copy of custom.
func writeConfig(root, custom, masters, id string) error {
	config := []byte("##### Primary configuration settings #####\r\n#master: salt\r\n#id:\r\n")
	if custom != "" {
		var err error
		if config, err = os.ReadFile(custom); err != nil {
			return err
		}
	}
	if strings.Contains(masters, ",") {
		config = fmt.Appendf(config, "\r\nmaster:\r\n  - %s\r\n", strings.ReplaceAll(masters, ",", "\r\n  - "))
	} else if masters != "" && masters != "salt" {
		config = fmt.Appendf(config, "\r\nmaster: %s\r\n", masters)
	}
	if id != "" && id != "hostname" {
		config = fmt.Appendf(config, "\r\nid: %s\r\n", id)
	}
	if err := os.MkdirAll(under(root, "conf", "minion.d"), 0o755); err != nil {
		return err
	}
	return writeFile(under(root, "conf", "minion"), config)
}

func setAside(root string, names ...string) error {
	for _, name := range names {
		path := under(root, "conf", name)
		if err := os.Rename(path, path+"-"+timestamp()+".bak"); err != nil && !os.IsNotExist(err) {
			return err
		}
	}
	return nil
}

func moveLegacyRoot(root string) error {
	if err := os.MkdirAll(under(root), 0o755); err != nil {
		return err
	}
	for _, name := range []string{"conf", "srv", "var"} {
		if !exists(under(legacyRoot, name)) {
			continue
		}
		if err := errors.Join(removeAll(under(root, name)), os.Rename(under(legacyRoot, name), under(root, name))); err != nil {
			return err
		}
	}
	return nil
}

// removeAll is os.RemoveAll, which fails on folders under Wine 8.
func removeAll(path string) error {
	entries, _ := os.ReadDir(path) // A file has none.
	for _, entry := range entries {
		if err := removeAll(filepath.Join(path, entry.Name())); err != nil {
			return err
		}
	}
	if err := os.Remove(path); err != nil && !os.IsNotExist(err) {
		return err
	}
	return nil
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

func setValues[V any](path string, set func(registry.Key, string, V) error, values map[string]V) error {
	key, _, err := registry.CreateKey(registry.LOCAL_MACHINE, path, registry.SET_VALUE)
	if err != nil {
		return fmt.Errorf("opening %s: %w", path, err)
	}
	defer key.Close()
	for name, value := range values {
		if err := set(key, name, value); err != nil {
			return fmt.Errorf("setting %s in %s: %w", name, path, err)
		}
	}
	return nil
}
