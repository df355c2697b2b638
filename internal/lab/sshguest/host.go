package sshguest

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

//go:embed rootfs
var rootfs embed.FS

func source(name string) string {
	content, _ := rootfs.ReadFile("rootfs/" + name) // the names are constants
	return string(content)
}

// Available returns an error if this host cannot run the guest.
func Available() error {
	if os.Geteuid() != 0 {
		return errors.New("the real Linux guest needs root")
	}
	for _, program := range []string{
		"/usr/sbin/sshd", "/usr/bin/sudo", "/usr/bin/apt-get", "/usr/bin/dpkg-deb",
		"/usr/bin/openssl", "/usr/bin/curl", "/usr/bin/wget", "/usr/bin/busybox",
	} {
		if _, err := os.Stat(program); err != nil {
			return fmt.Errorf("the real Linux guest needs Debian with openssh-server, sudo, openssl, curl, wget and busybox: %w", err)
		}
	}
	if err := run(isolated("mount", "--make-rprivate", "/")); err != nil {
		return fmt.Errorf("the real Linux guest needs namespaces of its own: %w", err)
	}
	return nil
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", command.Args[0], err, strings.TrimSpace(string(output)))
	}
	return nil
}

// isolated prepares a command that is the first process of its own namespaces.
// The network is the host's, as the lab's LAN is its loopback.
func isolated(arguments ...string) *exec.Cmd {
	command := exec.Command("unshare", append([]string{"--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"}, arguments...)...)
	command.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin"}
	return command
}
