package rotation

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/muster/machine"
)

func TestARefusalIsWaitedOutOnlyForAnAccountThatHasWorked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Watch
		kept := machine.SecretRef{File: "f", Indirect: true}
		written := machine.SecretRef{File: "f"}
		refusal := machine.Fail(machine.HypervisorLoginFailed, "refused")
		is := func(what string, got, want error) {
			t.Helper()
			if !errors.Is(got, want) {
				t.Fatalf("%s: got %v, want %v", what, got, want)
			}
		}
		is("a first login", w.Judge(kept, "old", refusal), refusal)
		is("a good login", w.Judge(kept, "old", nil), nil)
		is("a password in the files", w.Judge(written, "old", refusal), refusal)

		var sent []time.Duration
		for began := time.Now(); time.Since(began) < patience+verdictLife; time.Sleep(time.Second) {
			err := w.Hold("old")
			if err == nil {
				sent = append(sent, time.Since(began))
				err = w.Judge(kept, "old", refusal)
			}
			if final := machine.CodeOf(err) != ""; final != (time.Since(began) >= patience) {
				t.Fatalf("after %s: %v", time.Since(began), err)
			}
			is("a new password", w.Hold("new"), nil)
		}
		if !slices.Equal(sent, []time.Duration{0, patience}) {
			t.Errorf("the refused password was sent at %v", sent)
		}
		is("a later run", w.Hold("old"), nil)
	})
}

func TestEachRefusedPasswordIsHeldUntilALoginWorks(t *testing.T) {
	var w Watch
	kept := machine.SecretRef{File: "f", Indirect: true}
	refusal := machine.Fail(machine.MasterLoginFailed, "refused")
	_ = w.Judge(kept, "old", nil)
	_ = w.Judge(kept, "new", refusal)
	_ = w.Judge(kept, "newer", refusal)
	if w.Hold("new") == nil || w.Hold("newer") == nil {
		t.Error("a refused password may be sent again")
	}
	if err := errors.Join(w.Judge(kept, "old", nil), w.Hold("new")); err != nil {
		t.Errorf("after a login: %v", err)
	}
}
