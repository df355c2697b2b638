package fastguest_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/lab/fastguest"
	"example.com/muster/internal/lab/guestcontract"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/machine"
)

func (s *site) bootWithSysprep(t *testing.T, spec sim.Sysprep) (*fastguest.Guest, guestcontract.Driver) {
	g := s.template.Clone().(*fastguest.Guest)
	spec.ComputerName = "sql01"
	spec.Password = "Sysprep's own"
	spec.TimeZone = 110
	spec.Address = netip.MustParsePrefix("127.78.0.21/24")
	identity := machine.Identity{UUID: uuid.NewString(), MACs: []string{"00:50:56:a0:00:01"}}
	g.PowerOn(sim.Hardware{UUID: identity.UUID, MACs: identity.MACs, Sysprep: &spec})
	t.Cleanup(g.Discard)
	return g, guestcontract.Driver{T: t, Machine: guestcontract.Machine{Identity: identity, Runner: s.lan.Runner(g.Host())}}
}

func awaitStage(g *fastguest.Guest, d guestcontract.Driver, stage sim.Customization) (report sim.Report) {
	d.Until("Sysprep has "+string(stage), func() bool {
		report = g.Report()
		return report.Customization == stage && report.AgentUp
	})
	return report
}

func TestSysprepShowsTheTemplateFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t, fastguest.Config{Generalized: true})
	release := s.template.HoldCustomization()
	g, d := s.bootWithSysprep(t, sim.Sysprep{})
	first := awaitStage(g, d, sim.Customizing).Interfaces[0].Addresses[0].Addr()
	if early := d.AwaitIdle(nil); early.ComputerName != "TEMPLATE" || early.Generalized || first.String() == "127.78.0.21" {
		t.Errorf("before Sysprep: %+v at %s", early, first)
	}
	g.Host().Password("", "Administrator")
	want := []string{"a command reached sql01 before its customization was done", "a logon reached sql01 before its customization was done"}
	if got := s.violations.List(); !slices.Equal(got, want) {
		t.Errorf("violations = %q", got)
	}
	s.violations = nil

	release()
	report := awaitStage(g, d, sim.Customized)
	password, _ := g.Password("", "Administrator")
	if report.Hostname != "sql01" || report.Reboots != 1 || report.Interfaces[0].Addresses[0].String() != "127.78.0.21/24" || password != "Sysprep's own" {
		t.Errorf("once Sysprep has succeeded: %+v, with the password %q", report, password)
	}
	if state := d.AwaitIdle(nil); !state.Generalized || state.TimeZone != "W. Europe Standard Time" {
		t.Errorf("after Sysprep: %+v", state)
	}
}

func TestSysprepJoinsTheDomainAfterItSucceeds(t *testing.T) {
	t.Parallel()
	join := sim.Sysprep{Domain: guestcontract.Domain, OU: guestcontract.OU, DomainUser: guestcontract.JoinUser, DomainPassword: "wrong"}
	refused, d := newSite(t, fastguest.Config{}).bootWithSysprep(t, join)
	awaitStage(refused, d, sim.Customized)

	// This guest starts later, so the first has tried to join by the time that this one
	// has.
	join.DomainPassword = guestcontract.Password
	g, d := newSite(t, fastguest.Config{Delays: sim.Delays{Customize: 50 * time.Millisecond}}).bootWithSysprep(t, join)
	awaitStage(g, d, sim.Customized)
	d.AwaitIdle(func(s guest.State) bool { return s.Domain == guestcontract.Domain })
	if report := g.Report(); report.Reboots != 2 || report.Domain != guestcontract.Domain {
		t.Errorf("after the join: %+v", report)
	}
	if report := refused.Report(); report.Reboots != 1 || report.Domain != "" || report.Customization != sim.Customized {
		t.Errorf("after a refused join: %+v", report)
	}
}

func TestLateRebootCutsOffSeedKeyOnce(t *testing.T) {
	t.Parallel()
	g, d := newSite(t, fastguest.Config{LateReboot: time.Hour}).bootWithSysprep(t, sim.Sysprep{})
	awaitStage(g, d, sim.Customized)
	before := d.AwaitIdle(nil)
	d.StopInherited()
	if reboots := g.Report().Reboots; reboots != 1 {
		t.Errorf("%d restarts before seed-key", reboots)
	}
	d.SeedKey(d.SeedKey(""))
	if g.Report().Reboots != 2 || d.AwaitIdle(nil).BootID == before.BootID {
		t.Errorf("after seed-key: %+v", g.Report())
	}
}

func TestLateRebootComesWithoutAnOperation(t *testing.T) {
	t.Parallel()
	g, d := newSite(t, fastguest.Config{LateReboot: time.Millisecond}).bootWithSysprep(t, sim.Sysprep{})
	d.Until("the guest has restarted twice", func() bool { return g.Report().Reboots == 2 })
	awaitStage(g, d, sim.Customized)
}

func TestFailedSysprepLeavesTheTemplateReachable(t *testing.T) {
	t.Parallel()
	g, d := newSite(t, fastguest.Config{CustomizationFails: true}).bootWithSysprep(t, sim.Sysprep{})
	report := awaitStage(g, d, sim.CustomizationFailed)
	password, _ := g.Host().Password("", "Administrator")
	if report.CustomizationError != fastguest.SysprepFailure || password != guestcontract.Password || d.AwaitIdle(nil).ComputerName != "TEMPLATE" {
		t.Errorf("after the failure: %+v", report)
	}
	for path, want := range map[string]string{
		`C:\Windows\Panther\UnattendGC\setuperr.log`: fastguest.SysprepFailure,
		`C:\Windows\Temp\vmware-imc\guestcust.log`:   "Sysprep failed",
	} {
		if log, _ := g.ReadFile(path); !strings.Contains(string(log), want) {
			t.Errorf("%s holds %q", path, log)
		}
	}
}
