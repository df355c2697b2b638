package proxmox

import (
	"encoding/json"
	"strings"
	"testing"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

func TestNodesHaveAddressesAndNoSecret(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		l.add(pvesim.VM{ID: 300, Name: "db1", Node: "pve2", Running: true, Config: map[string]string{
			"cores": "4", "cipassword": "lab-secret", "args": "-spice password=lab-secret",
			"ipconfig0": "ip=10.0.0.5/24,gw=10.0.0.1", "ipconfig1": "ip=dhcp", "ipconfig2": "ip=203.0.113.9/24",
		}})
		nodes, err := l.client.Nodes(t.Context(), machine.Spec{}, true)
		must(t, err)
		db := nodes[0]
		equal(t, "db1", [][]string{{"300", "300", "0", "running"}, {"10.0.0.5"}, {"203.0.113.9"}},
			[][]string{{db.ID, db.Image, db.Size, db.State}, db.PrivateIPs, db.PublicIPs})
		details, err := json.Marshal(db.Details)
		must(t, err)
		for text, wanted := range map[string]bool{`"cores":4`: true, `"node":"pve2"`: true, `"vmid":300`: true, "cipassword": false, "lab-secret": false} {
			equal(t, text, wanted, strings.Contains(string(details), text))
		}
	})
}

func TestBottleneckHasANodeUnlessTheStorageIsShared(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{})
	for want, place := range map[string][2]string{
		"storage local on pve1": {}, "storage ceph": {"pve2", "ceph"}, "storage fast on pve2": {"pve2", "fast"},
	} {
		spec := l.spec("web1")
		spec.Proxmox.Node = place[0]
		spec.Proxmox.Storage = place[1]
		got, err := l.client.Bottleneck(t.Context(), spec)
		must(t, err)
		equal(t, "bottleneck", want+" at "+strings.TrimPrefix(l.endpoint.URL, "https://"), got)
	}
}

func TestRebootThatTheGuestIgnoresFailsAndIsNotRepeated(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		vm := l.build(l.spec("web1"))
		must(t, poll(func() error { return l.client.PowerOn(t.Context(), vm) }))
		l.Inject(pvesim.Fault{Kind: pvesim.TaskFails, Task: "qmreboot"})
		var progress machine.PowerProgress
		wantFailure(t, poll(func() error { return l.client.Power(t.Context(), vm, machine.PowerReboot, &progress) }), machine.HypervisorRefused, "did not reboot")
		equal(t, "requests", 1, len(l.callsTo("/reboot")))
	})
}

func TestLookupBeforeCloneIgnoresWhatPreflightSaw(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{})
	r := l.run(l.spec("web1"))
	_, err := r.client.Check(t.Context(), r.spec)
	must(t, err)
	l.add(pvesim.VM{ID: 300, Name: "web1"})
	wantFailure(t, r.step(), machine.NameTaken, "300")
}
