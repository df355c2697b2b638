package e2e

import (
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/machine"
)

func TestUpFindsARenamedVMAfterAChangeOfIDs(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.up(cloudImage, "web").ends(machine.Ready)
	vm, _ := s.VM("web")
	must(t, s.Cluster.SetConfig(vm.ID, "name", "elsewhere"))
	s.Cluster.RefreshStats()
	s.tune("vmid_range: [100, 109]")
	s.changesNothing(func() { s.up(cloudImage, "web").ends(machine.Unchanged) })
}

func TestUpFindsAnAdoptedVMThatWasRenamed(t *testing.T) {
	eachBackupTool(t, func(s *site, tool backups) {
		s.up(tool.profile, "web").ends(machine.Ready)
		original := tool.ids(s)[0]
		copyID := tool.restore(s, original, true)
		must(s.t, tool.remove(s, original))
		s.start("adopt", "-y", "-p", tool.profile, "web").ends(machine.Adopted)
		s.start("-a", "start", "-y", "web").exits(0)

		must(s.t, tool.rename(s, copyID, "elsewhere"))
		s.changesNothing(func() { s.up(tool.profile, "web").ends(machine.Unchanged) })
	})
}
