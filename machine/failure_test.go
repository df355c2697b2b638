package machine_test

import (
	"errors"
	"fmt"
	"testing"

	"example.com/muster/machine"
)

func TestTheFailureInEachKindOfError(t *testing.T) {
	locked := machine.Fail(machine.VMLocked, "a backup runs").WithRemedy("Wait.")
	for _, err := range []error{locked, locked.Waiting("the backup"), locked.Retry()} {
		if got := machine.FailureIn(fmt.Errorf("cloning: %w", err)); got != *locked {
			t.Errorf("%T: got %+v", err, got)
		}
	}
	if got := machine.FailureIn(errors.New("reset")); got != (machine.Failure{Message: "reset"}) {
		t.Errorf("got %+v", got)
	}
}
