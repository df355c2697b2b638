package session

import (
	"testing"
	"time"

	"example.com/muster/machine"
)

func TestAFormerPasswordIsTriedOnlyOnceTheNewOneIsRefused(t *testing.T) {
	var choices passwordChoices
	replaced := time.Now()
	refused := func(count int, after time.Duration) machine.Refusals {
		return machine.Refusals{Count: count, Last: replaced.Add(after)}
	}
	for _, step := range []struct {
		what     string
		refusals machine.Refusals
		former   bool
	}{
		{"a wrong password has been corrected", refused(2, -time.Minute), false},
		{"the new one is refused", refused(3, time.Minute), true},
		{"the same refusal is seen again", refused(3, time.Minute), true},
		{"the former one has worked", machine.Refusals{}, true},
		{"the guest gets the new one after all", refused(1, time.Hour), false},
	} {
		if got := choices.prefersFormer("web", replaced, step.refusals); got != step.former {
			t.Errorf("%s: got %t", step.what, got)
		}
	}
}
