package activities

import (
	"context"
	"time"

	"example.com/muster/internal/drift"
	"example.com/muster/machine"
)

// Clone makes the VM, powered off and marked. It is safe to repeat because the
// hypervisor is searched for the marker first, and the VM's id follows from the
// owner and the name.
func (a *Activities) Clone(ctx context.Context, job Job) (Report, error) {
	spec := job.Spec
	return poll(ctx, a, machine.Clone, spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		hypervisor, err := a.Adapters.Hypervisor(spec)
		if err != nil {
			return Report{}, err
		}
		// Preflight may be days old, and another state folder may have built the machine since.
		if job.VM.Marker == nil && s.progress.Clone == (machine.CloneProgress{}) {
			if err := s.checkOtherProviders(ctx, spec); err != nil {
				return Report{}, err
			}
		}
		marker := machine.Marker{
			Version: machine.MarkerVersion, Owner: job.Owner, Token: job.Token,
			Name: spec.Name, Profile: spec.Profile, IDWasFree: job.IDWasFree,
		}
		marker.Built = machine.Built{By: job.Requester, At: time.Now().UTC().Truncate(time.Second), Template: spec.Template()}
		marker.PreventDestroy = spec.PreventDestroy != nil && *spec.PreventDestroy
		marker.Claim(spec.MapPath)
		marker.Lease = job.newLease()
		drift.Record(&marker, spec, machine.CloneStage)
		t := &target{step: s, Job: job, hypervisor: hypervisor}
		if t.VM, err = hypervisor.Clone(ctx, spec, marker, &s.progress.Clone); err != nil {
			return Report{}, err
		}
		recordFiles, err := s.recordFiles(t.VM, spec)
		if err != nil {
			return Report{}, err
		}
		err = t.mark(ctx, func(m *machine.Marker) {
			recordFiles(m)
			t.leaseClone(m)
			if !m.Ready() {
				m.Profile = spec.Profile // a half-built machine may be finished under another
				m.Name = spec.Name       // and with its name in another case
			}
			if m.Phase == "" {
				m.Phase = machine.Clone
			}
		})
		return Report{VM: t.VM, Warnings: s.warnings}, err
	})
}
