package wineguest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// wineCommand turns off address randomisation for a prefix, where the host allows
// that. Debian's Wine has no preloader to keep Windows' fixed page at 0x7ffe0000
// free, and a process whose heap lands on it dies as it starts.
func wineCommand() []string {
	ctx, cancel := context.WithTimeout(context.Background(), bootTimeout)
	defer cancel()
	if exec.CommandContext(ctx, "setarch", "-R", "true").Run() != nil {
		return []string{"wine"}
	}
	return []string{"setarch", "-R", "wine"}
}

// wine prepares a command for this prefix alone. None of the host's environment
// reaches the guest.
func (g *Guest) wine(ctx context.Context, program string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, arguments...)
	command.Dir = g.drive()
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + g.dir, "TMPDIR=" + g.dir, "USER=Administrator", "LANG=C.UTF-8",
		"WINEPREFIX=" + g.prefix(), "WINEDEBUG=-all",
		"WINEDLLOVERRIDES=mshtml,winemenubuilder.exe,winedbg.exe=;appwiz.cpl=d;powershell.exe,bcryptprimitives=n",
		"POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off", "DOTNET_EnableDiagnostics=0",
	}
	return command
}

// startWine boots the prefix by running the launcher. The channel is closed when the
// launcher exits.
func (g *Guest) startWine() (exited <-chan struct{}, err error) {
	// The log is a file and not a pipe, because every process of the prefix inherits it.
	log, err := os.Create(filepath.Join(g.dir, "wine.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	line := append(slices.Clone(g.family.kit.wine), `C:\lab\launcher.exe`)
	launcher := g.wine(context.Background(), line[0], line[1:]...)
	launcher.Stdout = log
	launcher.Stderr = log
	if err := launcher.Start(); err != nil {
		return nil, fmt.Errorf("starting Wine: %w", err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = launcher.Wait() // Being killed is its usual end.
	}()
	return done, nil
}

// stopWine ends this prefix's processes, and returns once its registry is saved.
func (g *Guest) stopWine(exited <-chan struct{}) error {
	ctx, cancel := context.WithTimeout(context.Background(), bootTimeout)
	defer cancel()
	// Early in a boot there is no server to kill yet, so it takes another try.
	for gone := false; !gone; {
		_ = g.wine(ctx, "wineserver", "--kill").Run() // It fails when there is no server.
		select {
		case <-exited:
			gone = true
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("the prefix %s does not stop", g.prefix())
		}
	}
	_ = g.wine(ctx, "wineserver", "--kill").Run() // As above.
	if err := g.wine(ctx, "wineserver", "--wait").Run(); err != nil {
		return fmt.Errorf("waiting for the prefix %s to stop: %w", g.prefix(), err)
	}
	return nil
}

func (g *Guest) wineLog() string {
	text, err := os.ReadFile(filepath.Join(g.dir, "wine.log"))
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(text[:min(len(text), 2000)]))
}

// readPendingName reads the name for the next boot from the saved registry, which Wine
// will overwrite before any program of the lab runs.
func (g *Guest) readPendingName() error {
	hive, err := os.ReadFile(filepath.Join(g.prefix(), "system.reg"))
	if err != nil {
		return err
	}
	name := savedString(hive, `Control\ComputerName\ComputerName`, "ComputerName")
	// Windows keeps the full name in NV Hostname; Wine's SetComputerNameEx writes Hostname.
	for _, value := range []string{"NV Hostname", "Hostname"} {
		if full := savedString(hive, `Services\Tcpip\Parameters`, value); netBIOS(full) == netBIOS(name) {
			name = full
			break
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.settings.pendingHostname = name
	return nil
}

// savedString finds a plain string under the current control set, in Wine's text format.
func savedString(hive []byte, key, name string) string {
	header := regexp.QuoteMeta(strings.ReplaceAll(key, `\`, `\\`))
	pattern := `(?i)\n\[System\\\\\w*ControlSet\w*\\\\` + header + `\].*\n(?:.+\n)*?"` + regexp.QuoteMeta(name) + `"="(.*)"\n`
	if match := regexp.MustCompile(pattern).FindSubmatch(hive); match != nil {
		return string(match[1])
	}
	return ""
}
