package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// addSaltCloudVM adds a VM that salt-cloud built, and that the user may ask Muster to
// change.
func (s *site) addSaltCloudVM(id int, name string) {
	s.t.Helper()
	must(s.t, s.Cluster.AddVM(pvesim.VM{ID: id, Name: name, Running: true, Unprotected: true}))
}

// creations counts the statuses in salt-cloud's document of a creation.
func (p *process) creations() map[machine.Outcome]int {
	p.t.Helper()
	var document map[string]machine.Result
	p.decode(&document)
	counts := map[machine.Outcome]int{}
	for _, result := range document {
		counts[result.Status]++
	}
	return counts
}

func TestAMapThatSaltCloudBuiltIsExtendedAdoptedAndDestroyed(t *testing.T) {
	s := newSite(t, lab.Options{})
	_, key := newKeyPair(t)
	var text strings.Builder
	for i := range 60 {
		name := fmt.Sprintf("old%02d", i)
		s.addSaltCloudVM(300+i, name)
		fmt.Fprintf(&text, "  - %s\n", name)
		if i > 0 {
			s.Master.PutKey(saltmaster.Accepted, name, key)
		}
	}
	s.write("site.map", "%s:\n%s  - new: {requires: [old07]}\n", dhcp, text.String())
	must(t, s.Cluster.AddVM(pvesim.VM{ID: 200, Name: "bystander", Running: true}))
	s.Master.PutKey(saltmaster.Accepted, "bystander", key)
	s.write("cloud.conf.d/pool.conf", "pool_size: 8\n")

	created := s.start("-Pym", "site.map").exits(0)
	equal(t, "statuses", map[machine.Outcome]int{machine.Unmanaged: 60, machine.Ready: 1}, created.creations())
	s.hasVMs(62)

	s.start("adopt", "-m", "site.map", "-y").ends(append(slices.Repeat([]machine.Outcome{machine.Adopted}, 60), machine.Unchanged)...)
	// The one with no key is not a minion, and the other does not answer its ping.
	s.changesNothing(func() {
		revisited := s.start("-Pym", "site.map", "old00", "old01").exits(1).says(`"Error": "not-answering`)
		equal(t, "statuses", map[machine.Outcome]int{machine.Failed: 2}, revisited.creations())
		revisited.says("old00 was adopted with no accepted key")
	})
	s.Master.PutKey(saltmaster.Accepted, "old00", key)
	s.start("adopt", "-m", "site.map", "-y", "old00").ends(machine.Adopted)

	var destroyed map[string]map[string]map[string]map[string]string
	s.start("-d", "-P", "-y", "-m", "site.map").exits(0).decode(&destroyed)
	equal(t, "machines destroyed", 61, len(destroyed["proxmox"]["proxmox"]))
	equal(t, "one of them", map[string]string{"Destroyed": "old59 was destroyed."}, destroyed["proxmox"]["proxmox"]["old59"])
	s.hasVMs(1)
	s.hasKeys(saltsim.KeyList{Accepted: []string{"bystander"}})
}

func TestAdoptionAndKeyRemovalSpareWhatMayBeInUse(t *testing.T) {
	s := newSite(t, lab.Options{Installer: "3003.3"})
	s.asSaltCloudDid("renamed")
	must(t, s.Cluster.SetConfig(200, "name", "elsewhere"))
	for i, vm := range []pvesim.VM{{Name: "twin"}, {Name: "twin"}, {Name: "golden", Template: true}} {
		vm.ID = 300 + i
		must(t, s.Cluster.AddVM(vm))
	}
	_, key := newKeyPair(t)
	_, other := newKeyPair(t)
	for _, id := range []string{"twin", "gone"} {
		s.Master.PutKey(saltmaster.Accepted, id, key)
	}
	s.Master.PutKey(saltmaster.Denied, "gone", other)

	s.changesNothing(func() {
		s.write("odd.map", "%s: [twin, golden, gone]\n", dhcp)
		adopted := s.start("adopt", "-m", "odd.map", "-y").exits(1).says("both called twin", "is a template")
		equal(t, "a name with no VM", machine.Absent, adopted.results()[2].Status)
		s.start("destroy", "--key-only", "gone").exits(2).says("add -y")
	})
	forgotten := s.start("destroy", "--key-only", "-y", "twin", "renamed", "gone").exits(1).says("still has VM 300", "a minion still answers")
	equal(t, "the machine that is gone", machine.Destroyed, forgotten.results()[2].Status)
	s.hasKeys(saltsim.KeyList{Accepted: []string{"renamed", "twin"}})
}
