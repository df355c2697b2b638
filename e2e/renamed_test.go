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
