package proxmox

import (
	"maps"
	"strings"
	"testing"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

// Preflight must refuse just what Proxmox would refuse later, so each case is also built.
func TestCheckAgreesWithProxmox(t *testing.T) {
	t.Parallel()
	const denied, bad = machine.PermissionDenied, machine.BadInput
	type keys = map[string]string
	for name, test := range map[string]struct {
		template, settings keys
		// extra is granted on the pool, and more on other paths.
		extra   string
		more    pvesim.Grants
		code    machine.Code
		mention string
	}{
		"args":                    {settings: keys{"args": "-no-reboot"}, code: denied, mention: "root@pam"},
		"affinity":                {settings: keys{"affinity": "0-3"}, code: denied, mention: "`affinity`"},
		"hugepages":               {settings: keys{"hugepages": "2"}, code: denied, mention: "`hugepages`"},
		"vmgenid":                 {settings: keys{"vmgenid": "1"}, code: denied, mention: "`vmgenid`"},
		"inherited args":          {template: keys{"args": "-no-reboot"}, settings: keys{"args": "-no-reboot"}},
		"deleted hookscript":      {template: keys{"hookscript": "local:snippets/a"}, settings: keys{"delete": "hookscript"}, code: denied, mention: "`hookscript`"},
		"host's serial port":      {settings: keys{"serial0": "/dev/ttyS0"}, extra: "VM.Config.HWType", code: denied, mention: "root@pam"},
		"host's disk":             {settings: keys{"scsi1": "/dev/sdb"}, code: denied, mention: "root@pam"},
		"serial socket":           {settings: keys{"serial0": "socket"}, code: denied, mention: "VM.Config.HWType"},
		"serial socket, granted":  {settings: keys{"serial0": "socket"}, extra: "VM.Config.HWType"},
		"cloud-init drive":        {settings: keys{"ide0": "local:cloudinit"}, code: denied, mention: "VM.Config.CDROM"},
		"deleted cloud-init":      {settings: keys{"delete": "ide2"}, code: denied, mention: "VM.Config.CDROM"},
		"startup":                 {settings: keys{"startup": "order=1"}, code: denied, mention: "Sys.Modify on /"},
		"unmapped device":         {settings: keys{"hostpci0": "0000:01:00.0"}, extra: "VM.Config.HWType", code: denied, mention: "root@pam"},
		"mapped device":           {settings: keys{"hostpci0": "mapping=gpu"}, extra: "VM.Config.HWType", code: denied, mention: "Mapping.Use on /mapping/pci/gpu"},
		"mapped device, granted":  {settings: keys{"hostpci0": "mapping=gpu"}, extra: "VM.Config.HWType", more: pvesim.Grants{"/mapping": {"Mapping.Use"}}},
		"inherited mapping":       {template: keys{"usb0": "mapping=dongle"}, code: denied, mention: "Mapping.Use on /mapping/usb/dongle"},
		"inherited host's USB":    {template: keys{"usb0": "host=1-2"}, code: denied, mention: "root@pam"},
		"inherited SPICE USB":     {template: keys{"usb0": "spice"}},
		"balloon":                 {settings: keys{"balloon": "4096"}, code: bad, mention: "`balloon`"},
		"inherited balloon":       {template: keys{"balloon": "2048"}, settings: keys{"memory": "current=1024"}, code: bad, mention: "template"},
		"balloon equal to memory": {settings: keys{"balloon": "2048"}},
		"deleted balloon":         {template: keys{"balloon": "2048"}, settings: keys{"memory": "1024", "delete": "balloon"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			grants := pvesim.PoolScoped(8, "desktops", templateID)
			grants["/pool/desktops"] = append(grants["/pool/desktops"], strings.Fields(test.extra)...)
			maps.Copy(grants, test.more)
			l := newLab(t, pvesim.Config{Version: 8, Users: []pvesim.User{{Name: "narrow@pve", Password: password, Grants: grants}}})
			l.endpoint.Login.Username = "narrow@pve"
			l.pool = "desktops"
			l.client = l.connect()
			for key, value := range test.template {
				must(t, l.SetConfig(templateID, key, value))
			}
			spec := l.spec("web1")
			spec.Proxmox.Settings = test.settings
			_, checked := l.client.Check(t.Context(), spec)

			run := l.run(spec)
			built := poll(run.step)
			if built == nil {
				built = l.configure(run.vm, spec)
			}
			if test.code == "" {
				must(t, checked)
				must(t, built)
				return
			}
			wantFailure(t, checked, test.code, test.mention)
			if machine.CodeOf(built) == "" {
				t.Errorf("Proxmox did not refuse it: %v", built)
			}
		})
	}
}

func TestRootOnlySettingsNeedRootsPassword(t *testing.T) {
	t.Parallel()
	root := pvesim.User{Name: "root@pam", Password: password, Tokens: []pvesim.Token{{Name: "pool", Secret: "lab-secret-token"}}}
	l := newLab(t, pvesim.Config{Version: 8, Users: []pvesim.User{root}})
	l.endpoint.Login.Username = root.Name
	l.client = l.connect()
	spec := l.spec("web1")
	spec.Proxmox.Settings = map[string]string{"args": "-no-reboot"}
	_, err := l.client.Check(t.Context(), spec)
	must(t, err)
	must(t, l.configure(l.build(spec), spec))

	_, err = l.confined().client.Check(t.Context(), spec)
	wantFailure(t, err, machine.PermissionDenied, "`args`", "token")
}

func TestLocalISOKeepsACloneOnItsNode(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	must(t, l.SetConfig(templateID, "ide0", "local:iso/tools.iso,media=cdrom"))
	_, err := l.check(func(p *machine.Proxmox) { p.Node = "pve2" })
	wantFailure(t, err, machine.PlacementInvalid, "tools.iso")
}
