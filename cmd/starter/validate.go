package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

// validateCommand is `starter validate`.
type validateCommand struct {
	site *site
	out  *output

	selection selection
}

// validation is the document that validate writes.
type validation struct {
	Machines []validatedMachine   `json:"machines"`
	Warnings []string             `json:"warnings"`
	Errors   cloudconfig.Problems `json:"errors,omitempty"`
}

type validatedMachine struct {
	Name     string         `json:"name"`
	Profile  string         `json:"profile"`
	Driver   string         `json:"driver"`
	MinionID string         `json:"minion_id"`
	Settings map[string]any `json:"settings"`
}

func newValidateCommand(s *site, out *output) *cobra.Command {
	c := &validateCommand{site: s, out: out}
	command := &cobra.Command{
		Use:   "validate (-m MAP [NAME...] | -p PROFILE NAME...)",
		Short: "Check the files for those machines, without using the network",
		Long: `Merges provider, profile and map as "up" would, and reports every problem with
its file and line. With --out json or yaml it shows the merged settings, with
secrets masked. It always reads the local configuration folder.`,
		Example: "  starter validate -m inframap.conf --out yaml",
		RunE:    runWith(c.run),
	}
	c.selection.addFlags(command, s)
	return command
}

func (c *validateCommand) run(_ context.Context, names []string) error {
	entries, err := c.selection.entries(c.site, names)
	if err != nil {
		return err
	}
	config, err := cloudconfig.Load(c.site.ConfigDir)
	if err != nil {
		return err
	}
	resolution, invalid := config.Resolve(entries, machine.ToBuild)
	report := validation{Machines: []validatedMachine{}, Warnings: append([]string{}, resolution.Warnings...)}
	report.Errors, _ = errors.AsType[cloudconfig.Problems](invalid)
	if err := config.CheckMasters(resolution); err != nil {
		report.Warnings = append(report.Warnings, err.Error())
	}
	for _, m := range resolution.Machines {
		report.Machines = append(report.Machines, validatedMachine{m.Spec.Name, m.Spec.Profile, m.Spec.Driver, m.Spec.Minion.ID, m.Settings})
	}
	err = c.out.write(report, func(w io.Writer) {
		warn(report.Warnings...)
		if invalid != nil {
			return
		}
		fmt.Fprintln(w, "NAME\tPROFILE\tDRIVER\tMINION ID")
		for _, m := range report.Machines {
			display.Row(w, m.Name, m.Profile, m.Driver, m.MinionID)
		}
	})
	return errors.Join(invalid, err)
}
