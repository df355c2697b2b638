package activities

import (
	"context"

	"example.com/muster/internal/enroll"
	"example.com/muster/internal/provision"
	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// Phases are the activities that build a machine. Each phase has a file of its own:
// clone, customize, reboot, seedkey, install, accept and verifyping.
type Phases struct {
	runner      *runner
	provisioner *provision.Provisioner
	enroller    *enroll.Enroller
}

// advance is the body of an activity that works on a VM which exists already.
func (a *Phases) advance(ctx context.Context, phase machine.Phase, job Job, act func(context.Context, *provision.Build) error) (Report, error) {
	return poll(ctx, a.runner, phase, job.Spec.Policy, func(ctx context.Context, s *step.Step) (Report, error) {
		return a.provisioner.Advance(ctx, s, job, act)
	})
}

// Clone makes the VM, powered off and marked.
func (a *Phases) Clone(ctx context.Context, job Job) (Report, error) {
	return poll(ctx, a.runner, machine.Clone, job.Spec.Policy, func(ctx context.Context, s *step.Step) (Report, error) {
		return a.provisioner.Clone(ctx, s, job)
	})
}
