package qemuguest

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// hostSources returns a sources.list for Debian 12 on the mirrors that this host uses.
func hostSources(ctx context.Context) (string, error) {
	targets, err := exec.CommandContext(ctx, "apt-get", "indextargets", "--format", "$(LABEL)\t$(REPO_URI)", "Created-By: Packages").Output()
	if err != nil {
		return "", fmt.Errorf("asking apt for its sources: %w", err)
	}
	return debianSources(string(targets))
}

// debianSources picks Debian's own archives from lines of a label and an address.
func debianSources(targets string) (string, error) {
	mirrors := map[string]string{}
	for line := range strings.Lines(targets) {
		label, address, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if mirrors[label] == "" {
			mirrors[label] = address
		}
	}
	if mirrors["Debian"] == "" {
		return "", errors.New("apt knows no Debian mirror: run `apt-get update` on a Debian host")
	}
	sources := "deb " + mirrors["Debian"] + " bookworm main\n"
	if security := mirrors["Debian-Security"]; security != "" {
		sources += "deb " + security + " bookworm-security main\n"
	}
	return sources, nil
}

// hostAptSettings returns what this host's apt needs to reach its mirrors, such as a proxy.
func hostAptSettings(ctx context.Context) (string, error) {
	settings, err := exec.CommandContext(ctx, "apt-config", "dump", "--no-empty",
		"Acquire::http", "Acquire::https", "Acquire::Retries", "Acquire::Check-Date", "Acquire::Check-Valid-Until").Output()
	if err != nil {
		return "", fmt.Errorf("asking apt for its settings: %w", err)
	}
	return string(settings), nil
}
