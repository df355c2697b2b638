//go:build windows

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/windows/registry"
)

const (
	uninstallKeys   = `SOFTWARE\Microsoft\Windows\CurrentVersion\Uninstall\`
	uninstallKeys32 = `SOFTWARE\WOW6432Node\Microsoft\Windows\CurrentVersion\Uninstall\`
	exeProduct      = "Salt Minion"
)

// installExe follows the order of Salt's NSIS script.
func installExe(r release, given options) error {
	custom := given["custom-config"]
	if custom != "" && !exists(custom) {
		return fmt.Errorf("the custom config %s does not exist", custom)
	}
	if registered(uninstallKeys+msiProduct, "DisplayName") != "" {
		if err := exec.Command("msiexec.exe", "/x", msiProduct, "/qn", "/norestart").Run(); err != nil {
			return fmt.Errorf("removing the MSI: %w", err)
		}
	}
	if err := removeInstallation(); err != nil {
		return err
	}
	i, err := placeExe(r, given)
	if err != nil {
		return err
	}
	if err := i.copyPrograms(); err != nil {
		return err
	}
	if err := configureExe(i.root, given); err != nil {
		return err
	}
	if err := registerExe(i); err != nil {
		return err
	}
	start := cmp.Or(given["start-minion"], given["start-service"], "1") == "1"
	return i.createService(start, given.has("start-minion-delayed"))
}

// placeExe chooses the two folders.
func placeExe(r release, given options) (installation, error) {
	i := installation{release: r, home: legacyRoot, root: legacyRoot}
	if !r.relocatable() {
		return i, nil
	}
	if home := registered(saltKey, "install_dir"); home != "" {
		i.home = home
		i.root = registered(saltKey, "root_dir")
	} else if !exists(under(legacyRoot, "bin", "python.exe")) {
		i.home = cmp.Or(given["install-dir"], modernHome)
		i.root = modernRoot
	}
	if !hasConfig(i.root) && hasConfig(legacyRoot) {
		i.root = legacyRoot
	}
	if given.has("move-config") && i.root == legacyRoot {
		i.root = modernRoot
		return i, moveLegacyRoot(i.root)
	}
	return i, nil
}

func configureExe(root string, given options) error {
	replace := given["master"] != "" || given["minion-name"] != "" || given["custom-config"] != "" || given.has("default-config")
	if hasConfig(root) {
		if !replace {
			return nil
		}
		if err := setAside(root, "minion", "minion.d"); err != nil {
			return err
		}
	}
	return writeConfig(root, given["custom-config"], given["master"], given["minion-name"])
}

func registerExe(i installation) error {
	if i.release.relocatable() {
		folders := map[string]string{"install_dir": i.home, "root_dir": i.root}
		if err := setValues(saltKey, registry.Key.SetExpandStringValue, folders); err != nil {
			return err
		}
	}
	// NSIS is a 32-bit program, so a reader has to look in both views.
	entry := uninstallKeys32
	if i.release.onedir() {
		entry = uninstallKeys
	}
	return setValues(entry+exeProduct, registry.Key.SetStringValue, map[string]string{
		"DisplayName":     fmt.Sprintf("%s %s (Python 3)", exeProduct, i.release),
		"DisplayVersion":  string(i.release),
		"Publisher":       "SaltStack, Inc",
		"UninstallString": under(i.home, "uninst.exe"),
	})
}

// removeInstallation is a silent uninstall, which keeps configuration and keys.
func removeInstallation() error {
	home := registered(saltKey, "install_dir")
	isExe := registered(uninstallKeys+exeProduct, "DisplayName")+registered(uninstallKeys32+exeProduct, "DisplayName") != ""
	if home == "" && !isExe {
		return nil
	}
	if err := deleteService(); err != nil {
		return err
	}
	for _, name := range []string{"bin", "ssm.exe", "salt-minion.exe", "salt-call.exe", "salt-call.bat", releaseFile} {
		if err := retry(func() error { return removeAll(under(cmp.Or(home, legacyRoot), name)) }); err != nil {
			return err
		}
	}
	for _, key := range []string{saltKey, uninstallKeys + exeProduct, uninstallKeys32 + exeProduct} {
		if err := registry.DeleteKey(registry.LOCAL_MACHINE, key); err != nil && !os.IsNotExist(err) {
			return fmt.Errorf("deleting %s: %w", key, err)
		}
	}
	return nil
}
