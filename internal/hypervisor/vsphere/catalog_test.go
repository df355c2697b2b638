package vsphere_test

import (
	"testing"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/lab/vcsim"
	"example.com/muster/machine"
)

func TestEachLookupSeesWhatChangedJustBefore(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1")
	found := func() int {
		t.Helper()
		vms, err := r.find()
		must(t, err)
		return len(vms)
	}
	must(t, r.check())
	id := l.add(vcsim.VM{Name: "WEB1", Folder: "Elsewhere"})
	wantFailure(t, r.clone(), machine.NameTaken)
	must(t, l.Rename(id, "db1"))
	equal(t, "after it is renamed", 0, found())
	equal(t, "listings", 1, l.Counters().Listings)

	// vCenter tells of a change only once.
	must(t, l.Rename(id, "web1"))
	l.DropReply("WaitForUpdatesEx")
	equal(t, "after a lost reply", 1, found())
	equal(t, "open views", 1, l.Counters().OpenViews)
	l.ExpireSessions()
	must(t, l.Delete(id))
	equal(t, "after a new login", 0, found())

	l.add(vcsim.VM{Name: "newer", Folder: "New", Template: true})
	r.spec.VSphere.Template = "newer"
	r.spec.VSphere.Folder = "New"
	must(t, r.check())
}

func TestARepeatedPollIsFreshAndNoticesADeletion(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1").build()
	read := func() (machine.VM, error) {
		return l.client.Read(attempt.WithPollInterval(t.Context(), time.Millisecond), r.vm)
	}
	for _, running := range []bool{true, false} {
		vm, err := read()
		must(t, err)
		equal(t, "running", running, vm.Running)
		must(t, l.PowerOff(vm.ID))
	}
	l.FailLookups(1)
	_, err := read()
	wantRetry(t, err)
	l.ExpireSessions()
	_, err = read()
	must(t, err)
	must(t, l.Delete(r.vm.ID))
	_, err = read()
	wantFailure(t, err, machine.VMGone)
}

func TestNodesAreWordedAsSaltCloudDoes(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	r := l.run("web1").build()
	must(t, l.HideConfig(l.add(vcsim.VM{Name: "zombie"}), true))
	for _, detailed := range []bool{false, true} {
		nodes, err := l.client.Nodes(t.Context(), machine.Spec{}, detailed)
		must(t, err)
		web := nodes[1]
		zombie := nodes[2]
		equal(t, "web1", []string{"Microsoft Windows Server 2022 (64-bit) (Detected)", "cpu: 2\nram: 4096 MB", "poweredOn", static},
			[]string{web.Image, web.Size, web.State, web.PrivateIPs[len(web.PrivateIPs)-1]})
		equal(t, "has the link-local address too", detailed, len(web.PrivateIPs) == 2)
		equal(t, "without a configuration", []string{"N/A", "cpu: N/A\nram: N/A"}, []string{zombie.Image, zombie.Size})
		if detailed {
			nic := web.Details["devices"].(map[string]any)[firstNIC].(map[string]any)
			equal(t, "details", []any{"web1", "toolsOk", r.vm.Identity.MACs[0]}, []any{web.Details["hostname"], web.Details["tools_status"], nic["macAddress"]})
		}
	}
}
