package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/lab/qemuguest"
)

// labImageCommand is `starter lab image`.
type labImageCommand struct {
	out *output
	dir string
}

// labImage is what "lab image" prints.
type labImage struct {
	Dir string `json:"dir"`
	// Built is false if the folder was up to date.
	Built bool `json:"built"`
}

func (i labImage) describe(w io.Writer) {
	state := "is up to date"
	if i.Built {
		state = "is built"
	}
	fmt.Fprintf(w, "The image %s. Try:\n  starter lab serve --dir /tmp/lab --qemu %s\n", state, i.Dir)
}

func newLabImageCommand(out *output) *cobra.Command {
	c := &labImageCommand{out: out}
	command := &cobra.Command{
		Use:   "image --dir D",
		Short: "Build the Debian template that \"lab serve --qemu\" boots",
		Long: `Builds a Debian 12 template with a kernel, systemd, cloud-init, sshd, sudo and the
QEMU guest agent, from the Debian mirror that this host's apt uses. It does nothing
if D is up to date. Building needs root, mmdebstrap, e2fsprogs and qemu-utils.`,
		Example: "  sudo starter lab image --dir /var/tmp/muster-image",
		Args:    cobra.NoArgs,
		RunE:    runWith(c.run),
	}
	command.Flags().StringVar(&c.dir, "dir", "", "the image's `folder`")
	cobra.CheckErr(command.MarkFlagRequired("dir"))
	cobra.CheckErr(command.MarkFlagDirname("dir"))
	return command
}

func (c *labImageCommand) run(ctx context.Context, _ []string) error {
	if c.dir == "" {
		return badinput.Errorf("the image needs a folder")
	}
	absolute, err := filepath.Abs(c.dir)
	if err != nil {
		return err
	}
	built, err := qemuguest.BuildImage(ctx, absolute, os.Stderr)
	if err != nil {
		return err
	}
	image := labImage{Dir: absolute, Built: built}
	return c.out.write(image, image.describe)
}
