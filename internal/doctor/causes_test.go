package doctor

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/machine"
)

func TestABlockedNameServerIsOneFailure(t *testing.T) {
	silence := func(name, detail string) machine.Check {
		return machine.Check{Name: name, Detail: detail, Fault: machine.DNSFault, Rule: &machine.Rule{Port: 53}}
	}
	unknown := machine.DNSFault.Failed("no such host", "").Named("master path")
	got := collapseDuplicates([]machine.Check{
		silence("vault path", "for Vault"), machine.SkippedBecauseOf("vault path").Named("vault login"), silence("provider path", "for Proxmox"), unknown,
	})
	symptom := machine.SkippedBecauseOf("dns")
	want := []machine.Check{silence("dns", "for Vault"), symptom.Named("vault path"), symptom.Named("vault login"), symptom.Named("provider path"), unknown}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
