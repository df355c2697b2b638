package proxmox

import (
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

func (l *lab) check(change func(*machine.Proxmox)) ([]string, error) {
	spec := l.spec("web1")
	if change != nil {
		change(spec.Proxmox)
	}
	return l.client.Check(l.t.Context(), spec)
}

func settings(key, value string) func(*machine.Proxmox) {
	return func(p *machine.Proxmox) { p.Settings = map[string]string{key: value} }
}

func TestCheckNamesWhatIsWrong(t *testing.T) {
	asEachAccount(t, func(t *testing.T, l *lab) {
		warnings, err := l.check(nil)
		must(t, err)
		equal(t, "warnings", nil, warnings)
		for _, test := range []struct {
			change  func(*machine.Proxmox)
			code    machine.Code
			mention string
		}{
			{func(p *machine.Proxmox) { p.TemplateID = 911 }, machine.TemplateMissing, "910 (win10 on pve1)"},
			{func(p *machine.Proxmox) { p.Snapshot = "gold" }, machine.TemplateMissing, "clone_snapshot"},
			{func(p *machine.Proxmox) { p.Node = "pve-2" }, machine.PlacementInvalid, `did you mean "pve2"`},
			{func(p *machine.Proxmox) { p.Storage = "cehp" }, machine.PlacementInvalid, `did you mean "ceph"`},
			{func(p *machine.Proxmox) { p.Storage = "fast" }, machine.PlacementInvalid, "on node pve1"},
			{func(p *machine.Proxmox) { p.Pool = "desktop" }, machine.PlacementInvalid, `did you mean "desktops"`},
			{func(p *machine.Proxmox) {
				p.Full = nil
				p.Storage = "ceph"
			}, machine.PlacementInvalid, "`storage`"},
			{func(p *machine.Proxmox) {
				p.Full = new(false)
				p.Format = "raw"
			}, machine.PlacementInvalid, "clone_format"},
			{func(p *machine.Proxmox) {
				p.Full = nil
				p.Node = "pve2"
			}, machine.PlacementInvalid, "not shared"},
			{func(p *machine.Proxmox) { p.IDRange.First = 5 }, machine.BadInput, "vmid_range"},
			{func(p *machine.Proxmox) { p.Description = strings.Repeat("x", 7000) }, machine.BadInput, "clone_description"},
			{settings("scsi1", "locl:8"), machine.PlacementInvalid, "`scsi1`"},
			{settings("template", "1"), machine.BadInput, "`template`"},
			{settings("agent", "enabled=0"), machine.NoAddress, "ip_address"},
		} {
			_, err := l.check(test.change)
			wantFailure(t, err, test.code, test.mention)
		}
		equal(t, "changing calls", 0, len(l.Calls()))
	})
}

func TestCheckWarns(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	l.add(pvesim.VM{ID: 300, Name: "plain", Config: map[string]string{"agent": "1"}})
	for mention, change := range map[string]func(*machine.Proxmox){
		"not a template": func(p *machine.Proxmox) { p.TemplateID = 300 },
		"it is on pve1":  func(p *machine.Proxmox) { p.TemplateNode = "pve2" },
		"cannot shrink":  settings("scsi0", "local:8"),
		"is ignored":     settings("smbios1", "uuid=00000000-0000-0000-0000-000000000001"),
	} {
		if warnings, err := l.check(change); err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], mention) {
			t.Errorf("got %q, %v; want a warning of %q", warnings, err, mention)
		}
	}
}

func TestCheckKnowsVersions(t *testing.T) {
	t.Parallel()
	_, err := newLab(t, pvesim.Config{Version: 7}).check(settings("ciupgrade", "0"))
	wantFailure(t, err, machine.HypervisorRefused, "`ciupgrade` needs Proxmox VE 8")

	// These grants were enough before the cluster was upgraded.
	old := pvesim.User{Name: "old@pve", Password: password, Grants: pvesim.PoolScoped(8, "desktops", templateID)}
	delete(old.Grants, "/sdn")
	l := newLab(t, pvesim.Config{Version: 9, Users: []pvesim.User{old}})
	l.endpoint.Login.Username = old.Name
	l.pool = "desktops"
	l.client = l.connect()
	_, err = l.check(func(p *machine.Proxmox) { p.Node = "pve2" })
	wantFailure(t, err, machine.PermissionDenied, "VM.GuestAgent.Audit", "VM.Migrate", "/pool/desktops")
	wantFailure(t, l.run(l.spec("web1")).step(), machine.PermissionDenied, "SDN.Use on /sdn/zones/localnetwork/vmbr0")
}

func TestCheckKnowsWhatEachStepTakes(t *testing.T) {
	t.Parallel()
	narrow := func(version int) *lab {
		l := newLab(t, pvesim.Config{Version: version, Users: []pvesim.User{{Name: "narrow@pve", Password: password, Grants: pvesim.Grants{
			"/vms":           strings.Fields("VM.Allocate VM.Audit VM.Clone VM.Config.Cloudinit VM.Config.Options VM.Migrate VM.Monitor VM.PowerMgmt"),
			"/storage":       {"Datastore.AllocateSpace"},
			"/storage/local": {"Datastore.Audit"},
		}}}})
		l.endpoint.Login.Username = "narrow@pve"
		l.client = l.connect()
		return l
	}
	onCeph := func(key, value string) func(*machine.Proxmox) {
		return func(p *machine.Proxmox) {
			p.Storage = "ceph"
			p.Settings = map[string]string{key: value}
		}
	}
	_, err := narrow(7).check(onCeph("ipconfig0", "ip=dhcp"))
	wantFailure(t, err, machine.PermissionDenied, "VM.Config.Network")

	l := narrow(8)
	_, err = l.check(onCeph("ipconfig0", "ip=dhcp"))
	must(t, err)
	_, err = l.check(onCeph("boot", "order=scsi0"))
	wantFailure(t, err, machine.PermissionDenied, "VM.Config.Disk")
	_, err = l.check(onCeph("ide0", "none,media=cdrom"))
	wantFailure(t, err, machine.PermissionDenied, "VM.Config.CDROM")
	_, err = l.check(func(p *machine.Proxmox) {
		p.Node = "pve2"
		p.Storage = "fast"
	})
	wantFailure(t, err, machine.PermissionDenied, "VM.Config.Disk", "Datastore.AllocateSpace on /storage/local")
}

// checkTogether makes many first calls at once.
func (l *lab) checkTogether() []error {
	results := make(chan error)
	const callers = 16
	for range callers {
		go func() { results <- l.client.get(l.t.Context(), "/version", nil, nil) }()
	}
	var errs []error
	for range callers {
		errs = append(errs, <-results)
	}
	return errs
}

func TestOneLoginServesAllAndIsRenewed(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		for logins := 1; logins <= 2; logins++ {
			for _, err := range l.checkTogether() {
				must(t, err)
			}
			equal(t, "logins", logins, l.Logins())
			l.ExpireTickets()
		}
		l.client.session.current.renewAt = time.Now()
		l.secrets.Delete("password")
		_, err := l.check(nil)
		wantFailure(t, err, machine.SecretMissing)
	})
}

func TestWrongSecretFailsAtOnce(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		l.secrets.Store("password", "lab-secret-wrong")
		_, err := l.check(nil)
		wantFailure(t, err, machine.HypervisorLoginFailed, "`password`")
		equal(t, "logins", 1, l.Logins())
		l.secrets.Store("password", password)
		_, err = l.check(nil)
		must(t, err)

		for _, token := range []string{"pool=lab-secret-wrong", "lab-secret-token", "pool=lab-secret\ntoken"} {
			l.secrets.Store("token", token)
			_, err = l.confined().check(nil)
			wantFailure(t, err, machine.HypervisorLoginFailed, "`token`")
		}
		l.secrets.Store("token", "muster@pve!pool=lab-secret-token\n")
		_, err = l.check(nil)
		must(t, err)
	})
}

func TestUntrustedCertificate(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	l.endpoint.TLS = machine.TLS{}
	_, err := l.connect().Check(t.Context(), l.spec("web1"))
	wantFailure(t, err, machine.TLSFailed, "verify_ssl", "ca_file")
	l.endpoint.TLS.Insecure = true
	_, err = l.connect().Check(t.Context(), l.spec("web1"))
	must(t, err)
}

func TestAddressMustBePlainHTTPS(t *testing.T) {
	for _, address := range []string{"", "127.0.0.1:8006", "http://127.0.0.1", "https://a:lab-secret@127.0.0.1", "https://127.0.0.1/api2"} {
		_, err := New(machine.ProxmoxEndpoint{URL: address}, &vault{})
		wantFailure(t, err, machine.BadInput, "`url`")
	}
}
