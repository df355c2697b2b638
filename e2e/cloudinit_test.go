package e2e

import (
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/machine"
)

func TestACloudImageWithoutAnIPConfigGetsANetwork(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.tune("phases: {customize: {timeout: 1m}}")
	s.up(s.profile(cloudImage, "ipconfig0: null"), "web").ends(machine.Ready)
	s.hasBuilt("web")
}
