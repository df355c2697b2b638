package session

import (
	"fmt"
	"strings"
	"testing"

	"example.com/muster/internal/lab/blackhole"
	"example.com/muster/internal/step"
	"example.com/muster/internal/target"
	"example.com/muster/machine"
)

func TestADroppedGuestNamesTheRuleAfterAMinute(t *testing.T) {
	t.Parallel()
	// No other test listens on this address, so the port stays free once it is closed.
	address, restore := blackhole.At(t, "127.0.53.2:0")
	guest := &Session{Target: &target.Target{Step: step.New(machine.Customize, machine.Policy{}, step.Progress{}), Hypervisor: struct{ target.Hypervisor }{}}}
	guest.VM.Running = true
	guest.Spec.Guest.Windows = &machine.Windows{WinRM: machine.WinRM{Port: int(address.Port())}}
	once := func() *machine.Wait {
		return guest.detectDropped(t.Context(), []string{address.Addr().String()}, guest.Tracker.Worked())
	}
	rule := fmt.Sprintf("allow egress to 127.0.53.2/32 on TCP port %d", address.Port())

	if wait := once(); wait == nil || strings.Contains(wait.For, rule) || !strings.Contains(wait.Expiry.Remedy, rule) {
		t.Fatalf("at first only the failure is to have the rule: %+v", wait)
	}
	guest.Tracker.Spend(dropNotice)
	if wait := once(); wait == nil || !strings.Contains(wait.For, rule) {
		t.Fatalf("after a minute the status is to have the rule: %+v", wait)
	}
	guest.VM.Running = false
	if wait := once(); wait != nil {
		t.Errorf("a VM that is off needs no rule: %v", wait)
	}
	guest.VM.Running = true
	restore()
	if wait := once(); wait != nil {
		t.Errorf("a refusal needs no rule: %v", wait)
	}
}
