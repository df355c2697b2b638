package activities

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// Diagnose gathers what the masters and the guest can tell about a minion that
// failed. It changes nothing, and what it cannot reach is itself a finding.
func (a *Activities) Diagnose(ctx context.Context, job Job) (machine.Diagnosis, error) {
	return poll(ctx, a, machine.CleanUp, job.Spec.Policy, func(ctx context.Context, s *step) (machine.Diagnosis, error) {
		d := diagnosis{scrub: s.scrub, scrubOutput: s.scrubOutput}
		if t, err := s.observe(ctx, job); err != nil {
			d.addf("vm", false, "%s", explain(err))
		} else {
			t.examine(ctx, &d)
		}
		return d.Diagnosis, nil
	})
}

// DiagnoseByName finds a machine, by its marker or at the address that it was enrolled
// on, and diagnoses it.
func (a *Activities) DiagnoseByName(ctx context.Context, spec machine.Spec, enrolled bool) (machine.Diagnosis, error) {
	return poll(ctx, a, machine.CleanUp, spec.Policy, func(ctx context.Context, s *step) (machine.Diagnosis, error) {
		d := diagnosis{scrub: s.scrub, scrubOutput: s.scrubOutput}
		if enrolled {
			t, _, err := s.meetExisting(ctx, spec)
			d.guestError = err
			t.examine(ctx, &d)
		} else if t, err := s.findBuilt(ctx, spec); err != nil {
			failure := failureIn(err)
			d.addf("finding the vm", false, "%s", failure.Message)
			d.silent = true
			d.blame(failure.Message, failure.Remedy)
		} else {
			t.examine(ctx, &d)
		}
		return d.Diagnosis, nil
	})
}

func (s *step) findBuilt(ctx context.Context, spec machine.Spec) (*target, error) {
	found, err := s.search(ctx, spec)
	switch {
	case err != nil:
		return nil, err
	case len(found.ours) == 0 && len(found.strangers) > 0:
		return nil, found.nameTaken(spec.Name)
	case len(found.ours) == 0:
		return nil, machine.Fail(machine.VMGone, "the provider %s has no VM called %s", spec.Provider, spec.Name).WithRemedy(locateRemedy)
	}
	vm := found.ours[0]
	// The marker knows what a map's overrides made of the id and the address.
	if vm.Marker.MinionID != "" {
		spec.Minion.ID = vm.Marker.MinionID
	}
	if vm.Marker.Address != "" && (spec.Guest.Address != "" || finalAddress(spec) != "") {
		spec.Guest.Address = vm.Marker.Address
		spec.Guest.Network = machine.Network{}
	}
	return &target{step: s, Job: Job{Spec: spec, Owner: found.owner, VM: vm}, hypervisor: found.hypervisor}, nil
}

func (t *target) examine(ctx context.Context, d *diagnosis) {
	if t.hypervisor != nil {
		power := t.VM.PowerState()
		d.addf("vm", t.VM.Running, "VM %s is %s; its last finished phase is %s", t.VM.ID, power, t.marker().Phase)
		if !t.VM.Running {
			d.silent = true
			remedy := "Power it on."
			if t.VM.Suspended != "" {
				remedy = "Resume it."
			}
			d.blame("The VM is "+power+".", remedy)
		}
	}
	if t.system().transport == "" {
		return // deploy: False, so there is no minion to examine
	}
	t.examineMasters(ctx, d)
	if !t.VM.Running {
		return
	}
	// Logs may quote a secret, and only one that is known can be scrubbed.
	_ = t.checkSecrets(ctx, t.Spec)
	var evidence guest.Evidence
	if d.guestError == nil {
		_, d.guestError = t.visit(ctx, func(g guest.Operations) (err error) {
			minion := t.Spec.Minion
			evidence, err = g.Diagnose(ctx, guest.MasterPorts{Hosts: minion.Masters, Ports: []int{minion.PublishPort, minion.RequestPort}})
			return err
		})
	}
	if d.guestError != nil {
		// A minion that answers may well have had WinRM or SSH closed on purpose.
		d.addf("guest", !d.silent, "not checked: %s", explain(d.guestError))
	} else {
		d.weigh(evidence, t.system(), t.marker().Key)
	}
	d.blameKeys()
}

func (t *target) examineMasters(ctx context.Context, d *diagnosis) {
	id := t.Spec.Minion.ID
	ours := t.marker().Key
	err := t.eachMaster(t.Spec, func(master namedMaster) error {
		keys, err := master.Keys(ctx, id)
		if err != nil {
			d.silent = true
			d.addf("key on "+master.name, false, "%s", explain(err))
			return nil
		}
		if unknown := ours == "" && d.guestError != nil; unknown {
			d.addf("key on "+master.name, keys[saltmaster.Accepted] != "", "%s: %s; not compared with the guest's own", id, describeKeys(keys))
		} else {
			d.addf("key on "+master.name, ours != "" && keys[saltmaster.Accepted] == ours, "%s: %s", id, describeKeys(keys))
			d.keyProblem = cmp.Or(d.keyProblem, checkKeys(master.name, id, keys, ours, nil))
		}
		d.unseen = d.unseen || len(keys) == 0
		answers, err := master.Ping(ctx, id)
		detail := map[bool]string{true: "answers", false: "no answer"}[answers]
		if err != nil {
			detail = explain(err)
		}
		d.addf("ping from "+master.name, answers, "%s", detail)
		d.silent = d.silent || !answers
		return nil
	})
	if err != nil {
		d.silent = true
		d.addf("master", false, "%s", explain(err))
	}
}

// diagnosis is a machine.Diagnosis being put together.
type diagnosis struct {
	machine.Diagnosis
	scrub func(string) string
	// scrubOutput is for what the guest printed.
	scrubOutput func(string) string
	// silent and unseen: some master gets no answer, or has no key at all.
	silent, unseen bool
	keyProblem     error
	guestError     error
}

func (d *diagnosis) addf(name string, ok bool, format string, args ...any) {
	d.Checks = append(d.Checks, machine.Check{Name: name, OK: ok, Detail: d.scrub(fmt.Sprintf(format, args...))})
}

// blame keeps the first cause, so causes are offered from the deepest up. A
// minion that answers needs none.
func (d *diagnosis) blame(cause, remedy string) {
	if d.silent && d.Cause == "" {
		cause = strings.TrimSuffix(d.scrub(cause), ".") + "."
		d.Cause, d.Remedy = strings.ToUpper(cause[:1])+cause[1:], d.scrub(remedy)
	}
}
