// Package standin stands in for Salt on the lab's real Linux guests. [BuildInstallers]
// makes a Debian package and a script that installs it. [Minion] runs in the lab, and
// signs in to masters for that package's minion.
//
// A guest that uses it provides /lab/master.pub, /lab/installer-exits, the folder
// /run/minions, CountInstall as the command lab-install, and a command lab-report, which
// is called as "lab-report install" and "lab-report minion-started FOLDER".
package standin

import (
	"embed"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// SaltVersion is the package's version.
	SaltVersion = "3006.27"
	// StaleID is the id of a minion that was left in a template.
	StaleID = "template-linux-minion"
	// MasterKey is the text that a minion caches as the key of the lab's master.
	MasterKey = "the key of the lab's master\n"
)

//go:embed files
var files embed.FS

// Sources are the files that the installers are made from.
func Sources() fs.FS { return files }

func source(name string) string {
	content, _ := files.ReadFile("files/" + name) // the names are constants
	return string(content)
}

// CountInstall is the script that the installers run as lab-install.
func CountInstall() string { return source("lab-install") }

// Installers are the two ways to install the stand-in, as paths on the host.
type Installers struct {
	Package, Script string
}

// BuildInstallers builds the package and the script in dir. It needs dpkg-deb.
func BuildInstallers(dir string) (Installers, error) {
	built := Installers{
		Package: filepath.Join(dir, "salt-minion_"+SaltVersion+"_all.deb"),
		Script:  filepath.Join(dir, "bootstrap-stand-in.sh"),
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return built, err
	}
	if err := buildPackage(built.Package); err != nil {
		return built, err
	}
	content, err := os.ReadFile(built.Package)
	if err != nil {
		return built, err
	}
	script := source("bootstrap")
	for line := range slices.Chunk(content, 57) {
		script += "#package " + base64.StdEncoding.EncodeToString(line) + "\n"
	}
	return built, os.WriteFile(built.Script, []byte(script), 0o644)
}

func buildPackage(path string) error {
	staging, err := os.MkdirTemp(filepath.Dir(path), "package-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	for _, folder := range []string{"DEBIAN", "opt/saltstack/salt", "etc/systemd/system", "etc/salt/minion.d", "var/log/salt"} {
		if err := os.MkdirAll(filepath.Join(staging, folder), 0o755); err != nil {
			return err
		}
	}
	for name, content := range map[string]string{
		"DEBIAN/control":   "Package: salt-minion\nVersion: " + SaltVersion + "\nArchitecture: all\nMaintainer: Muster\nDescription: stand-in for the Salt minion\n",
		"DEBIAN/conffiles": "/etc/salt/minion\n",
		"DEBIAN/preinst":   source("preinst"),
		"DEBIAN/postinst":  source("postinst"),

		"opt/saltstack/salt/salt-minion":         source("salt-minion"),
		"etc/salt/minion":                        "#master: salt\n",
		"etc/systemd/system/salt-minion.service": source("salt-minion.service"),
	} {
		mode := fs.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		if err := os.WriteFile(filepath.Join(staging, name), []byte(content), mode); err != nil {
			return err
		}
	}
	// The caller's umask must not decide what the guest's users can read.
	if err := run("chmod", "-R", "u=rwX,go=rX", staging); err != nil {
		return err
	}
	return run("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", staging, path)
}

func run(program string, arguments ...string) error {
	if output, err := exec.Command(program, arguments...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, strings.TrimSpace(string(output)))
	}
	return nil
}
