package activities

import (
	"strings"
	"testing"

	"example.com/muster/machine"
)

func TestOnlyAPlainVMThatAloneBearsTheNameIsAdopted(t *testing.T) {
	vm := func(id, name string, marker *machine.Marker) machine.VM {
		return machine.VM{ID: id, Name: name, Marker: marker}
	}
	for what, test := range map[string]struct {
		strangers   []machine.VM
		id, refusal string
	}{
		"a plain VM":              {strangers: []machine.VM{vm("1", "WEB", nil)}, id: "1"},
		"a copy with the name":    {strangers: []machine.VM{vm("1", "web", &machine.Marker{Name: "db", VMID: "7"})}, id: "1"},
		"a copy called otherwise": {strangers: []machine.VM{vm("1", "web-copy", &machine.Marker{Name: "web", VMID: "7"})}},
		"two of a name":           {strangers: []machine.VM{vm("1", "web", nil), vm("2", "web", nil)}, refusal: "both called"},
		"a template":              {strangers: []machine.VM{{ID: "1", Name: "web", Template: true}}, refusal: "is a template"},
		"another site's":          {strangers: []machine.VM{vm("1", "web", &machine.Marker{Name: "web", Owner: "theirs"})}, refusal: `for the site "theirs"`},
		"another machine":         {strangers: []machine.VM{vm("1", "web", &machine.Marker{Name: "db", Owner: "ours"})}, refusal: "already the machine db"},
	} {
		got, err := search{owner: "ours", strangers: test.strangers}.adoptable(machine.Spec{Name: "web"})
		if got.ID != test.id || (err != nil) != (test.refusal != "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%s: got VM %q and %v, want VM %q and %q", what, got.ID, err, test.id, test.refusal)
		}
	}
}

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
		if got := mayRun(test.vm, spec); got != test.want {
			t.Errorf("%s: got %t", what, got)
		}
	}
}

func TestCallingOffARemovalLiftsOnlyTheLeaseThatBeganIt(t *testing.T) {
	for reason, lifted := range map[machine.Reason]bool{machine.LeaseOver: true, machine.Named: false} {
		marker := machine.Marker{Lease: &machine.LeaseTerm{}, Removal: &machine.Removal{Reason: reason}}
		callOffRemoval(&marker)
		if marker.Removal != nil || (marker.Lease == nil) != lifted {
			t.Errorf("%s: got %+v", reason, marker)
		}
	}
}
