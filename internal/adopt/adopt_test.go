package adopt

import (
	"strings"
	"testing"

	"example.com/muster/internal/ownership"
	"example.com/muster/machine"
)

func TestOnlyAPlainVMThatAloneBearsTheNameIsAdopted(t *testing.T) {
	vm := func(id, name string, marker *machine.Marker) machine.VM {
		return machine.VM{ID: id, Name: name, Marker: marker}
	}
	for what, test := range map[string]struct {
		unmanaged   []machine.VM
		id, refusal string
	}{
		"a plain VM":              {unmanaged: []machine.VM{vm("1", "WEB", nil)}, id: "1"},
		"a copy with the name":    {unmanaged: []machine.VM{vm("1", "web", &machine.Marker{Name: "db", VMID: "7"})}, id: "1"},
		"a copy called otherwise": {unmanaged: []machine.VM{vm("1", "web-copy", &machine.Marker{Name: "web", VMID: "7"})}},
		"two of a name":           {unmanaged: []machine.VM{vm("1", "web", nil), vm("2", "web", nil)}, refusal: "both called"},
		"a template":              {unmanaged: []machine.VM{{ID: "1", Name: "web", Template: true}}, refusal: "is a template"},
		"another site's":          {unmanaged: []machine.VM{vm("1", "web", &machine.Marker{Name: "web", Owner: "theirs"})}, refusal: `for the site "theirs"`},
		"another machine":         {unmanaged: []machine.VM{vm("1", "web", &machine.Marker{Name: "db", Owner: "ours"})}, refusal: "already the machine db"},
	} {
		got, err := adoptableVM(ownership.Result{Owner: "ours", Unmanaged: test.unmanaged}, machine.Spec{Name: "web"})
		if got.ID != test.id || (err != nil) != (test.refusal != "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%s: got VM %q and %v, want VM %q and %q", what, got.ID, err, test.id, test.refusal)
		}
	}
}

func TestCallingOffARemovalLiftsOnlyTheLeaseThatBeganIt(t *testing.T) {
	for reason, lifted := range map[machine.Reason]bool{machine.LeaseOver: true, machine.Named: false} {
		marker := machine.Marker{Lease: &machine.LeaseTerm{}, Removal: &machine.Removal{Reason: reason}}
		cancelRemoval(&marker)
		if marker.Removal != nil || (marker.Lease == nil) != lifted {
			t.Errorf("%s: got %+v", reason, marker)
		}
	}
}
