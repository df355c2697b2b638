package activities

import (
	"context"

	"go.temporal.io/sdk/activity"

	"example.com/muster/internal/guest"
	"example.com/muster/machine"
)

// PrepareGuest copies file_map and runs preflight_cmds. It is safe to repeat
// because the guest records each file and each command that has succeeded.
func (a *Activities) PrepareGuest(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, t *target) error {
		settings := t.Spec.Guest.Linux
		private, err := t.private(ctx, t.Spec)
		if err != nil {
			return err
		}
		_ = t.checkSecrets(ctx, t.Spec) // so that a command's output quotes none
		return t.inGuest(ctx, func(g guest.Operations) error {
			if !t.progress.Copied {
				if err := g.PutFiles(ctx, settings.Files); err != nil {
					return err
				}
				t.progress.Copied = true
			}
			return g.RunCommands(ctx, guest.Commands{Stage: guest.PreflightCommands, Lines: private.PreflightCommands, TmpDir: settings.TmpDir, Run: runID(ctx)})
		})
	})
}

// RunInlineScript runs inline_script. The key is accepted by now, as such scripts
// often use salt-call, and so they get as long as an install does. A minion that
// answers says nothing about them, so here the guest must be reached.
func (a *Activities) RunInlineScript(ctx context.Context, job Job) (Report, error) {
	return a.advance(ctx, machine.Install, job, func(ctx context.Context, t *target) error {
		settings := t.Spec.Guest.Linux
		private, err := t.private(ctx, t.Spec)
		if err != nil {
			return err
		}
		_ = t.checkSecrets(ctx, t.Spec) // so that a command's output quotes none
		t.restful = true
		_, err = t.reach(ctx, func(g guest.Operations) error {
			return g.RunCommands(ctx, guest.Commands{Stage: guest.InlineScript, Lines: private.InlineScript, TmpDir: settings.TmpDir, Run: runID(ctx)})
		})
		return err
	})
}

// runID is the same for every attempt of an activity, on any worker.
func runID(ctx context.Context) string { return activity.GetInfo(ctx).WorkflowExecution.RunID }

// HasPreparations reports whether PrepareGuest has anything to do.
func (j Job) HasPreparations() bool {
	settings := j.Spec.Guest.Linux
	return settings != nil && len(settings.Files) > 0 || j.Spec.Source.Has(machine.PreflightCmdsKey)
}

// HasInlineScript reports whether RunInlineScript has anything to do.
func (j Job) HasInlineScript() bool {
	return j.Spec.Source.Has(machine.InlineScriptKey)
}
