// Package wineguest is the lab's real Windows guest: one Wine prefix per VM, which runs
// command lines in the Windows build of PowerShell, with a real registry and service
// manager. docs/real-guest.md describes it.
//
// Start with [Open] and [Kit.NewTemplate], then boot.go. Programs inside the prefix call
// back into the lab through bridge.go.
package wineguest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Kit is a folder that scripts/setup-windows-lab.sh has filled. Guests only read it.
type Kit struct {
	dir string
	// wine is the command that starts a prefix's first process.
	wine []string
}

// Open checks that Wine is installed and that dir is a complete kit.
func Open(dir string) (*Kit, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	for _, program := range []string{"wine", "wineserver"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("the real guest needs Debian's wine and wine64: %w", err)
		}
	}
	k := &Kit{dir: dir, wine: wineCommand()}
	for _, part := range []string{"prefix/system.reg", "bin/launcher.exe", "bin/bcryptprimitives.dll", "pwsh/powershell/profile.ps1"} {
		if _, err := os.Stat(k.path(part)); err != nil {
			return nil, k.incomplete(err)
		}
	}
	return k, nil
}

// Installer returns the path of the stand-in for 3003.3, 3004-2, 3006.27 or
// 3006.27-msi. The file has the real one's name.
func (k *Kit) Installer(version string) (string, error) {
	var name string
	switch version {
	case "3003.3", "3004-2", "3006.27":
		name = "Salt-Minion-" + version + "-Py3-AMD64-Setup.exe"
	case "3006.27-msi":
		name = "Salt-Minion-3006.27-Py3-AMD64.msi"
	default:
		return "", fmt.Errorf("no installer %q: there are 3003.3, 3004-2, 3006.27 and 3006.27-msi", version)
	}
	path := k.path("installers/" + name)
	if _, err := os.Stat(path); err != nil {
		return "", k.incomplete(err)
	}
	return path, nil
}

func (k *Kit) path(part string) string {
	return filepath.Join(k.dir, filepath.FromSlash(part))
}

func (k *Kit) incomplete(cause error) error {
	return fmt.Errorf("run scripts/setup-windows-lab.sh %s: %w", k.dir, cause)
}
