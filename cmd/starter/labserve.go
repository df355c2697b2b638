package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/qemuguest"
	"example.com/muster/internal/lab/slacksim"
)

// labServeCommand is `starter lab serve`.
type labServeCommand struct {
	options lab.Options
	faults  []string
}

func newLabServeCommand() *cobra.Command {
	c := &labServeCommand{options: lab.Options{AckTimeout: slacksim.AckLimit}}
	command := &cobra.Command{
		Use:   "serve --dir D",
		Short: "Simulate Proxmox, vCenter, Windows and Linux guests, a Salt master and Slack on loopback",
		Long: `Writes a salt-cloud folder at D/etc, then the file D/ready, and runs until it is
signalled. Use it with "starter -c D/etc ...". It needs no root.

Faults:
` + lab.FaultHelp(),
		Example: "  starter lab serve --dir /tmp/lab --installer 3004-2 --fault legacy-root --delay clone=2s,install=3s",
		Args:    cobra.NoArgs,
		RunE:    runWith(c.run),
	}
	addLabDir(command, &c.options.Dir)
	flags := command.Flags()
	flags.StringVar(&c.options.Installer, "installer", lab.DefaultInstaller, "the Salt `version`: "+strings.Join(lab.Installers(), ", "))
	flags.StringSliceVar(&c.faults, "fault", nil, "a fault by `name`; may be repeated")
	flags.Var(&c.options.Delays, "delay", "how long things take, as in clone=2s,customize=5s,boot=1s,install=3s")
	flags.IntVar(&c.options.ProxmoxVersion, "proxmox", 8, "the Proxmox VE `release`: 7, 8 or 9")
	flags.StringVar(&c.options.SaltRelease, "salt", "3006", "the master's `release`: 3006 or 3008")
	flags.StringVar((*string)(&c.options.MasterRoute), "master", string(lab.APIRoute), "the `route` to the master: api, or local for pki_dir and Salt's commands")
	flags.IntVar(&c.options.Masters, "masters", 1, "the `number` of masters that each minion connects to: 1 or 2")
	flags.StringVar(&c.options.SchemaFile, "pve-schema", os.Getenv("MUSTER_PVE_SCHEMA"), "check each Proxmox request against this API schema `file` (MUSTER_PVE_SCHEMA)")
	flags.BoolVar(&c.options.RealLinux, "real-linux", false, "run the Linux guests on Proxmox behind this host's OpenSSH; it needs root")
	flags.StringVar(&c.options.VMImage, "qemu", "", "run each Linux VM on Proxmox in QEMU, from the `folder` that \"lab image\" made")
	flags.IntSliceVar(&c.options.VMHostPorts, "qemu-host-port", nil, "let those VMs reach this `port` of 127.0.0.1, at "+qemuguest.HostAddress+"; may be repeated")
	flags.StringVar(&c.options.WineDir, "wine", "", "run the Windows guests on Proxmox in Wine, from the `folder` that setup-windows-lab.sh made")
	completeWords(command, "installer", lab.Installers()...)
	completeWords(command, "master", string(lab.APIRoute), string(lab.LocalRoute))
	completeWords(command, "fault", lab.FaultNames()...)
	return command
}

func (c *labServeCommand) run(ctx context.Context, _ []string) error {
	options := c.options
	for _, fault := range c.faults {
		options.Faults = append(options.Faults, lab.Fault(fault))
	}
	if err := options.Check(); err != nil {
		return badinput.Mark(err)
	}
	summary := "everything in it is simulated"
	example := "proxmox-windows win01"
	if options.VMImage != "" {
		if err := qemuguest.Available(options.VMImage); err != nil {
			return badinput.Mark(err)
		}
		summary = "its Linux VMs on Proxmox are real, and the rest is simulated"
		example = "proxmox-linux web01"
	}
	l, err := lab.Start(options)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "The lab is ready; %s. Try:\n  starter -c %s up -p %s\n", summary, l.ConfigDir(), example)
	<-ctx.Done()
	return l.Close()
}
