package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"example.com/muster/internal/lab/qemuguest"
)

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

func (a *app) labImageCommand() *cobra.Command {
	var dir string
	command := &cobra.Command{
		Use:   "image --dir D",
		Short: "Build the Debian template that \"lab serve --qemu\" boots",
		Long: `Builds a Debian 12 template with a kernel, systemd, cloud-init, sshd, sudo and the
QEMU guest agent, from the Debian mirror that this host's apt uses. It does nothing
if D is up to date. Building needs root, mmdebstrap, e2fsprogs and qemu-utils.`,
		Example: "  sudo starter lab image --dir /var/tmp/muster-image",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if dir == "" {
				return badInput{errors.New("the image needs a folder")}
			}
			absolute, err := filepath.Abs(dir)
			if err != nil {
				return err
			}
			built, err := qemuguest.BuildImage(command.Context(), absolute, os.Stderr)
			if err != nil {
				return err
			}
			image := labImage{Dir: absolute, Built: built}
			return a.write(image, image.describe)
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "the image's `folder`")
	cobra.CheckErr(command.MarkFlagRequired("dir"))
	cobra.CheckErr(command.MarkFlagDirname("dir"))
	return command
}
