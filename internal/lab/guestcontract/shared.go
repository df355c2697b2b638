package guestcontract

import (
	"slices"
	"strings"

	"example.com/muster/internal/guest"
	"example.com/muster/machine"
)

// This file has the checks and scenarios that Windows and Linux have in common.

// checkLaggingWorker repeats every step on a finished machine, as a second worker that
// lags behind would, and checks that nothing changes. It returns the minion's service.
func checkLaggingWorker(d Driver, i guest.Installation, c guest.Configuration) guest.Service {
	before := d.AwaitService(guest.ServiceRunning)
	d.StopInherited()
	if again := d.SeedKey(""); again != c.Key {
		d.T.Errorf("the key changed from %s to %s", c.Key, again)
	}
	d.Install(i)
	d.Configure(c)
	if after := d.Start(); after != before {
		d.T.Errorf("the lagging worker disturbed the service: %+v became %+v", before, after)
	}
	d.CheckNoStaging()
	d.CheckInstalls(1)
	d.CheckOnlyKeys(c.Key)
	return before
}

func checkIdentity(d Driver) {
	t := d.T
	as := func(identity machine.Identity) Driver {
		other := d
		other.Identity = identity
		return other
	}
	state := as(machine.Identity{}).AwaitIdle(nil)
	if state.Salt != nil || len(state.RebootReasons) > 0 || len(state.Addresses) == 0 || !slices.Contains(state.Identity.MACs, d.Identity.MACs[0]) {
		t.Fatalf("a clean guest with %v is %+v", d.Identity, state)
	}
	u := strings.ToUpper(d.Identity.UUID)
	swapped := u[6:8] + u[4:6] + u[2:4] + u[:2] + "-" + u[11:13] + u[9:11] + "-" + u[16:18] + u[14:16] + u[18:]
	if service := as(machine.Identity{UUID: swapped}).AwaitService(guest.ServiceAbsent); service.BootID != state.BootID {
		t.Errorf("the boot id changed from %q to %q", state.BootID, service.BootID)
	}
	for _, other := range []machine.Identity{
		{UUID: "00000000-1111-2222-3333-444444444444", MACs: d.Identity.MACs},
		{UUID: d.Identity.UUID, MACs: []string{"02:00:00:00:00:fe"}},
	} {
		d.CheckRefused(machine.WrongGuest, "", func() error { return as(other).Guest().Reboot(t.Context(), state.BootID) })
	}
}

func checkInstalled(d Driver, got guest.Installed, version, root string) {
	d.T.Helper()
	if !strings.HasPrefix(got.Version, version) || !strings.EqualFold(got.Root, root) || got.Service.State != guest.ServiceStopped {
		d.T.Fatalf("Install left %+v, want %s stopped in %s", got, version, root)
	}
}

func enroll(d Driver, _ guest.Installation) {
	t := d.T
	old := d.AwaitIdle(nil).Salt
	if old == nil {
		t.Fatal("Inspect does not see the machine's minion")
	}
	before := d.AwaitService(guest.ServiceRunning)
	key := d.Fingerprint(old.PublicKey)
	if kept := d.SeedKey(key); kept != key {
		t.Fatalf("SeedKey returned %s, not the key to keep, %s", kept, key)
	}
	c := guest.Configuration{MinionID: old.MinionID, Key: key, Config: "master: [" + MasterHost + "]\n", Preserve: true}
	d.Configure(c)
	if after := d.Start(); after != before {
		t.Errorf("nothing differed, yet %+v became %+v", before, after)
	}

	c.Key = d.SeedKey("")
	c.MinionID = MinionID
	c.Grains = "role: web\n"
	got := d.Configure(c)
	if c.Key == key || d.Fingerprint(got.PublicKey) != c.Key || got.MinionID != MinionID || got.Service.State != guest.ServiceStopped {
		t.Errorf("replacing the key and id left %+v", got)
	}
	d.RemoveStaging()
	d.CheckInstalls(0)
}
