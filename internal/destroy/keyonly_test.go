package destroy

import (
	"testing"

	"example.com/muster/machine"
)

func TestAKeyIsKeptWhileAVMMayHoldIt(t *testing.T) {
	spec := machine.Spec{Name: "web.example.com", Minion: machine.Minion{ID: "web.example.com"}}
	for what, test := range map[string]struct {
		vm   machine.VM
		want bool
	}{
		"the name":                 {machine.VM{Name: "WEB.example.com"}, true},
		"the name without domain":  {machine.VM{Name: "web"}, true},
		"a renamed VM with the id": {machine.VM{Name: "x", Marker: &machine.Marker{Name: "y", MinionID: "web.example.com"}}, true},
		"known to have another id": {machine.VM{Name: "web", Marker: &machine.Marker{Name: "web", MinionID: "web.example.org"}}, false},
		"another name":             {machine.VM{Name: "web2"}, false},
	} {
		if got := mayHostMinion(test.vm, spec); got != test.want {
			t.Errorf("%s: got %t", what, got)
		}
	}
}
