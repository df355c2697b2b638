package proxmox

import (
	"net/http"
	"testing"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

func TestProtectionIsSetLastAndReported(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		spec := l.spec("web1")
		spec.Proxmox.Settings = map[string]string{"protection": "1", "cores": "2", "scsi0": "local:40"}
		vm := l.build(spec)
		must(t, l.configure(vm, spec))
		calls := l.Calls()
		equal(t, "protection in the last call", "1", calls[len(calls)-1].Params["protection"])

		read, err := l.client.Read(t.Context(), vm)
		must(t, err)
		found, err := l.client.Find(t.Context(), spec, owner)
		must(t, err)
		listed, err := l.client.List(t.Context(), spec)
		must(t, err)
		equal(t, "protected", []bool{true, true, true}, []bool{read.Protected, found[0].Protected, listed[0].Protected})
	})
}

func TestInheritedProtectionOutlastsRemovingADrive(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		must(t, l.SetConfig(templateID, "protection", "1"))
		spec := l.spec("web1")
		spec.Proxmox.Settings = map[string]string{"delete": "ide2"}
		vm := l.build(spec)
		// The attempt ends just after it has lifted the protection.
		l.Inject(pvesim.Fault{Kind: pvesim.DropReply, Method: http.MethodPut})
		must(t, l.configure(vm, spec))
		config := l.only("web1").Config
		equal(t, "drive and protection", []string{"", "1"}, []string{config["ide2"], config["protection"]})
	})
}

func TestUnprotectLeavesADisownedVMAlone(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	vm := l.build(l.spec("web1"))
	id := l.only("web1").ID
	must(t, l.SetConfig(id, "protection", "1"))
	must(t, l.SetConfig(id, "description", "disowned"))
	wantFailure(t, l.client.Unprotect(t.Context(), vm), machine.NameTaken)
	equal(t, "protection", "1", l.only("web1").Config["protection"])
}
