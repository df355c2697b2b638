package machine_test

import (
	"strconv"
	"testing"
	"time"

	"example.com/muster/machine"
)

func clock(offset time.Duration) time.Time {
	return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(offset)
}

func wantEnd(t *testing.T, what string, term *machine.LeaseTerm, want time.Duration) {
	t.Helper()
	if !term.Ends.Equal(clock(want)) {
		t.Errorf("%s: it ends after %s, want %s", what, term.Ends.Sub(clock(0)), want)
	}
}

func TestALeaseRunsFromTheCloneAndEndsItsTTLAfterTheBuild(t *testing.T) {
	term := machine.NewLeaseTerm(8*time.Hour, machine.Person{}, "run", clock(0))
	wantEnd(t, "at the clone", term, 8*time.Hour)
	wantEnd(t, "too soon to renew", term.Renewed(clock(4*time.Minute)), 8*time.Hour)
	wantEnd(t, "renewed", term.Renewed(clock(time.Hour)), 9*time.Hour)

	term, _ = term.Extended(machine.Extension{TTL: "4h"}, clock(time.Hour))
	wantEnd(t, "extended in the build", term, 12*time.Hour)
	term = term.Begun(clock(2 * time.Hour))
	wantEnd(t, "after the build", term, 14*time.Hour)
	wantEnd(t, "after a later build", term.Renewed(clock(5*time.Hour)).Begun(clock(6*time.Hour)), 14*time.Hour)

	brief := machine.NewLeaseTerm(time.Second, machine.Person{}, "run", clock(0))
	wantEnd(t, "a brief one, in the build", brief, time.Minute)
	if !brief.NeedsRenewal(brief.WarnAt.Add(-20 * time.Second)) {
		t.Error("a build would not renew its lease well before the warning")
	}
	wantEnd(t, "a brief one, after the build", brief.Begun(clock(10*time.Second)), 11*time.Second)
}

func TestNoExtensionBringsTheEndCloser(t *testing.T) {
	term := machine.NewLeaseTerm(8*time.Hour, machine.Person{}, "run", clock(0)).Begun(clock(0))
	wantEnd(t, "warned in time", term.Warned(term.WarnAt), 8*time.Hour)
	wantEnd(t, "warned late", term.Warned(clock(72*time.Hour)), 72*time.Hour+15*time.Minute)
	overdue, _ := term.Extended(machine.Extension{TTL: "1s"}, clock(72*time.Hour))
	wantEnd(t, "overdue, and extended by a second", overdue, 72*time.Hour+15*time.Minute)
	for _, ttl := range []string{"-1h", "0s", "90d"} {
		refused, failure := term.Extended(machine.Extension{TTL: ttl}, clock(0))
		if failure == nil || failure.Code != machine.BadInput {
			t.Errorf("%s: got %v", ttl, failure)
		}
		wantEnd(t, ttl, refused, 8*time.Hour)
	}
}

func TestAMarkerRemembersOnlyTheLatestExtensions(t *testing.T) {
	term := machine.NewLeaseTerm(time.Hour, machine.Person{}, "run", clock(0)).Begun(clock(0))
	for n := range 100 {
		for range 2 {
			term, _ = term.Extended(machine.Extension{TTL: "1h", ID: strconv.Itoa(n)}, clock(0))
		}
	}
	wantEnd(t, "each delivered twice", term, 101*time.Hour)
	if len(term.Extensions) != 32 || !term.Repeats(machine.Extension{ID: "68"}) {
		t.Errorf("it remembers %q", term.Extensions)
	}
}
