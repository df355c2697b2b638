package activities

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/blackhole"
	"example.com/muster/machine"
)

func TestADroppedGuestNamesTheRuleAfterAMinute(t *testing.T) {
	t.Parallel()
	// No other test listens on this address, so the port stays free once it is closed.
	address, restore := blackhole.At(t, "127.0.53.2:0")
	guest := &target{step: &step{pulse: &pulse{origin: time.Now()}}, hypervisor: struct{ Hypervisor }{}}
	guest.VM.Running = true
	guest.Spec.Guest.Windows = &machine.Windows{WinRM: machine.WinRM{Port: int(address.Port())}}
	look := func() *machine.Wait {
		return guest.dropped(t.Context(), []string{address.Addr().String()}, guest.pulse.worked())
	}
	rule := fmt.Sprintf("allow egress to 127.0.53.2/32 on TCP port %d", address.Port())

	if wait := look(); wait == nil || strings.Contains(wait.For, rule) || !strings.Contains(wait.Expiry.Remedy, rule) {
		t.Fatalf("at first only the failure is to have the rule: %+v", wait)
	}
	guest.pulse.spend(dropNotice)
	if wait := look(); wait == nil || !strings.Contains(wait.For, rule) {
		t.Fatalf("after a minute the status is to have the rule: %+v", wait)
	}
	guest.VM.Running = false
	if wait := look(); wait != nil {
		t.Errorf("a VM that is off needs no rule: %v", wait)
	}
	guest.VM.Running = true
	restore()
	if wait := look(); wait != nil {
		t.Errorf("a refusal needs no rule: %v", wait)
	}
}
