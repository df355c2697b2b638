package installer_test

import (
	"testing"

	"example.com/muster/internal/installer"
	"example.com/muster/machine"
)

func TestAGuestOfNoKnownSystemIsNotTakenForWindows(t *testing.T) {
	var verifier installer.Verifier
	if _, err := verifier.Warnings(machine.Spec{Deploy: true}); machine.CodeOf(err) != machine.BadInput {
		t.Errorf("got %v, want bad-input", err)
	}
}
