package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/muster/internal/display"
	"example.com/muster/internal/lab"
)

const demoIntroduction = `This demo builds one Windows minion from an ordinary salt-cloud folder.

  Real:       Muster's workflow, an embedded Temporal server, and the Proxmox,
              WinRM and salt-api clients, talking over loopback.
  Simulated:  the Proxmox cluster, the Windows guest with its Salt installer and
              minion, and the Salt master. No VM is made and no PowerShell runs.

`

// demoCommand is `starter demo`.
type demoCommand struct {
	site *site
	out  *output
}

func newDemoCommand(s *site, out *output) *cobra.Command {
	c := &demoCommand{site: s, out: out}
	return &cobra.Command{
		Use:   "demo",
		Short: "Build a simulated Windows minion, from clone to ping",
		Long:  "Starts the lab in a temporary folder, runs `up` on it, and removes it all again.",
		Args:  cobra.NoArgs,
		RunE:  runWith(c.run),
	}
}

func (c *demoCommand) run(ctx context.Context, _ []string) (err error) {
	dir, err := os.MkdirTemp("", "muster-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l, err := lab.Start(lab.Options{Dir: dir, Installer: "3004-2", Delays: lab.Delays{
		Clone: time.Second, Boot: 500 * time.Millisecond, Customize: 500 * time.Millisecond, Install: time.Second,
	}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	fmt.Fprint(os.Stderr, demoIntroduction)
	c.site.ConfigDir = l.ConfigDir()
	c.site.StateDir = filepath.Join(dir, "state")
	c.site.EmbeddedOnly = true
	up := upCommand{site: c.site, out: c.out, selection: selection{mapFile: lab.MapFile}, yes: true, parallel: 1}
	if err := up.run(ctx, nil); err != nil {
		if ctx.Err() != nil {
			fmt.Fprintln(os.Stderr, "This was only the demo: its folder is removed, so there is nothing to resume.")
		}
		return err
	}

	state := l.State()
	fmt.Fprintln(os.Stderr, "\nThe simulators' own record:")
	for _, vm := range state.VMs {
		fmt.Fprintf(os.Stderr, "  VM %s is %s, with %s and %s\n",
			vm.ID, vm.Hostname, display.Count(vm.Installs, "install"), display.Count(vm.Reboots, "reboot"))
	}
	fmt.Fprintf(os.Stderr, "  keys: %d accepted, %d pending, %d denied\n  violations: %d\n",
		len(state.Keys.Accepted), len(state.Keys.Pending), len(state.Keys.Denied), len(state.Violations))
	if len(state.Violations) > 0 {
		return fmt.Errorf("the lab saw violations: %s", strings.Join(state.Violations, "; "))
	}
	fmt.Fprintln(os.Stderr, "\nTo try more, such as killing a run halfway, see `starter lab serve --help`.")
	return nil
}
