package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// makeMinion takes a settled guest from seed-key to an answered ping.
func (r *run) makeMinion(ctx workflow.Context) error {
	r.enter(ctx, machine.SeedKey)
	if err := r.do(ctx, "Have the guest make its key pair", r.steps.SeedKey); err != nil {
		return err
	}
	if err := r.install(ctx); err != nil {
		return err
	}
	err := r.bringUp(ctx)
	if err == nil || !r.mayFallBack() {
		return err
	}
	if failure := r.failureOf(ctx, err); failure.Code == machine.ServiceCrashLoop {
		account := r.job.Spec.Guest.Windows.ServiceAccount.Login.Username
		r.warn(fmt.Sprintf("the minion runs as LocalSystem, as the profile permits, because under %s %s", account, r.diagnose(ctx, failure).Message))
		r.job.LocalSystem = true
		return r.bringUp(ctx)
	}
	return err
}

func (r *run) install(ctx workflow.Context) error {
	r.enter(ctx, machine.Install)
	if r.job.HasPreparations() {
		if err := r.do(ctx, "Copy file_map and run preflight_cmds", r.steps.PrepareGuest); err != nil {
			return err
		}
	}
	if r.job.Existing != nil && r.job.Existing.KeepInstall {
		return nil
	}
	installed, err := r.report(ctx, "Install Salt with its service stopped", r.steps.InstallSalt)
	if err != nil || installed.RestartFrom == "" {
		return err
	}
	return r.do(ctx, "Restart the guest, as the installer asks", r.steps.Restart, installed.RestartFrom)
}

func (r *run) bringUp(ctx workflow.Context) (err error) {
	type step struct {
		phase    machine.Phase
		summary  string
		activity any
	}
	steps := []step{
		{machine.Install, "Put key, configuration and grains in Salt's root", r.steps.ConfigureMinion},
		{machine.Install, "Make sure that no other key holds the minion id", r.steps.RemoveStaleKeys},
	}
	if existing := r.job.Existing; existing != nil && existing.OwnVM != nil {
		steps = append(steps, step{machine.Install, "Record the key in the VM's marker", r.steps.RecordEnrolledKey})
	}
	steps = append(steps,
		step{machine.Install, "Start the minion and watch it stay up", r.steps.StartMinion},
		step{machine.Accept, "Accept the seeded key", r.steps.AcceptKey})
	if r.job.HasInlineScript() {
		steps = append(steps, step{machine.Accept, "Run inline_script", r.steps.RunInlineScript})
	}
	steps = append(steps,
		step{machine.VerifyPing, "Ping the minion", r.steps.AwaitAnswer},
		step{machine.VerifyPing, "Ping it again after a while", r.steps.ConfirmAnswer})

	var last activities.Report
	for _, step := range steps {
		r.enter(ctx, step.phase)
		if last, err = r.report(ctx, step.summary, step.activity); err != nil {
			return err
		}
	}
	if last.Skipped {
		// Another run made the machine ready, perhaps long ago.
		if err := r.do(ctx, "Ping the finished minion", r.steps.PingFinished); err != nil {
			return err
		}
	}
	r.answeredEverywhere()
	return nil
}

func (r *run) mayFallBack() bool {
	windows := r.job.Spec.Guest.Windows
	return windows != nil && windows.ServiceAccount != nil && windows.ServiceAccount.FallBack &&
		(r.job.Existing == nil || !r.job.Existing.KeepAccount)
}
