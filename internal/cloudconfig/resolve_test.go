package cloudconfig

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/muster/machine"
)

func TestMergeOrder(t *testing.T) {
	m := files{
		"cloud":                     "include: extra/*\ngrains: {replaced: 1}",
		"extra/one":                 "grains: {a: cloud, b: cloud, deep: {x: 1}}",
		"cloud.providers":           "pve: [{driver: vmware}, {extends: 'root:proxmox', grains: {b: provider, c: provider}}]",
		"cloud.providers.d/r.conf":  strings.Replace(testProviders, "pve", "root", 1) + "  grains: {shallow: 1}",
		"cloud.profiles":            "win: {replaced: 1}\nbroken: 7\nbox: {provider: gone, technology: lxc}",
		"cloud.profiles.d/a.conf":   "win: {extends: base, provider: 'pve:proxmox', tags: [a], grains: {c: profile, d: profile, l: [1]}}",
		"cloud.profiles.d/b.conf":   "win: {tags: [a, b]}\n" + baseProfile,
		"cloud.profiles.d/c.conf":   "",
		"cloud.profiles.d/.#a.conf": "[",
		"map":                       "win:\n- vm1:\n    map_grains: {d: map, l: [2], deep: {y: 2}}",
	}.machine(t, Build)
	equal(t, map[string]any{
		"a": "cloud", "b": "provider", "c": "profile", "d": "map", "l": []any{2}, "deep": map[string]any{"x": 1, "y": 2},
	}, m.Settings()["grains"])
	equal(t, map[string]string{"tags": "a;b"}, m.Spec.Proxmox.Settings)
	equal(t, nil, m.Settings()["replaced"])
}

func TestMapForms(t *testing.T) {
	dir := files{"cloud.maps.d/m": "a:\n- one\n- two:\n- master: {cores: 2}\nb:\n  007:\n  five: {}\nc: six.example.com\nd:\n"}.write(t)
	list := func(names ...string) (listed []string) {
		entries, err := ReadMap(dir, "m", names)
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range entries {
			listed = append(listed, e.Request.Map+"/"+e.Request.Profile+"/"+e.Request.Name+string(e.Request.Overrides))
		}
		return listed
	}
	equal(t, []string{"m/a/one", "m/a/two", `m/a/master{"cores":2}`, "m/b/007", "m/b/five", "m/c/six.example.com"}, list())
	equal(t, []string{"m/a/two", "m/b/five"}, list("FIVE", "two"))
	_, err := ReadMap(dir, "m", []string{"six"})
	mentions(t, err, `did you mean "six.example.com"?`)
}

func TestQemuSettings(t *testing.T) {
	vm := profileWith("onboot: yes\nagent: True\nkeyboard: no\ncores: 04\nnet0: virtio=44:44:44:44:44:41\n"+
		"sshkeys: ssh-rsa A+B me@h\ncipassword: hunter2\nmake_master: False\nclone_from: n1:910\ndefault_host: n2").machine(t, Build).Spec.Proxmox
	equal(t, map[string]string{
		"onboot": "1", "agent": "1", "keyboard": "no", "cores": "4", "net0": "virtio=44:44:44:44:44:41", "sshkeys": "ssh-rsa%20A%2BB%20me%40h",
	}, vm.Settings)
	equal(t, []any{"n1", 910, "n2", []string{"win", "cipassword"}}, []any{vm.TemplateNode, vm.TemplateID, vm.Node, vm.CloudInitPassword.Key})
}

func TestProviderURLs(t *testing.T) {
	for url, want := range map[string]string{
		"pve:443": "https://pve:443", "https://pve/": "https://pve:8006", "pve\n  port: 9": "https://pve:9",
		"2001:db8::1": "https://[2001:db8::1]:8006", "http://127.0.0.1:7/api2/json": "http://127.0.0.1:7",
	} {
		m := files{"cloud.providers": strings.Replace(testProviders, "192.0.2.3", url, 1)}.machine(t, Build)
		equal(t, want, m.Spec.Proxmox.Endpoint.URL)
	}
}

func TestFirstAddress(t *testing.T) {
	for lines, want := range map[string]string{
		"ipconfig0: ip=dhcp":                        "",
		"use_dns: True":                             "vm1",
		"use_dns: True\nip_address: 192.0.2.1":      "192.0.2.1",
		"agent_get_ip: True\nip_address: 192.0.2.1": "",
		"agent_get_ip: True\nssh_host: h":           "h",
	} {
		guest := profileWith(lines).machine(t, Build).Spec.Guest
		equal(t, want, guest.Address)
		equal(t, machine.Network{}, guest.Network)
	}
}

func TestMinionIDIsWhatTheMinionWillUse(t *testing.T) {
	for lines, want := range map[string]string{
		"minion: {id: 0123}":                                      `"0123"`,
		"minion: {append_domain: example.com}":                    "vm1.example.com",
		"minion: {id: a.example.com, append_domain: example.com}": "a.example.com",
		"use_fqdn: True\ndomain: example.org":                     "vm1.example.org",
	} {
		spec := profileWith(lines).machine(t, Build).Spec
		equal(t, strings.Trim(want, `"`), spec.Minion.ID)
		equal(t, "id: "+want+"\nmaster: salt\nlog_level: info\nhash_type: sha256\nipc_mode: tcp\n", spec.Private.MinionConfig.YAML)
	}
}

func TestMinionValuesArriveUnchanged(t *testing.T) {
	spec := profileWith("master_finger: 11:22\ngrains: {a: {x: 1}}\nminion:\n  master: [m1, m2]\n  master_port: 14506\n"+
		"  multiprocessing: yes\n  verify_env: False\n  grains: {a: {y: 2}, b: 3006.10}").machine(t, Build).Spec
	minion := spec.Minion
	mentions(t, spec.Private.MinionConfig.YAML, "multiprocessing: yes\n … master_finger: \"11:22\"\n")
	equal(t, "a:\n  x: 1\nb: 3006.10\n", spec.Private.Grains.YAML)
	equal(t, []any{[]string{"m1", "m2"}, 14506, true}, []any{minion.Masters, minion.RequestPort, minion.SkipsVerifyEnv})
}

func TestWindowsOptions(t *testing.T) {
	windows := profileWith("win_password:\npassword: hunter2\nwinrm_use_ssl: no\nuse_smb: no\nwin_installer: http://h/s.msi\n"+
		"win_installer_signature: Broadcom\nwin_installer_sha256: "+strings.Repeat("AB", 32)).machine(t, Build).Spec.Guest.Windows
	equal(t, []any{[]string{"win", "password"}, machine.WinRM{Port: 5985}, 0}, []any{windows.Login.Password.Key, windows.WinRM, windows.SMBPort})
	equal(t, machine.Installer{URL: "http://h/s.msi", SHA256: strings.Repeat("ab", 32), RequireSignature: true, Signer: "Broadcom"}, windows.Installer)
}

func TestEachPurposeChecksWhatItNeeds(t *testing.T) {
	const longName = "win: [a-name-too-long-for-windows]"
	found := profileWith("win_installer: gone.exe\nclone_from:\nmake_master: True").with("map", longName).machine(t, Destroy).Spec
	equal(t, []string{"a-name-too-long-for-windows", "Administrator"}, []string{found.Minion.ID, found.Guest.Windows.Login.Username})

	enrolled := profileWith("clone:").with("map", longName).with("cloud.providers", "pve: {driver: saltify}").machine(t, Enroll).Spec
	equal(t, []any{true, "192.0.2.99", ""}, []any{enrolled.Proxmox == nil, enrolled.Guest.Address, enrolled.Guest.ComputerName})

	bare := profileWith("deploy: False\nwin_installer:\nwin_password:").with("map", longName).machine(t, Build).Spec
	equal(t, []any{false, machine.Guest{}}, []any{bare.Deploy, bare.Guest})
}

func TestDiagnoseNeedsTheLoginButNoInstaller(t *testing.T) {
	_, err := resolveMap(t, profileWith("win_installer: gone.exe\nwin_password:").write(t), "map", Diagnose)
	mentions(t, err, "win_password is missing")
	equal(t, 1, len(problems(t, err)))
}

func TestCheckMasters(t *testing.T) {
	for cloud, wantProblem := range map[string]bool{
		"muster: {site: s}":                true,
		"deploy: False":                    true,
		"deploy: False\nmuster: {site: s}": false,
		"muster: {masters: [{url: h, username: u, password: hunter2}]}": false,
	} {
		config, err := Load(files{"cloud": cloud}.write(t))
		if err != nil {
			t.Fatal(err)
		}
		resolution, err := config.Resolve(Entries(machine.Request{Profile: "win", Name: "vm1"}), Build)
		equal(t, []any{cloud, nil, wantProblem}, []any{cloud, err, config.CheckMasters(resolution) != nil})
	}
}

func TestMusterBlock(t *testing.T) {
	spec := files{
		"cloud": "muster:\n  boot_settle: 0.5\n  masters:\n  - {url: 'http://127.0.0.1:8000/', username: u, password: hunter2}\n" +
			"  - {url: salt.example.com, username: u, password: hunter2, eauth: ldap}",
		"cloud.conf.d/m.conf": "muster: {probe_ports: [], phases: {clone: {max_retry_interval: 200ms, max_attempts: 3}}}",
		"master":              "minimum_auth_version: 3\n{ not YAML",
		"master.d/old.conf":   "minimum_auth_version: 2 # until upgraded",
	}.machine(t, Build).Spec
	want := machine.DefaultPolicy()
	want.BootSettle = 500 * time.Millisecond
	want.ProbePorts = nil
	want.Phases[machine.Clone] = machine.PhasePolicy{
		Timeout: want.Phases[machine.Clone].Timeout, RetryInterval: 200 * time.Millisecond, MaxRetryInterval: 200 * time.Millisecond, MaxAttempts: 3,
	}
	equal(t, want, spec.Policy)
	var masters []string
	for _, m := range spec.Masters {
		masters = append(masters, fmt.Sprintf("%s %s %d", m.URL, m.EAuth, m.MinimumAuthVersion))
	}
	equal(t, []string{"http://127.0.0.1:8000 pam 2", "https://salt.example.com ldap 0"}, masters)
}

func TestRequestMeansTheSameAtAWorker(t *testing.T) {
	dir := files{"map": "win:\n- vm1:\n    win_password: own-hunter2\n    grains: {mode: 0644, v: 3006.10, s: '1', 80: on, db: [{token: t-hunter2}]}"}.write(t)
	local, err := resolveMap(t, dir, "map", Build)
	if err != nil {
		t.Fatal(err)
	}
	entries, _ := ReadMap(dir, "map", nil)
	entries[0].Request.Host = local.Machines[0].Spec.Source.Request.Host
	sent, _ := json.Marshal(entries[0].Request)
	var request machine.Request
	if err := json.Unmarshal(sent, &request); err != nil {
		t.Fatal(err)
	}
	config, _ := Load(dir)
	remote, err := config.Resolve(Entries(request), Build)
	equal(t, nil, err)
	equal(t, local, remote)

	grains, _, err := Secrets.Fill(t.Context(), remote.Machines[0].Spec.Private.Grains)
	equal(t, nil, err)
	equal(t, "mode: 0644\nv: 3006.10\ns: \"1\"\n80: on\ndb:\n  - token: t-hunter2\n", grains)

	request.OverrideSecrets[0].Ref = local.Machines[0].Spec.Proxmox.Endpoint.Login.Password
	_, err = config.Resolve(Entries(request), Build)
	mentions(t, err, "must refer to the entry for vm1")
}

func TestHandTypedOverrides(t *testing.T) {
	config, err := Load(files{}.write(t))
	if err != nil {
		t.Fatal(err)
	}
	for overrides, want := range map[string]string{
		`{"grains": {"db_password": "hunter2"}}`: "grains.db_password of vm1 is a secret",
		`{"win_password": hunter2}`:              "invalid JSON",
		`["hunter2"]`:                            "must be a JSON object",
		`{"cores": 1, "cores": 2}`:               "repeated",
		`{"verify_ssl": false}`:                  "verify_ssl cannot be set",
		`{"provider": "other"}`:                  "provider cannot be set",
		`{"muster": {"site": "x"}}`:              "muster cannot be set",
		strings.Repeat("[", 1000):                "64 levels",
	} {
		request := machine.Request{Profile: "win", Name: "vm1", Overrides: json.RawMessage(overrides)}
		resolution, err := config.Resolve(Entries(request), Build)
		mentions(t, err, want)
		mentions(t, CheckOverrides(request), want)
		if all := fmt.Sprint(resolution, err); strings.Contains(all, secret) {
			t.Errorf("a secret came out: %s", all)
		}
	}
}
