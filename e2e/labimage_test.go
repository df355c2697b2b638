package e2e

import "testing"

func TestTheLabRefusesVMOptionsThatCannotWork(t *testing.T) {
	t.Parallel()
	serve := func(options ...string) *process {
		return launch(t, binary(t, "starter"), nil, append([]string{"lab", "serve", "--dir", t.TempDir()}, options...)...).exits(2)
	}
	// The reason is a missing image, or on a host without QEMU a missing program.
	serve("--qemu", t.TempDir()).says("VM")
	serve("--qemu", t.TempDir(), "--real-linux").says("cannot be both")
	serve("--qemu-host-port", "4505").says("only to guests in QEMU")
	serve("--qemu", t.TempDir(), "--qemu-host-port", "70000").says("from 1 to 65535")
}
