//go:build windows

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows/registry"
)

const (
	serviceName = "salt-minion"
	legacyRoot  = `C:\salt`
	modernRoot  = `%ProgramData%\Salt Project\Salt`
	modernHome  = `%ProgramFiles%\Salt Project\Salt`
	saltKey     = `SOFTWARE\Salt Project\Salt`
	// releaseFile, next to the programs, holds the version that real ones have built in.
	releaseFile = "release.txt"
)

// release is a version as the installer's name has it, such as 3004-2.
type release string

// saltVersion leaves out the build number.
func (r release) saltVersion() string {
	version, _, _ := strings.Cut(string(r), "-")
	return version
}

// relocatable releases know roots other than C:\salt.
func (r release) relocatable() bool { return r >= "3004" }

// onedir releases have their programs at the top, with no bin folder.
func (r release) onedir() bool { return r >= "3006" }

func (r release) authVersion() int {
	if r.onedir() {
		return 3
	}
	return 2
}

func installedRelease() (release, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(filepath.Dir(self), releaseFile))
	if err != nil {
		return "", fmt.Errorf("the installation is incomplete: %w", err)
	}
	return release(text), nil
}

// registered returns a string under HKLM as it is stored, or "".
func registered(path, name string) string {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, path, registry.QUERY_VALUE)
	if err != nil {
		return ""
	}
	defer key.Close()
	value, _, _ := key.GetStringValue(name)
	return value
}

func expand(path string) string {
	if expanded, err := registry.ExpandString(path); err == nil {
		return expanded
	}
	return path
}

// under joins parts to a folder that may hold environment variables.
func under(folder string, parts ...string) string {
	return filepath.Join(append([]string{expand(folder)}, parts...)...)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// hasConfig is the installers' only test for a configuration: keys and minion.d do not count.
func hasConfig(root string) bool {
	return exists(under(root, "conf", "minion"))
}
