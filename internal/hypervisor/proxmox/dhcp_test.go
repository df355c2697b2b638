package proxmox

import (
	"testing"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

func TestALinuxCloneWithoutAnIPConfigGetsDHCP(t *testing.T) {
	for name, test := range map[string]struct {
		template, settings map[string]string
		guest              machine.Guest
		running            bool
		want               string
	}{
		"nothing is set":              {want: "ip=dhcp"},
		"the template has one":        {template: map[string]string{"ipconfig0": "ip6=auto"}, want: "ip6=auto"},
		"another NIC has one":         {template: map[string]string{"ipconfig1": "ip=dhcp"}},
		"the template has a snippet":  {template: map[string]string{"cicustom": "network=local:snippets/net.yaml"}},
		"the template has no drive":   {template: map[string]string{"ide2": ""}},
		"the profile deletes it":      {settings: map[string]string{"delete": "ipconfig0"}},
		"the profile has an address":  {guest: machine.Guest{Address: "192.0.2.10"}},
		"the guest has booted before": {running: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, pvesim.Config{})
			for key, value := range test.template {
				must(t, l.SetConfig(templateID, key, value))
			}
			spec := l.spec("web1")
			spec.Proxmox.Settings = test.settings
			spec.Guest = test.guest
			spec.Guest.Linux = &machine.Linux{}
			vm := l.build(spec)
			if test.running {
				l.powerOn(vm)
			}
			must(t, l.configure(vm, spec))
			equal(t, "ipconfig0", test.want, l.only("web1").Config["ipconfig0"])
		})
	}
}

func TestAnAccountThatMayNotSetDHCPStillBuilds(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Users: []pvesim.User{{Name: "narrow@pve", Password: password, Grants: pvesim.Grants{
		"/": {"VM.Allocate", "VM.Audit", "VM.Clone", "VM.Config.Options", "Datastore.AllocateSpace", "Datastore.Audit", "SDN.Use"},
	}}}})
	l.endpoint.Login.Username = "narrow@pve"
	l.client = l.connect()
	spec := l.spec("web1")
	spec.Guest.Linux = &machine.Linux{}
	must(t, l.configure(l.build(spec), spec))
	equal(t, "ipconfig0", "", l.only("web1").Config["ipconfig0"])
}
