package activities

import (
	"context"

	"example.com/muster/internal/guest"
	"example.com/muster/machine"
)

// crashLoopExits is how many exits make a loop. One or two may be the user's own
// states restarting the minion.
const crashLoopExits = 3

// MinionWatch follows the minion's process from sample to sample. The service
// alone proves little: its wrapper stays up while the minion dies again and again.
type MinionWatch struct {
	BootID    string `json:"boot_id,omitempty"`
	ProcessID int    `json:"process_id,omitempty"`
	Paused    bool   `json:"paused,omitempty"`
	Exits     int    `json:"exits,omitempty"`
	// Started is set once this step has enabled and started the service.
	Started bool `json:"started,omitempty"`
}

// see takes in a sample, and reports whether the minion has exited since the last.
func (w *MinionWatch) see(service guest.Service) (exited bool) {
	if service.BootID != w.BootID {
		w.BootID = service.BootID
		w.ProcessID = 0
		w.Paused = false
	}
	paused := service.State == guest.ServicePaused
	replaced := w.ProcessID != 0 && service.ProcessID != 0 && service.ProcessID != w.ProcessID
	exited = paused && !w.Paused || replaced
	if exited {
		w.Exits++
	}
	w.Paused = paused
	if paused || service.ProcessID != 0 {
		w.ProcessID = service.ProcessID
	}
	return exited
}

// judge fails if the samples so far show a minion that cannot stay up.
// The workflow adds the cause from the guest's logs.
func (t *target) judge(service guest.Service) error {
	const remedy = "Mend the cause in the minion's log, then run the same command again."
	if service.StartError != 0 {
		return machine.Fail(machine.ServiceCrashLoop, "Windows refused to start the salt-minion service as %s, with error %d", service.Account, service.StartError).
			WithRemedy(remedy)
	}
	if t.progress.Minion.see(service) {
		t.progress.SettlingSince = 0
	}
	if exits := t.progress.Minion.Exits; exits >= crashLoopExits {
		return machine.Fail(machine.ServiceCrashLoop, "the minion's process exited %d times, and the salt-minion service is %s", exits, service.State).
			WithRemedy(remedy)
	}
	return nil
}

// keepUp samples the service and starts it if need be. Continuing a paused one
// skips the wrapper's delay of a minute, so that a crash loop shows in seconds.
func (t *target) keepUp(ctx context.Context, g guest.Operations) (guest.Service, error) {
	watch := &t.progress.Minion
	if watch.Started {
		service, err := g.MinionService(ctx)
		if err != nil {
			return service, err
		}
		if err := t.judge(service); err != nil || service.State == guest.ServiceRunning || service.State == guest.ServiceChanging {
			return service, err
		}
	}
	service, err := g.StartMinion(ctx)
	if err != nil {
		return service, err
	}
	watch.Started = true
	watch.Paused = false
	return service, t.judge(service)
}

// glance runs work in the guest while a step is waiting on the master. The guest
// may be closed to us by now, so only a crash loop counts.
func (t *target) glance(ctx context.Context, work func(guest.Operations) error) error {
	if t.progress.Refusals > 0 {
		return nil
	}
	if err := t.visitOnce(ctx, work); machine.CodeOf(err) == machine.ServiceCrashLoop {
		return err
	}
	return nil
}
