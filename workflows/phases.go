package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// maxRestarts bounds the restarts that a guest may ask for in the reboot phase.
const maxRestarts = 3

// phase is one stage of a build, and the method that runs its activities.
type phase struct {
	name machine.Phase
	run  func(workflow.Context) error
}

// runPhases runs phases in order until one fails. If the minion keeps crashing under
// its service account, and the profile permits, it starts the minion again as
// LocalSystem and repeats the phases that follow.
func (r *run) runPhases(ctx workflow.Context, phases []phase) error {
	err := r.runInOrder(ctx, phases)
	if err == nil || !r.saltInstalled || !r.mayFallBackToLocalSystem() {
		return err
	}
	failure := r.failureOf(ctx, err)
	if failure.Code != machine.ServiceCrashLoop {
		return err
	}
	account := r.job.Spec.Guest.Windows.ServiceAccount.Login.Username
	cause := r.diagnose(ctx, failure).Message
	r.warn(fmt.Sprintf("the minion runs as LocalSystem, as the profile permits, because under %s %s", account, cause))
	r.job.LocalSystem = true
	return r.runInOrder(ctx, []phase{
		{machine.Install, r.startMinion},
		{machine.Accept, r.accept},
		{machine.VerifyPing, r.verifyPing},
	})
}

func (r *run) runInOrder(ctx workflow.Context, phases []phase) error {
	for _, p := range phases {
		r.enterPhase(ctx, p.name)
		if err := p.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) mayFallBackToLocalSystem() bool {
	windows := r.job.Spec.Guest.Windows
	if windows == nil || windows.ServiceAccount == nil {
		return false
	}
	keepsAccount := r.job.Existing != nil && r.job.Existing.KeepAccount
	return windows.ServiceAccount.FallBack && !keepsAccount
}

// clone clones the template once it has a slot. After a failure it keeps the slot for
// the clean-up to release, because the hypervisor's task may still be running.
func (r *run) clone(ctx workflow.Context) error {
	// Bottleneck is empty if the VM already exists.
	if r.job.Bottleneck != "" {
		if err := r.acquireCloneSlot(ctx); err != nil {
			r.releaseCloneSlot(ctx)
			return err
		}
	}
	r.announce(ctx, machine.CreatingEvent)
	err := r.runStep(ctx, "Clone the template", r.steps.Clone)
	if err == nil {
		r.releaseCloneSlot(ctx)
	}
	return err
}

// customize applies the VM's settings, boots it, and gives the guest its own name and
// address.
func (r *run) customize(ctx workflow.Context) error {
	if err := r.runStep(ctx, "Apply the profile's VM settings", r.steps.ApplyHardware); err != nil {
		return err
	}
	if r.job.Spec.CustomizedOutside() {
		if err := r.runStep(ctx, "Power on and wait for the hypervisor's customization", r.steps.AwaitCustomization); err != nil {
			return err
		}
	}
	if !r.job.Spec.Deploy {
		return r.runStep(ctx, "Hand the VM over without a minion", r.steps.HandOver)
	}
	if err := r.firstBoot(ctx); err != nil {
		return err
	}
	in := activities.CustomizeGuestInput{Job: r.job, KnownIDs: r.knownIDs}
	return r.runStepWith(ctx, "Set the computer name, time zone and domain", r.steps.CustomizeGuest, in)
}

// firstBoot powers the VM on and reaches the guest. If clones share the template's
// address, it holds the lock on that address until the guest has moved to its own.
func (r *run) firstBoot(ctx workflow.Context) error {
	if r.job.Readdresses() {
		var lock activities.Execution
		if err := r.call(ctx, "Take a turn at the template's address", &lock, r.steps.AcquireAddressLock, r.job); err != nil {
			return err
		}
		defer releaseAddressLock(ctx, lock)
	}
	return r.runStep(ctx, "Power on and reach the guest", r.steps.FirstBoot)
}

// reboot restarts the guest for as long as it asks for that, and waits until it is up
// under its new name.
func (r *run) reboot(ctx workflow.Context) error {
	for restarts := 0; ; restarts++ {
		in := activities.AwaitBootInput{Job: r.job, MayRestart: restarts < maxRestarts}
		boot, err := r.runStepWithReport(ctx, "See the guest settled under its name", r.steps.AwaitBoot, in)
		if err != nil || boot.RestartFrom == "" {
			return err
		}
		restart := activities.RestartInput{Job: r.job, BootID: boot.RestartFrom}
		if err := r.runStepWith(ctx, "Restart the guest", r.steps.Restart, restart); err != nil {
			return err
		}
	}
}

// seedKey has the guest make the minion's key pair, so the private key never leaves it.
func (r *run) seedKey(ctx workflow.Context) error {
	return r.runStep(ctx, "Have the guest make its key pair", r.steps.SeedKey)
}

// install installs Salt, configures the minion and starts it.
func (r *run) install(ctx workflow.Context) error {
	if err := r.installSalt(ctx); err != nil {
		return err
	}
	r.saltInstalled = true
	return r.startMinion(ctx)
}

func (r *run) installSalt(ctx workflow.Context) error {
	if r.job.HasPreparations() {
		if err := r.runStep(ctx, "Copy file_map and run preflight_cmds", r.steps.PrepareGuest); err != nil {
			return err
		}
	}
	if r.job.Existing != nil && r.job.Existing.KeepInstall {
		return nil
	}
	installed, err := r.runStepWithReport(ctx, "Install Salt with its service stopped", r.steps.InstallSalt, r.job)
	if err != nil || installed.RestartFrom == "" {
		return err
	}
	in := activities.RestartInput{Job: r.job, BootID: installed.RestartFrom}
	return r.runStepWith(ctx, "Restart the guest, as the installer asks", r.steps.Restart, in)
}

func (r *run) startMinion(ctx workflow.Context) error {
	if err := r.runStep(ctx, "Put key, configuration and grains in Salt's root", r.steps.ConfigureMinion); err != nil {
		return err
	}
	if err := r.runStep(ctx, "Make sure that no other key holds the minion id", r.steps.RemoveStaleKeys); err != nil {
		return err
	}
	if existing := r.job.Existing; existing != nil && existing.OwnVM != nil {
		if err := r.runStep(ctx, "Record the key in the VM's marker", r.steps.RecordEnrolledKey); err != nil {
			return err
		}
	}
	return r.runStep(ctx, "Start the minion and watch it stay up", r.steps.StartMinion)
}

// accept accepts the minion's key on the master, and then runs inline_script.
func (r *run) accept(ctx workflow.Context) error {
	if err := r.runStep(ctx, "Accept the seeded key", r.steps.AcceptKey); err != nil {
		return err
	}
	if !r.job.HasInlineScript() {
		return nil
	}
	return r.runStep(ctx, "Run inline_script", r.steps.RunInlineScript)
}

// verifyPing requires two answers some time apart, and marks the machine ready.
func (r *run) verifyPing(ctx workflow.Context) error {
	if err := r.runStep(ctx, "Ping the minion", r.steps.AwaitAnswer); err != nil {
		return err
	}
	confirmed, err := r.runStepWithReport(ctx, "Ping it again after a while", r.steps.ConfirmAnswer, r.job)
	if err != nil {
		return err
	}
	if confirmed.Skipped {
		// Another run marked the machine ready, perhaps long ago, so it has not been pinged yet.
		if err := r.runStep(ctx, "Ping the finished minion", r.steps.PingFinished); err != nil {
			return err
		}
	}
	r.recordAllMastersAnswered()
	return nil
}
