package linux

import (
	"context"
	"fmt"

	"example.com/muster/internal/guest"
	"example.com/muster/machine"
)

// RunCommands takes the next step towards all of the commands having succeeded.
// A command is named by its place only, as its text may hold a secret.
func (g *Guest) RunCommands(ctx context.Context, c guest.Commands) error {
	if len(c.Lines) == 0 {
		return nil
	}
	request := arguments{}.with("stage", string(c.Stage)).list("command", c.Lines...).with("tmp_dir", c.TmpDir).with("run", c.Run)
	var p progress
	if err := g.change(ctx, call{operation: "run-commands", arguments: request}, &p); err != nil {
		return err
	}
	const again = "Then run the command again: it goes on from that entry."
	switch p.State {
	case workDone:
		return nil
	case workRunning:
		return machine.Fail(machine.InstallFailed, "%s is still running", c.Stage).
			WithRemedy("Run the command again to go on waiting. If it is stuck, read /var/lib/muster/%s/log in the guest, and restart the guest.", c.Stage).
			Waiting(string(c.Stage) + " to finish")
	case workFailed:
		return p.failure(fmt.Sprintf("entry %d of %s exited with code %d", p.Index, c.Stage, p.ExitCode), nil).
			WithRemedy("Correct it, or what it needs in the guest. " + again)
	case workLost:
		// Nobody knows how far it got, so only a person may decide to repeat it.
		return p.failure(fmt.Sprintf("entry %d of %s was cut off, as by a restart", p.Index, c.Stage), nil).
			WithRemedy("Make sure that it is safe to repeat and does not restart the guest. " + again)
	}
	return decoder().Malformed("run-commands", fmt.Sprintf("its state is %q", p.State))
}
